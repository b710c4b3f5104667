"""Picks, among the formulas that are computed from one tensor, those that are normalization layers."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Set
from contextlib import suppress
from typing import Any, NamedTuple

from tflite2tf.ir import Node, Value
from tflite2tf.limits import MOST_INSPECTED_ELEMENTS
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Axes
from tflite2tf.passes.raising.chains import NoMatch, activation_of, is_replaceable, require
from tflite2tf.passes.raising.indexed_values import MOST_STEPS, Indexed, Moves, Rearrangement
from tflite2tf.passes.raising.indices import Layout, after_move, broadcast_from, dims_of, flat, is_move, is_same
from tflite2tf.passes.raising.matching import Site
from tflite2tf.passes.raising.moments import Expansion, InverseDeviation, Operand, X
from tflite2tf.passes.raising.normalization_forms import Form, forms
from tflite2tf.passes.raising.polynomials import Polynomial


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
    to_input: Moves
    to_result: Moves
    weights: tuple[Rearrangement | None, ...] = ()  # the scale and the offset
    # Or, if they are not weights of the layer, as when a style is computed, the operators that apply them afterward.
    afterward: tuple[tuple[str, Value], ...] = ()

    @property
    def merit(self) -> tuple[bool, int, bool]:
        trained = sum(how is not None and _uniform_number(how.source) is None for how in self.weights)
        return not self.afterward, trained, not self.to_input.steps and not self.to_result.steps

    def is_better_than(self, earlier: Match) -> bool:
        """Of two that are as good, the longer chain is better, unless it only gains what is applied afterward."""
        if self.ending is earlier.ending:
            return self.merit > earlier.merit
        return not self.afterward and self.merit >= earlier.merit


def best_matches(site: Site, expansion: Expansion, trained: Set[Value]) -> list[Match]:
    """One for each deviation that is part of a layer."""
    best: dict[InverseDeviation, Match] = {}
    for last, (polynomial, layout) in expansion.results.items():
        deviations = [symbol for symbol in polynomial.symbols if isinstance(symbol, InverseDeviation)]
        if len(deviations) != 1 or X not in polynomial.symbols:
            continue
        plain = Ending(_chain_to(last, expansion), polynomial, layout)
        for ending in (plain, *_past_activations(site, plain)):
            for match in _matches(expansion, ending, deviations[0], trained):
                still_read = [value for _, value in match.afterward]
                is_better = match.deviation not in best or match.is_better_than(best[match.deviation])
                if is_better and is_replaceable(site, ending.nodes, ending.nodes[-1], still_read):
                    best[match.deviation] = match
    return list(best.values())


def _chain_to(last: Node, expansion: Expansion) -> list[Node]:
    """From x, but without its reshapes and transposes, which others may share."""
    found = [last]
    for node in found:
        makers = dict.fromkeys(value.producer for value in node.operands if value not in expansion.views)
        found += [maker for maker in makers if maker and maker in expansion.results and maker not in found]
    return found[::-1]


def _past_activations(site: Site, ending: Ending) -> Iterator[Ending]:
    """TFLiteConverter moves an activation ahead of the reshape that ends a group normalization."""
    nodes, fused = list(ending.nodes), activation_of(ending.nodes[-1])
    activations = [] if fused == "NONE" else [Activation(fused, None, nodes[-1].position)]
    while len(activations) < MOST_STEPS:
        readers = [reader for reader in site.readers.get(nodes[-1].output, ()) if reader.op != "SHAPE"]
        if len(readers) != 1:
            return
        nodes.append(reader := readers[0])
        if activations and is_move(reader):
            with suppress(NoMatch):
                yield Ending(nodes, ending.polynomial, after_move(reader, ending.layout), tuple(activations))
            return
        is_unary = traits_of(reader).axes is Axes.ELEMENTWISE and len(reader.inputs) == len(reader.outputs) == 1
        if not is_unary or reader.op == "CUSTOM" or reader.output.dtype is not reader.input(0).dtype:
            return
        activations.append(Activation(reader.op, reader.options, reader.position))


def _matches(expansion: Expansion, ending: Ending, deviation: InverseDeviation, trained: Set[Value]) -> Iterator[Match]:
    """The layer may take the shape of the result, or that of any reshape of x that has its elements in that order."""
    views = {view: own for view, own in expansion.views.items() if flat(*own) == flat(*ending.layout)}
    for layout in (ending.layout, *views.values()) if views else ():
        x = next((view for view, own in views.items() if is_same(own, layout)), next(iter(views)))
        for form in forms(deviation, layout):
            with suppress(NoMatch):
                moves = Moves.between(views[x], layout), Moves.between(layout, ending.layout)
                yield _with_weights(Match(ending, deviation, form, x, *moves), layout, trained)


def _with_weights(match: Match, layout: Layout, trained: Set[Value]) -> Match:
    scale, offset = _scale_and_offset(_without_fillers(match.ending.polynomial, match.form), match.deviation)
    steps = [(op, tensor) for op, tensor in (("MUL", scale), ("ADD", offset)) if tensor is not None]
    with suppress(NoMatch):
        require(all(tensor.value in trained for _, tensor in steps) and (offset is None or match.deviation.is_centered))
        return match._replace(weights=tuple(t and Rearrangement.of(t, match.form.weights) for t in (scale, offset)))
    require(all(is_same(tensor.layout, broadcast_from(layout, dims_of(tensor.value))) for _, tensor in steps))
    # A constant that was no parameter would become one, if it were read directly and no longer through a broadcast.
    require(all(tensor.value in trained or tensor.value.constant is None for _, tensor in steps))
    return match._replace(afterward=tuple((op, tensor.value) for op, tensor in steps))


def _uniform_number(value: Value) -> float | None:
    constant = value.constant
    if constant is None or constant.size > max((MOST_INSPECTED_ELEMENTS, *constant.shape)):
        return None
    data = constant.numpy()
    return float(data.flat[0]) if (data == data.flat[0]).all() else None


def _without_fillers(polynomial: Polynomial, form: Form) -> Polynomial:
    """Keras 2 normalizes a layer by a batch normalization of its rows, with a 1 and a 0 for each as the weights."""
    numbers: dict[Hashable, float] = {}
    for symbol in polynomial.symbols:
        if isinstance(symbol, Operand) and set(symbol.tensor.indices) != set(flat(*form.weights)):
            number = _uniform_number(symbol.tensor.value)
            numbers |= {} if number is None else {symbol: number}
    return polynomial.with_numbers(numbers)


def _scale_and_offset(polynomial: Polynomial, deviation: InverseDeviation) -> tuple[Indexed | None, Indexed | None]:
    x = Polynomial.symbol(X)
    normalized = (x - deviation.reduction.mean if deviation.is_centered else x) * Polynomial.symbol(deviation)
    choices = [None, *(symbol for symbol in polynomial.symbols if isinstance(symbol, Operand))]
    for scale in choices:
        rest = polynomial - normalized * (Polynomial.symbol(scale) if scale else 1.0)
        for offset in choices:
            if rest.is_close(Polynomial.symbol(offset) if offset else Polynomial()):
                return scale.tensor if scale else None, offset.tensor if offset else None
    raise NoMatch
