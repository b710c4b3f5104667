"""Picks, among the formulas that are computed from one tensor, those that are normalization layers."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Set
from typing import Any, NamedTuple

from tflite2tf.ir import Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Axes
from tflite2tf.passes.raising.moments import Expansion, InverseDeviation, Operand, X
from tflite2tf.passes.raising.normalization_forms import Form, forms
from tflite2tf.passes.raising.polynomials import Polynomial
from tflite2tf.passes.rewriting.constants import uniform_number
from tflite2tf.passes.rewriting.declining import Declined, attempt, require
from tflite2tf.passes.rewriting.indices import MOVES, Layout, after_move, broadcast_from, flat, is_same
from tflite2tf.passes.rewriting.layouts import Indexed, Move, moves_between
from tflite2tf.passes.rewriting.matching import activation_of, dims_of, is_replaceable
from tflite2tf.passes.rewriting.rules import Editor
from tflite2tf.passes.rewriting.walks import nearby, trail
from tflite2tf.passes.rewriting.weights import Weight


class Activation(NamedTuple):
    op: str
    options: Any
    position: tuple[int, int] | None


class Ending(NamedTuple):
    """A chain that computes a formula."""

    nodes: list[Node]  # the last comes last
    polynomial: Polynomial
    layout: Layout
    activations: tuple[Activation, ...] = ()  # between the formula and a last reshape


class Match(NamedTuple):
    ending: Ending
    deviation: InverseDeviation
    form: Form
    input: Value
    to_input: tuple[Move, ...]
    to_result: tuple[Move, ...]
    weights: tuple[Weight | None, ...] = ()  # the scale and the offset
    # The operators that apply those afterward, if they are not weights of the layer, as when a style is computed.
    afterward: tuple[tuple[str, Value], ...] = ()

    @property
    def merit(self) -> tuple[bool, int, bool]:
        """Ranks matches: by needing nothing afterward, then by their trained weights, then by needing no moves."""
        trained = [weight for weight in self.weights if weight and uniform_number(weight.source) is None]
        return not self.afterward, len(trained), not self.to_input and not self.to_result

    def is_better_than(self, earlier: Match) -> bool:
        """Prefers the longer of two chains that are as good, unless it only gains what is applied afterward."""
        if self.ending is earlier.ending:
            return self.merit > earlier.merit
        return not self.afterward and self.merit >= earlier.merit


def best_matches(editor: Editor, expansion: Expansion) -> list[Match]:
    """Returns one match for each deviation that is part of a layer."""
    best: dict[InverseDeviation, Match] = {}
    for deviation, ending in _endings(expansion):
        for match in _matches(editor, expansion, ending, deviation):
            still_read = [value for _, value in match.afterward]
            is_better = deviation not in best or match.is_better_than(best[deviation])
            if is_better and is_replaceable(ending.nodes, ending.nodes[-1], still_read):
                best[deviation] = match
    return list(best.values())


def _endings(expansion: Expansion) -> Iterator[tuple[InverseDeviation, Ending]]:
    """Yields each chain whose formula has x and one deviation."""
    for last, (polynomial, layout) in expansion.results.items():
        deviations = [symbol for symbol in polynomial.symbols if isinstance(symbol, InverseDeviation)]
        if len(deviations) == 1 and X in polynomial.symbols:
            ending = Ending(_chain_to(last, expansion), polynomial, layout)
            yield deviations[0], ending
            if longer := attempt(_past_activations, ending):
                yield deviations[0], longer


def _chain_to(last: Node, expansion: Expansion) -> list[Node]:
    """Returns the nodes from x to `last`, without the reshapes and transposes of x, which others may share."""

    def producers(node: Node) -> list[Node]:
        operands = (value for value in node.operands if value not in expansion.views)
        return [value.producer for value in operands if value.producer and value.producer in expansion.results]

    return nearby([last], producers)[::-1]


def _past_activations(ending: Ending) -> Ending:
    """Returns the chain up to a move behind activations.

    TFLiteConverter moves an activation ahead of the reshape that ends a group normalization.
    """
    last, *others = trail(ending.nodes[-1], _next_activation)
    activations = [Activation(node.op, node.options, node.position) for node in others]
    if activation_of(last) != "NONE":
        activations.insert(0, Activation(activation_of(last), None, last.position))
    move = _only_reader_of_data(others[-1] if others else last)
    require(activations and move.op in MOVES)
    layout = after_move(move, ending.layout)
    return Ending([*ending.nodes, *others, move], ending.polynomial, layout, tuple(activations))


def _next_activation(node: Node) -> Node:
    reader = _only_reader_of_data(node)
    require(traits_of(reader).axes is Axes.ELEMENTWISE and len(reader.inputs) == len(reader.outputs) == 1)
    require(reader.op != "CUSTOM" and reader.output.dtype is reader.input(0).dtype)
    return reader


def _only_reader_of_data(node: Node) -> Node:
    readers = [reader for reader in node.output.readers if reader.op != "SHAPE"]
    require(len(readers) == 1)
    return readers[0]


def _matches(editor: Editor, expansion: Expansion, ending: Ending, deviation: InverseDeviation) -> Iterator[Match]:
    """Yields a layer in the result's shape, and in that of each reshape of x that has its elements in that order."""
    views = {
        view: own
        for view, own in expansion.views.items()
        if flat(*own) == flat(*ending.layout) and editor.is_ready(view, at=ending.nodes[-1])
    }
    if not views:
        return

    def match(layout: Layout, form: Form) -> Match:
        x = next((view for view, own in views.items() if is_same(own, layout)), next(iter(views)))
        plain = Match(ending, deviation, form, x, moves_between(views[x], layout), moves_between(layout, ending.layout))
        return _with_weights(plain, layout, editor.parameters)

    for layout in (ending.layout, *views.values()):
        for form in forms(deviation, layout):
            if found := attempt(match, layout, form):
                yield found


