"""Keeps the weights of a large export narrow in memory.

TensorFlow multiplies in floats, so each call decodes quantized variables. Left to itself, it would decode all of them
at once, as they depend on no input. Here a matrix is decoded a strip at a time, when its product is due.
"""

from collections import defaultdict

from tflite2tf.backends.tensorflow.target import strips
from tflite2tf.ir import dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.op_specs import op_spec
from tflite2tf.lowering.builder.scope import Primitive, Scope, Tensor

_ELEMENTWISE = frozenset({"Bitcast", "Cast", "Identity", "Mul", "Sub"})


def multiply_in_strips(scope: Scope) -> None:
    """Each matrix is read as the file stores it, so a table that is also looked up in needs no transposed copy."""
    nodes, scope.nodes, scope.shared = scope.nodes, [], {}  # what is shared may have been pruned, or come later
    for node in nodes:
        if node.op == "MatMul" and not node.attrs.get("transpose_a"):
            (rows, matrix), units_axis = node.inputs, 0 if node.attrs.get("transpose_b") else 1
            if _is_stored_by(matrix, units_axis):
                scope.label = node.label
                result = _product(rows, matrix, units_axis)
                last = scope.nodes.pop()  # the node becomes this one, and so keeps its name and its readers
                assert last is result.node
                node.op, node.inputs, node.attrs = last.op, last.inputs, last.attrs
        scope.nodes.append(node)


def _product(rows: Tensor, matrix: Tensor, units_axis: int) -> Tensor:
    assert dims.is_static(matrix.shape)
    units, depth = matrix.shape[units_axis], matrix.shape[1 - units_axis]
    parts: list[Tensor] = []
    for strip in [range(units)] if matrix.constant else strips(units, depth):
        shape = (rows.shape[0] if rows.shape else None, len(strip))
        # For several rows, MatMul with `transpose_b` is three times slower.
        parts.append(emit.op("BatchMatMulV2", rows, _strip(matrix, units_axis, strip), adj_y=True, out_shape=shape))
        parts[-1].node.control = [part.node for part in parts[-2:-1]]
    return emit.concat(parts, 1)


def _is_stored_by(tensor: Tensor, axis: int) -> bool:
    """Whether it is computed from constants alone, and its slices along `axis` from their rows."""
    node = tensor.node
    if not dims.is_static(tensor.shape) or not all(tensor.shape):
        return False
    if node.op == "Const":
        return axis == 0
    if node.op == "Transpose":
        return _swaps_axes(node) and _is_stored_by(node.inputs[0], 1 - axis)
    if node.op == "Reshape":
        return axis == 0 and _is_stored_by(node.inputs[0], 0) and node.inputs[0].dims[:1] == tensor.shape[:1]
    return node.op in _ELEMENTWISE and all(_is_scalar(x) or _is_like(x, tensor, axis) for x in node.inputs)


def _swaps_axes(transpose: Primitive) -> bool:
    order = transpose.inputs[1].known()
    return order is not None and order.tolist() == [1, 0]


def _is_scalar(tensor: Tensor) -> bool:
    return tensor.shape == () and tensor.node.op == "Const"


def _is_like(operand: Tensor, result: Tensor, axis: int) -> bool:
    return _is_stored_by(operand, axis) and operand.rank == result.rank and operand.dims[axis] == result.dims[axis]


def _strip(tensor: Tensor, axis: int, strip: range) -> Tensor:
    """Computes the tensor again, for these units alone and with them as its first axis."""
    node = tensor.node
    if node.op == "Const":
        return emit.slice_(tensor, [strip.start] + [0] * (tensor.rank - 1), [len(strip), *emit.sizes(tensor)[1:]])
    if node.op == "Transpose":
        return _strip(node.inputs[0], 1 - axis, strip)
    if node.op == "Reshape":
        return emit.reshape(_strip(node.inputs[0], 0, strip), [len(strip), *emit.sizes(tensor)[1:]])
    operands = [x if _is_scalar(x) else _strip(x, axis, strip) for x in node.inputs]
    shape = (len(strip), *(tensor.dims[:1] if axis else tensor.dims[1:]))
    return operands[0] if node.op == "Identity" else emit.op(node.op, *operands, out_shape=shape, **node.attrs)


def delay_decoding(scope: Scope, reads: set[Primitive]) -> None:
    """What is computed from the variables in `reads` alone waits until the node that needs it could run."""
    readers: dict[Primitive, set[Primitive]] = defaultdict(set)
    fixed = reads | {node for node in scope.nodes if node.op == "Const"}
    for node in scope.nodes:
        for tensor in node.inputs:
            readers[tensor.node].add(node)
        if node.inputs and all(x.node in fixed for x in node.inputs) and not op_spec(node.op).is_stateful:
            fixed.add(node)
    for node in (node for node in scope.nodes if node not in fixed):
        computed = [x.node for x in node.inputs if x.node not in fixed and x.node.op != "Placeholder"]
        awaited = node.control or computed[:1]
        pending = [x.node for x in node.inputs if awaited and x.node in fixed]
        for step in pending:
            if len(readers[step]) == 1:  # another reader may belong to another signature, or come first
                pending += [x.node for x in step.inputs if x.node in fixed]
                if any(x.node in reads for x in step.inputs):
                    step.control = step.control or awaited
