"""Recognizes Keras's cells in the formulas for a loop's new states. A gate is known by its role, not by its place."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

from tflite2tf.ir import Value
from tflite2tf.ops.raised.recurrent_layers import RecurrentLayerOptions
from tflite2tf.passes.raising.recurrent.layers import Cell
from tflite2tf.passes.raising.recurrent.reading import Declined, require
from tflite2tf.passes.raising.recurrent.terms import (
    Bias,
    Function,
    Product,
    State,
    Step,
    Sum,
    Term,
    Times,
    add,
    addends,
    both_ways,
    split_activation,
)
from tflite2tf.passes.raising.recurrent.weights import Block


class Recognized(NamedTuple):
    cell: Cell
    sequence: Value
    states: list[Value]  # the loop's variables, in Keras's order


class _Gate(NamedTuple):
    """`activation(step @ kernel + rows @ recurrent_kernel + biases)`"""

    activation: str
    sequence: Value
    kernel: Block
    rows: Term
    recurrent_kernel: Block
    input_biases: list[Block]
    recurrent_biases: list[Block]


def recognize_cell(new_states: dict[Value, Term]) -> Recognized:
    """Raises Declined unless these are all the states of one cell."""
    for states in permutations(new_states) if len(new_states) <= 2 else ():
        old, new = [State(state) for state in states], [new_states[state] for state in states]
        for options, gates in _lstm(*old, *new) if len(states) == 2 else _one_state(*old, *new) if states else ():
            return Recognized(_cell(options, gates), gates[0].sequence, list(states))
    raise Declined


def _gate(term: Term) -> _Gate | None:
    activation, sums = split_activation(term)
    products: list[tuple[Product, list[Block]]] = []
    for part in addends(sums):
        if isinstance(part, Product):
            products.append((part, []))
        elif isinstance(part, Bias) and products:
            products[-1][1].append(part.weights)
        else:
            return None
    for (first, first_biases), (second, second_biases) in permutations(products) if len(products) == 2 else ():
        if isinstance(first.rows, Step):
            sequence = first.rows.sequence
            return _Gate(activation, sequence, first.weights, second.rows, second.weights, first_biases, second_biases)
    return None


def _gates(terms: Sequence[Term], state: State) -> list[_Gate]:
    """None at all, unless each is a gate on this state."""
    gates = [gate for gate in map(_gate, terms) if gate and gate.rows == state]
    return gates if len(gates) == len(terms) else []


def _factors_beside(term: Term, known: Term) -> Iterator[Term]:
    return (other for factor, other in both_ways(term, Times) if factor == known)


def _lstm(
    state: State, cell: State, new_state: Term, new_cell: Term
) -> Iterator[tuple[RecurrentLayerOptions, list[_Gate]]]:
    """`new_cell = forget * cell + admit * candidate`, and `new_state = output * activation(new_cell)`."""
    readings = [
        (split_activation(squashed)[0], _gates([admit, forget, candidate, output], state))
        for kept, added in both_ways(new_cell, Sum)
        for forget in _factors_beside(kept, cell)
        for admit, candidate in both_ways(added, Times)
        for output, squashed in both_ways(new_state, Times)
        if split_activation(squashed)[1] == new_cell
    ]
    # With one activation for both, the input gate and the candidate could change places. Keras has the gate first.
    readings.sort(key=lambda reading: [gate.kernel.columns.start for gate in reading[1]])
    for activation, gates in readings:
        gating = gates[0].activation if gates else ""
        if [gate.activation for gate in gates] == [gating, gating, activation, gating]:
            yield RecurrentLayerOptions("Lstm", activation=activation, recurrent_activation=gating), gates


def _one_state(state: State, new_state: Term) -> Iterator[tuple[RecurrentLayerOptions, list[_Gate]]]:
    """A GRU has `new_state = update * state + (1 - update) * candidate`."""
    if gates := _gates([new_state], state):
        yield RecurrentLayerOptions("SimpleRnn", activation=gates[0].activation), gates
    readings = (
        (_gates([update, reset], state), candidate, reset_after)
        for kept, added in both_ways(new_state, Sum)
        for update in _factors_beside(kept, state)
        for proposed in _factors_beside(added, Function("one minus", update))
        for reset, candidate, reset_after in _gru_candidate(proposed, state)
    )
    for gates, candidate, reset_after in readings:
        if gates and gates[0].activation == gates[1].activation:
            options = RecurrentLayerOptions("Gru", "", candidate.activation, gates[0].activation)
            yield options._replace(reset_after=reset_after), [*gates, candidate]


def _gru_candidate(term: Term, state: State) -> Iterator[tuple[Term, _Gate, bool]]:
    """The reset gate, the candidate without it, and whether the reset comes after the state's product."""
    if gate := _gate(term):
        yield from ((reset, gate, False) for reset in _factors_beside(gate.rows, state))
    activation, sums = split_activation(term)
    gated = [part for part in addends(sums) if isinstance(part, Times)]
    from_input = add(*(part for part in addends(sums) if not isinstance(part, Times)))
    for reset, from_state in both_ways(gated[0], Times) if len(gated) == 1 else ():
        if _only_product(from_state) == state and isinstance(_only_product(from_input), Step):
            for gate in _gates([add(from_input, from_state)], state):
                yield reset, gate._replace(activation=activation), True


def _only_product(term: Term) -> Term | None:
    """What is multiplied, in a product that may be followed by biases."""
    first, *others = addends(term) or (term,)
    return first.rows if isinstance(first, Product) and all(isinstance(part, Bias) for part in others) else None


def _cell(options: RecurrentLayerOptions, gates: list[_Gate]) -> Cell:
    width, units = gates[0].kernel.shape
    for gate in gates:
        require(gate.sequence is gates[0].sequence)
        require((gate.kernel.shape, gate.recurrent_kernel.shape) == ((width, units), (units, units)))
    if options.reset_after:
        places = [[gate.input_biases for gate in gates], [gate.recurrent_biases for gate in gates]]
    else:
        places = [[gate.input_biases + gate.recurrent_biases for gate in gates]]
    return Cell(options, [g.kernel for g in gates], [g.recurrent_kernel for g in gates], _bias_rows(places))


def _bias_rows(places: list[list[list[Block]]]) -> list[list[Block]]:
    """Each place of Keras's bias takes one block. Zeros may be left out, but none are made up, and nothing is added."""
    if all(len(blocks) == 1 for row in places for blocks in row):
        return [[blocks[0] for blocks in row] for row in places]
    if not any(block.load().any() for row in places for blocks in row for block in blocks):
        return []
    chosen = [[[block for block in blocks if block.load().any()] or blocks[-1:] for blocks in row] for row in places]
    require(all(len(blocks) == 1 for row in chosen for blocks in row))
    return [[blocks[0] for blocks in row] for row in chosen]
