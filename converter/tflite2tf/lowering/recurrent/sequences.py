"""Runs a cell along the time axis, in either direction.

What the inputs contribute to the gates' sums is computed for all steps at once, before the loop.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tflite2tf.ir import DType, Node, Value, dims
from tflite2tf.lowering.builder import emit, functions
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.quantized import codes
from tflite2tf.lowering.recurrent.operands import Operands
from tflite2tf.ops.recurrent import is_batch_major, is_sequence


class Cell(NamedTuple):
    input_sums: Callable[..., Tensor]  # from the rows of each input
    step: Callable[
        ..., list[Tensor]
    ]  # from one step's input sums and the states to the new states; the first is the output
    states: list[tuple[Value, int]]  # each with its width


def run(
    node: Node, operands: Operands, cell: Cell, inputs: Sequence[Value], *, backward: bool = False, passes: Size = 1
) -> list[Tensor]:
    """Returns the output, then the new value of each state. Of several `passes`, all but the last only leave state."""
    x = operands[inputs[0]]
    batch = batch_of(node, operands, *cell.states[0])
    states = [state_rows(operands, state, batch, width) for state, width in cell.states]
    if not is_sequence(node):
        states = cell.step(_steps(cell.input_sums(x), [batch]), *states)
        output = states[0]
    else:
        length = emit.size(x, 1 if is_batch_major(node) else 0)
        rows = [_rows(_swapped(node, operands[value])) for value in inputs]
        from_inputs = _reversed(_steps(cell.input_sums(*rows), [length, batch]), backward)
        if passes != 1:
            _, *states = functions.while_loop(
                lambda count, *_: count < passes,
                lambda count, *carried: [count + 1, *_scan(cell, from_inputs, carried)[1]],
                [emit.constant(1), *states],
            )
        output, states = _scan(cell, from_inputs, states)
        output = _swapped(node, _reversed(output, backward))
    return [output, *(stored(operands[state], new) for (state, _), new in zip(cell.states, states))]


def _scan(cell: Cell, from_inputs: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
    if from_inputs.dims[0] == 1:  # as in streaming models
        states = cell.step(emit.reshape(from_inputs, emit.sizes(from_inputs)[1:]), *states)
        return emit.expand_dims(states[0], 0), states

    def turn(items: list[Tensor], carried: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        new = cell.step(items[0], *carried)
        return new[:1], new

    [output], states = functions.scan(turn, [from_inputs], states, [(states[0].dtype, states[0].shape)])
    return output, states


def _swapped(node: Node, x: Tensor) -> Tensor:
    return emit.transpose(x, (1, 0, 2)) if is_batch_major(node) else x


def _reversed(x: Tensor, backward: bool) -> Tensor:
    return emit.op("ReverseV2", x, [0]) if backward else x


def _rows(x: Tensor) -> Tensor:
    return emit.reshape(x, [-1, emit.size(x, 2)])


def _steps(rows: Tensor, leading: list[Size]) -> Tensor:
    """This is also what fails for a batch that the state was not made for, which would otherwise broadcast."""
    return emit.reshape(rows, [*leading, emit.size(rows, 1)])


def batch_of(node: Node, operands: Operands, state: Value, width: int) -> Size:
    count = None if state.shape is None else dims.product(state.shape)
    if isinstance(count, int):
        return count // width
    return emit.size(operands[node.input(0)], int(is_sequence(node) and node.options.time_major))


def state_rows(operands: Operands, state: Value, batch: Size, width: int) -> Tensor:
    """A state whose size is dynamic is empty until the first call, and then starts blank."""
    tensor = operands[state]
    if not dims.is_static(state.shape):
        flat = emit.op("Reshape", tensor, [-1], out_shape=(None,))
        missing = emit.where(emit.op("Equal", emit.size(flat, 0), 0), batch * width, 0)
        blank = np.int64(codes.zero_point(state)).astype(np.int8) if state.dtype is DType.INT8 else 0
        tensor = emit.concat([flat, emit.fill([missing], blank, tensor.dtype)], 0)
    return emit.reshape(tensor, [batch, width])


def stored(before: Tensor, rows: Tensor) -> Tensor:
    """The new state in the shape of the old one."""
    target = [size if isinstance(size, int) else -1 for size in before.shape or (None, None)]
    return rows if target.count(-1) > 1 else emit.reshape(rows, target)


def joined(node: Node, results: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """From what `run` gives for each direction to the operator's outputs and new states."""
    outputs = [output for output, *_ in results]
    if len(outputs) > 1 and node.options.merge_outputs:
        outputs = [emit.concat(outputs, 2)]
    return [*outputs, *(state for _, *states in results for state in states)]


def layer_inputs(x: Value, aux: Value | None, *, has_aux_weights: bool, backward: bool) -> list[Value]:
    if aux is None:
        return [x]
    return [x, aux] if has_aux_weights else [aux if backward else x]
