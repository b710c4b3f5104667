"""Recognizes one step of an LSTM or a GRU outside any loop, where nothing tells which tensors are its states.

So each tensor that is near enough is tried as the state that a gate keeps: a GRU's only one, or an LSTM's cell state.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tflite2tf.analyses.operands import data_operands, moves_data
from tflite2tf.ir import Dim, DType, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.passes.raising.attention_projections import MATMULS
from tflite2tf.passes.raising.recurrent.cells import recognize_cell
from tflite2tf.passes.raising.recurrent.layers import Cell
from tflite2tf.passes.raising.recurrent.term_reading import TermReader
from tflite2tf.passes.raising.recurrent.terms import Difference, MatMul, State, Step, Term, add
from tflite2tf.passes.rewriting.declining import Declined, attempt, present, require
from tflite2tf.passes.rewriting.matching import RELUS, activation_of, dims_of, fixed_sizes, made_by, static
from tflite2tf.passes.rewriting.reshapes import before_copies, copied_from
from tflite2tf.passes.rewriting.slices import WHOLE
from tflite2tf.passes.rewriting.walks import end_of_trail, nearby, trail
from tflite2tf.passes.rewriting.weights import Weight

_GATING = ("LOGISTIC", "MAXIMUM", "MINIMUM", *RELUS)
_MOST_NEAR = 12  # values behind the new state, among which is the kept one
_MOST_NODES = 80  # of one step


class Found(NamedTuple):
    cell: Cell
    x: Value
    states: list[Value]  # in Keras's order
    new_states: list[Value]
    nodes: set[Node]


def batch_of(value: Value) -> Dim:
    """Returns the number of rows, or None if it is free. Declines if more than one axis runs over them."""
    sizes = [size for size in fixed_sizes(dims_of(value)[:-1]) if size != 1]
    require(len(sizes) < 2 and len(dims_of(value)) > 1)
    return sizes[0] if sizes else 1


class _StepReader(TermReader):
    """Takes whatever is multiplied by weights for the input, unless it is a state or a gate times a state."""

    def __init__(self, states: list[Value], batch: Dim) -> None:
        super().__init__()
        self.nodes: set[Node] = set()
        self.multiplied: dict[Value, Value] = {}  # the inputs as the products read them, by their earliest copies
        self._states = set(map(before_copies, states))
        self._batch = batch

    def leaf(self, value: Value) -> Term | None:
        if (source := before_copies(value)) in self._states:
            return State(source)
        self.nodes.update(present(copy.producer) for copy in trail(value, copied_from))
        require(len(self.nodes) < _MOST_NODES)
        return None

    def width(self, value: Value) -> int:
        require(value.dtype is DType.FLOAT32 and batch_of(value) == self._batch)
        [width] = static(dims_of(value)[-1:])
        return width

    def product(self, rows: Value, weights: Weight) -> Term:
        source = before_copies(rows)
        joining = made_by(source, "CONCATENATION")
        if joining and len(joining.inputs) == 2 and self._joins_state(joining):
            first, second = joining.operands
            cut = self.width(first)
            require(cut + self.width(second) == self.width(rows) == self.width(source))
            self.nodes.add(joining)
            upper, lower = weights.part(slice(cut), WHOLE), weights.part(slice(cut, None), WHOLE)
            return add(self.product(first, upper), self.product(second, lower))
        if self._holds_state(rows):
            return MatMul(self.term(rows), weights)
        self.multiplied[source] = rows
        return MatMul(Step(source), weights)

    def difference(self, a: Term, b: Term) -> Term:
        return super().difference(a, b) if isinstance(a, float) else Difference(a, b)

    def _holds_state(self, value: Value) -> bool:
        """Tells whether it is a state, or a product with one, as behind a GRU's reset gate."""
        gating = made_by(before_copies(value), "MUL")
        return not self._states.isdisjoint(map(before_copies, [value, *(gating.operands if gating else [])]))

    def _joins_state(self, joining: Node) -> bool:
        return any(map(self._holds_state, joining.operands))


