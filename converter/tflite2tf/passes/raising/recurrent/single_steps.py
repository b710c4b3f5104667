"""Raises LSTM and GRU cells that are spelled out gate by gate, as in a model that takes one frame and its states.

Each becomes a layer over a sequence of one step:

>>> model = parse('''
... x = input float32[1,1]
... state = input float32[1,1]
... memory = input float32[1,1]
... from_x = FULLY_CONNECTED(x, [[1.0], [2.0], [3.0], [4.0]], None)
... from_state = FULLY_CONNECTED(state, [[5.0], [6.0], [7.0], [8.0]], None)
... sums = ADD(from_x, from_state)
... gates = LOGISTIC(sums)
... candidates = TANH(sums)
... admit = SLICE(gates, [0, 0], [1, 1])
... forget = SLICE(gates, [0, 1], [1, 1])
... candidate = SLICE(candidates, [0, 2], [1, 1])
... output = SLICE(gates, [0, 3], [1, 1])
... kept = MUL(forget, memory)
... added = MUL(admit, candidate)
... new_memory = ADD(kept, added)
... squashed = TANH(new_memory)
... y = MUL(output, squashed)
... ''')
>>> operators(raise_cells(model))
['RESHAPE', 'Lstm']
"""

import re
from collections import defaultdict
from collections.abc import Hashable
from functools import partial

from tflite2tf.analyses.operands import hands_on
from tflite2tf.ir import DType, Model, Node, Value
from tflite2tf.ir.dims import Dims
from tflite2tf.passes.raising.attention_projections import MATMULS
from tflite2tf.passes.raising.recurrent.layers import Cell, append_cell_weights, append_layer
from tflite2tf.passes.raising.recurrent.step_reading import Found, batch_of, step_ending_in
from tflite2tf.passes.rewriting.declining import attempt, present, require
from tflite2tf.passes.rewriting.matching import dims_of, fixed_sizes, leaves_graph, readers_of
from tflite2tf.passes.rewriting.new_nodes import NewNodes, hand_over
from tflite2tf.passes.rewriting.reshapes import copied_from, reshape_target
from tflite2tf.passes.rewriting.rules import Editor, apply_rule
from tflite2tf.passes.rewriting.walks import nearby, trail
from tflite2tf.passes.rewriting.weights import Weight

_SCOPE = re.compile(r"(?:^|;)([^;]+?)/(?:lstm|gru)_cell")  # as in "model/encoder/lstm_cell_4/mul_2"


def raise_cells(model: Model) -> Model:
    if not any(node.op in MATMULS for node in model.nodes()):
        return model
    by_weights: dict[Hashable, list[Found]] = defaultdict(list)
    for node in model.nodes():
        if node.op in ("ADD", "MUL") and (step := attempt(_step_ending_in, node)):
            by_weights[_key(step.cell)].append(step)
    steps = {step.new_states[0]: (step, group) for group in filter(_own_weights, by_weights.values()) for step in group}
    return apply_rule(model, partial(_raise_step, steps), "ADD", "MUL") if steps else model


def _step_ending_in(node: Node) -> Found:
    batch_of(node.output)
    step = step_ending_in(node)
    inner = {value for each in step.nodes for value in each.outputs}.difference(step.new_states)
    require(all(value.is_read_only_by(step.nodes) and not leaves_graph(value) for value in inner))
    require(all(reshape_target(state.shape) for state in step.new_states))
    return step


def _blocks(cell: Cell) -> list[Weight]:
    return [block for row in (cell.kernel, cell.recurrent_kernel, *cell.bias_rows) for block in row]


def _key(cell: Cell) -> Hashable:
    return cell.options, *_blocks(cell)


def _own_weights(steps: list[Found]) -> bool:
    """Tells whether only these steps of one cell use its kernels. Any other operator's copy would train apart."""
    nodes = set[Node]().union(*(step.nodes for step in steps))
    cell = steps[0].cell

    def other_readers(node: Node) -> list[Node]:
        return [reader for reader in readers_of(node) if reader not in nodes]

    kernels = {present(block.source.producer) for block in (*cell.kernel, *cell.recurrent_kernel)}
    return all(node in kernels or hands_on(node) for node in nearby(kernels, other_readers))  # as a DEQUANTIZE does


def _raise_step(steps: dict[Value, tuple[Found, list[Found]]], editor: Editor, node: Node) -> None:
    """Steps of one cell get the same options and weights, so that they can be calls of one layer."""
    step, group = present(steps.get(node.output))
    batch = batch_of(node.output)
    state_shape = (batch, step.cell.units)
    packing = _copy_in_shape(node.output, (batch, 1, step.cell.units)) if len(group) == 1 else None
    scope = _SCOPE.search(group[0].new_states[0].name)
    options = step.cell.options._replace(name=scope[1] if scope else "", return_sequences=packing is not None)
    cell = step.cell._replace(options=options)

    # The cell state is computed first, and may have readers before the state.
    *others, first = (present(state.producer) for state in step.new_states)
    with editor.replacing(first, *others, *filter(None, [packing])) as new:
        x = _in_shape(new, step.x, (batch, 1, dims_of(step.x)[-1]))
        initial = [_in_shape(new, state, state_shape) for state in step.states]
        weights = editor.once(_key(step.cell), partial(append_cell_weights, new, cell))
        final = [Value(f"{cell.name}/state", DType.FLOAT32) for _ in initial]
        result = append_layer(new, node, cell, x, initial, final, weights)
        if packing:
            hand_over(result, packing.output)
        else:
            final[0] = result
        for value, state in zip(final, step.new_states):
            if _has_shape(state, state_shape):
                hand_over(value, state)
            else:
                new.reshape_into(value, state)


def _copy_in_shape(value: Value, shape: Dims) -> Node | None:
    copies = (reader for reader in value.readers if len(reader.outputs) == 1 and copied_from(reader.output) is value)
    return next((copy for copy in copies if _has_shape(copy.output, shape)), None)


def _has_shape(value: Value, shape: Dims) -> bool:
    """Tells whether it has this shape, in which None is a free batch."""
    return fixed_sizes(value.shape or ()) == shape


def _in_shape(new: NewNodes, value: Value, shape: Dims) -> Value:
    copies = list(trail(value, copied_from))
    fitting = [copy for copy in copies if _has_shape(copy, shape)]
    return fitting[-1] if fitting else new.reshape(copies[-1], present(reshape_target(shape)))
