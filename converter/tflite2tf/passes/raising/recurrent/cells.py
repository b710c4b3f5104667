"""Recognizes Keras's cells in the formulas for new states. A gate is known by its role, not by its place."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

from tflite2tf.ir import Value
from tflite2tf.ops.raised.recurrent_layers import RecurrentLayerOptions
from tflite2tf.passes.raising.recurrent.layers import Cell
from tflite2tf.passes.raising.recurrent.terms import (
    Bias,
    Difference,
    Function,
    MatMul,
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
from tflite2tf.passes.rewriting.declining import Declined, attempt, require
from tflite2tf.passes.rewriting.weights import Weight


class Recognized(NamedTuple):
    cell: Cell
    sequence: Value
    states: list[Value]  # as they are before the step, in Keras's order


class _Gate(NamedTuple):
    """`activation(step @ kernel + rows @ recurrent_kernel + biases)`"""

    activation: str
    sequence: Value
    kernel: Weight
    rows: Term
    recurrent_kernel: Weight
    input_biases: list[Weight]
    recurrent_biases: list[Weight]


class _Reading(NamedTuple):
    """A way to take the formulas for a cell."""

    options: RecurrentLayerOptions
    gates: list[_Gate]  # in Keras's order


def recognize_cell(new_states: dict[Value, Term], *, takes_two_biases: bool = False) -> Recognized:
    """Returns the cell of which these are all the states.

    With `takes_two_biases`, any cell may have a row of biases for the input and one for the state, as PyTorch's do.
    """
    require(len(new_states) in (1, 2))
    for states in permutations(new_states):
        old = [State(state) for state in states]
        new = [new_states[state] for state in states]
        readings = _lstm(*old, *new) if len(states) == 2 else _simple_rnn_or_gru(*old, *new)
        if reading := next(readings, None):
            return Recognized(_cell(reading, takes_two_biases), reading.gates[0].sequence, list(states))
    raise Declined


def _gate(term: Term) -> _Gate:
    activation, sums = split_activation(term)
    products: list[tuple[MatMul, list[Weight]]] = []  # each with the biases that follow it
    for part in addends(sums):
        if isinstance(part, MatMul):
            products.append((part, []))
        elif isinstance(part, Bias) and products:
            products[-1][1].append(part.weights)
        else:
            raise Declined
    require(len(products) == 2)
    for (first, first_biases), (second, second_biases) in permutations(products):
        if isinstance(first.rows, Step):
            sequence = first.rows.sequence
            return _Gate(activation, sequence, first.weights, second.rows, second.weights, first_biases, second_biases)
    raise Declined


def _gates(terms: Sequence[Term], state: State) -> list[_Gate]:
    """Reads each term as a gate on this state."""
    gates = [_gate(term) for term in terms]
    require(all(gate.rows == state for gate in gates))
    return gates


def _factors_beside(term: Term, known: Term) -> Iterator[Term]:
    """Yields what `known` is multiplied by, if the term is such a product."""
    return (other for factor, other in both_ways(term, Times) if factor == known)


def _lstm(state: State, cell: State, new_state: Term, new_cell: Term) -> Iterator[_Reading]:
    """Reads `new_cell = forget * cell + admit * candidate`, and `new_state = output * activation(new_cell)`."""
    readings = []
    for output, squashed in both_ways(new_state, Times):
        activation, argument = split_activation(squashed)
        if argument != new_cell:
            continue
        for terms in _cell_updates(new_cell, cell):
            gates = attempt(_gates, [*terms, output], state)
            if gates is None:
                continue
            gating = gates[0].activation
            if [gate.activation for gate in gates] == [gating, gating, activation, gating]:
                options = RecurrentLayerOptions("Lstm", activation=activation, recurrent_activation=gating)
                readings.append(_Reading(options, gates))
    # With one activation for both, the input gate and the candidate could change places. Keras has the gate first.
    yield from sorted(readings, key=lambda reading: [gate.kernel.corner for gate in reading.gates])


def _cell_updates(new_cell: Term, cell: State) -> Iterator[tuple[Term, Term, Term]]:
    """Yields what may be an LSTM's input gate, forget gate and candidate."""
    for kept, added in both_ways(new_cell, Sum):
        for forget in _factors_beside(kept, cell):
            for admit, candidate in both_ways(added, Times):
                yield admit, forget, candidate