def step_ending_in(node: Node) -> Found:
    """Returns the step whose new state the node computes."""
    near = nearby([node.output], _operands_in_cell, most=_MOST_NEAR)[1:]
    require(any(map(_may_be_gate, near)))
    trials = _lstm_trials(node, near) if node.op == "MUL" else ({kept: node.output} for kept in near)
    return present(next(filter(None, (attempt(_step, new_states) for new_states in trials)), None))


def _may_be_gate(value: Value) -> bool:
    """Tells whether it is a sigmoid of some kind, or a part of one. Most sums and products have none near."""
    node = end_of_trail(value, _moved_from).producer
    return node is not None and (node.op in _GATING or activation_of(node) != "NONE")


def _operands_in_cell(value: Value) -> list[Value]:
    node = before_copies(value).producer
    return [x for x in node.operands if x.constant is None] if node and traits_of(node).is_layout_free else []


def _step(new_states: Mapping[Value, Value]) -> Found:
    """Reads a step that makes these new states of the old ones."""
    last = next(iter(new_states.values()))
    reader = _StepReader(list(new_states), batch_of(last))
    formulas = {before_copies(old): reader.term(new) for old, new in new_states.items()}
    cell, sequence, states = recognize_cell(formulas, takes_two_biases=True)
    require(cell.options.cell != "SimpleRnn")  # any sum of two dense layers would be one
    require(states == list(formulas) and all(reader.width(old) == cell.units for old in new_states))
    return Found(cell, reader.multiplied[sequence], list(new_states), list(new_states.values()), reader.nodes)


def _lstm_trials(node: Node, near: list[Value]) -> Iterator[dict[Value, Value]]:
    """Yields the likely states of an LSTM, each with its successor."""
    for new_cell in (value for value in near if value.producer and value.producer.op == "ADD"):
        products = [made_by(before_copies(addend), "MUL") for addend in present(new_cell.producer).operands]
        factors = [factor for product in products if product for factor in product.operands]
        if len(factors) != 4:
            continue
        for kept in factors:
            others = [factor for factor in factors if factor is not kept]
            for state in sorted(_multiplied_behind(others), key=lambda value: _unlikeness(value, kept)):
                yield {state: node.output, kept: new_cell}


def _multiplied_behind(gates: list[Value]) -> list[Value]:
    """Returns the tensors that the first matrix products behind the gates read, or the parts of a joined one."""

    def before_product(value: Value) -> list[Value]:
        node = value.producer
        return data_operands(node) if node and node.inputs and node.op not in MATMULS else []

    found = []
    for value in nearby(gates, before_product, most=_MOST_NODES):
        if value.producer and value.producer.op in MATMULS:
            rows = value.producer.input(0)
            joining = made_by(before_copies(rows), "CONCATENATION")
            found += [rows, *(joining.operands[::-1] if joining else [])]
    return list(dict.fromkeys(found))[:_MOST_NEAR]


def _unlikeness(state: Value, cell_state: Value) -> tuple[bool, bool, int]:
    """Ranks the tensors that may be an LSTM's state. With an input as wide, either choice computes the same.

    The state is likely to come from where the cell state does, or else from the model's input that is next to that.
    """
    source, cell_source = (end_of_trail(value, _moved_from) for value in (state, cell_state))
    is_successor = cell_source.producer is not None and cell_source in nearby([source], _operands_in_cell, most=4)
    distance = 0
    if source.origin and cell_source.origin:
        distance = abs(cell_source.origin.tensor - 1 - source.origin.tensor)
    return source is not cell_source and not is_successor, source.producer is not None, distance


def _moved_from(value: Value) -> Value:
    node = present(value.producer)
    if not moves_data(node) or len(sources := data_operands(node)) != 1:
        raise Declined
    return sources[0]