def _with_weights(match: Match, layout: Layout, parameters: Set[Value]) -> Match:
    scale, offset = _scale_and_offset(_without_fillers(match.ending.polynomial, match.form), match.deviation)
    if weights := attempt(_as_weights, match, scale, offset, parameters):
        return match._replace(weights=weights)
    steps = [(op, tensor) for op, tensor in (("MUL", scale), ("ADD", offset)) if tensor is not None]
    for _, (value, own_layout) in steps:
        require(is_same(own_layout, broadcast_from(layout, dims_of(value))))
        # A constant that was no parameter would become one, if it were read directly and no longer through a broadcast.
        require(value in parameters or value.constant is None)
    return match._replace(afterward=tuple((op, tensor.value) for op, tensor in steps))


def _as_weights(
    match: Match, scale: Indexed | None, offset: Indexed | None, parameters: Set[Value]
) -> tuple[Weight | None, ...]:
    require(all(tensor is None or tensor.value in parameters for tensor in (scale, offset)))
    require(offset is None or match.deviation.is_centered)
    return tuple(tensor and tensor.as_weight(match.form.weights) for tensor in (scale, offset))


def _without_fillers(polynomial: Polynomial, form: Form) -> Polynomial:
    """Returns the polynomial with numbers for the uniform constants that cannot be the layer's weights.

    Keras 2 normalizes a layer by a batch normalization of its rows, with a 1 and a 0 for each as the weights.
    """
    numbers: dict[Hashable, float] = {}
    for symbol in polynomial.symbols:
        if not isinstance(symbol, Operand) or set(symbol.tensor.indices) == set(flat(*form.weights)):
            continue
        value = symbol.tensor.value
        if value.constant and (number := uniform_number(value)) is not None:
            numbers[symbol] = number
    return polynomial.with_numbers(numbers)


def _scale_and_offset(polynomial: Polynomial, deviation: InverseDeviation) -> tuple[Indexed | None, Indexed | None]:
    """Reads the polynomial as `normalized * scale + offset`, either of which may be absent."""
    x = Polynomial.symbol(X)
    normalized = (x - deviation.reduction.mean if deviation.is_centered else x) * Polynomial.symbol(deviation)
    choices = [None, *(symbol for symbol in polynomial.symbols if isinstance(symbol, Operand))]
    for scale in choices:
        rest = polynomial - normalized * (Polynomial.symbol(scale) if scale else 1.0)
        for offset in choices:
            if rest.is_close(Polynomial.symbol(offset) if offset else Polynomial()):
                return scale.tensor if scale else None, offset.tensor if offset else None
    raise Declined