def _simple_rnn_or_gru(state: State, new_state: Term) -> Iterator[_Reading]:
    """Reads one gate, or a GRU's `new_state = update * state + (1 - update) * candidate`."""
    if gates := attempt(_gates, [new_state], state):
        yield _Reading(RecurrentLayerOptions("SimpleRnn", activation=gates[0].activation), gates)
    for update, proposed in _state_updates(new_state, state):
        for reset, candidate, reset_after in _gru_candidates(proposed, state):
            gates = attempt(_gates, [update, reset], state)
            if gates and gates[0].activation == gates[1].activation:
                options = RecurrentLayerOptions("Gru", "", candidate.activation, gates[0].activation)
                yield _Reading(options._replace(reset_after=reset_after), [*gates, candidate])


def _state_updates(new_state: Term, state: State) -> Iterator[tuple[Term, Term]]:
    """Yields what may be a GRU's update gate and candidate."""
    for kept, added in both_ways(new_state, Sum):
        for update in _factors_beside(kept, state):
            for candidate in _factors_beside(added, Function("one minus", update)):
                yield update, candidate
        for update in _factors_beside(kept, Difference(state, added)):  # as PyTorch has it
            yield update, added


def _gru_candidates(term: Term, state: State) -> Iterator[tuple[Term, _Gate, bool]]:
    """Yields the reset gate, the candidate without it, and whether the reset comes after the state's product."""
    if gate := attempt(_gate, term):
        for reset in _factors_beside(gate.rows, state):
            yield reset, gate, False
    activation, sums = split_activation(term)
    gated = [part for part in addends(sums) if isinstance(part, Times)]
    from_input = add(*(part for part in addends(sums) if not isinstance(part, Times)))
    if len(gated) != 1 or not isinstance(_multiplied_rows(from_input), Step):
        return
    for reset, from_state in both_ways(gated[0], Times):
        if _multiplied_rows(from_state) == state and (gate := attempt(_gate, add(from_input, from_state))):
            yield reset, gate._replace(activation=activation), True


def _multiplied_rows(term: Term) -> Term | None:
    """Returns what is multiplied, if the term is one matrix product and any biases."""
    first, *others = addends(term) or (term,)
    return first.rows if isinstance(first, MatMul) and all(isinstance(part, Bias) for part in others) else None


def _cell(reading: _Reading, takes_two_biases: bool) -> Cell:
    options, gates = reading
    width, units = gates[0].kernel.shape
    for gate in gates:
        require(gate.sequence is gates[0].sequence)
        require(gate.kernel.shape == (width, units) and gate.recurrent_kernel.shape == (units, units))
    has_two_biases = all(_nonzero(gate.input_biases) and _nonzero(gate.recurrent_biases) for gate in gates)
    if options.reset_after or (takes_two_biases and has_two_biases):
        places = [[gate.input_biases for gate in gates], [gate.recurrent_biases for gate in gates]]
    else:
        places = [[gate.input_biases + gate.recurrent_biases for gate in gates]]
    kernel = [gate.kernel for gate in gates]
    recurrent_kernel = [gate.recurrent_kernel for gate in gates]
    return Cell(options, kernel, recurrent_kernel, _bias_rows(places))


def _bias_rows(places: list[list[list[Weight]]]) -> list[list[Weight]]:
    """Returns one block for each place of Keras's bias, given the blocks that are added there, or no rows at all."""
    sums = [blocks for row in places for blocks in row]
    has_one_each = all(len(blocks) == 1 for blocks in sums)
    if not has_one_each and not any(map(_nonzero, sums)):
        return []
    return [[_only_bias(blocks) for blocks in row] for row in places]


def _only_bias(blocks: list[Weight]) -> Weight:
    """Returns the block that equals their sum. Zeros may be left out, but none are made up, and nothing is added."""
    if len(blocks) > 1:
        blocks = _nonzero(blocks) or blocks[-1:]
    require(len(blocks) == 1)
    return blocks[0]


def _nonzero(blocks: list[Weight]) -> list[Weight]:
    return [block for block in blocks if block.constant().numpy().any()]
