"""Transposes and reshapes. Each merges with the one before it, and moves codes and not the floats made of them."""

from collections.abc import Callable, Sequence

from tflite2tf.backends.onnx.graph.nodes import add_node, int64s
from tflite2tf.ir import Array, Constant, Dim, Shape, dims
from tflite2tf.ir.axis_orders import Order, inverse, moves_only_unit_axes, order_with_other_units, permuted
from tflite2tf.limits import MOST_DEFERRED_STEPS
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor

_SCALING = ("Cast", "Mul", "Sub")  # how stored codes become weights


def pending_order(x: Tensor) -> Order | None:
    """The transpose that made a tensor, or the codes that it was dequantized from."""
    node = x.node.inputs[0].node if x.node.op == "DequantizeLinear" else x.node
    return node.attrs["perm"] if node.op == "Transpose" and node.outputs[0].constant is None else None


def is_weight(x: Tensor) -> bool:
    """Whether it is a constant, or one that is scaled when the model is loaded."""
    return x.constant is not None or (x.node.op in _SCALING and all(map(is_weight, x.node.inputs)))


def transposed(x: Tensor, order: Order) -> Tensor:
    node, shape = x.node, permuted(x.shape, order)
    if list(order) == sorted(order):
        return x
    if node.op == "Transpose":
        result = transposed(node.inputs[0], [node.attrs["perm"][axis] for axis in order])
    elif node.op == "DequantizeLinear":
        result = _dequantized_in_order(x, order)
    elif x.constant is None and is_weight(x):
        result = add_node(node.op, [broadcast_in_order(operand, order) for operand in node.inputs], node.attrs)[0]
    else:
        result = add_node("Transpose", [x], {"perm": list(order)}, results=[(x.dtype, shape)])[0]
        _note_constant(x, result, lambda data: data.transpose(order))
    return emit.shaped(result, shape)


def _dequantized_in_order(x: Tensor, order: Order) -> Tensor:
    (codes, *scaling), attrs = x.node.inputs, dict(x.node.attrs)
    if "axis" in attrs:
        attrs["axis"] = list(order).index(attrs["axis"])
    if "block_size" in attrs:
        scaling = [transposed(each, order) for each in scaling]
    return add_node(x.node.op, [transposed(codes, order), *scaling], attrs)[0]


def broadcast_in_order(x: Tensor, order: Order) -> Tensor:
    """The transpose of an operand that is broadcast, and so may lack leading axes."""
    if x.rank == 0:
        return x
    if x.rank < len(order):
        padded = (1,) * (len(order) - x.rank) + x.dims
        x = reshaped(x, padded) if can_spell(padded) else unsqueezed(x, range(len(order) - x.rank))
    return transposed(x, order)


def unsqueezed(x: Tensor, axes: Sequence[int]) -> Tensor:
    return add_node("Unsqueeze", [x, int64s(list(axes))], {})[0]


def can_spell(shape: Shape) -> bool:
    """Whether a constant can ask Reshape for this shape, with -1 for its one unknown size."""
    unknown = 2 if shape is None else sum(not isinstance(size, int) for size in shape)
    return unknown == 0 or (unknown == 1 and 0 not in (shape or ()))


def spelled(shape: Sequence[Dim]) -> list[int]:
    return [size if isinstance(size, int) else -1 for size in shape]


def reshaped(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """To a shape that `can_spell`."""
    node, shape, target = x.node, tuple(shape), spelled(shape)
    if x.shape is not None and spelled(x.shape) == target:
        return x
    if node.op == "DequantizeLinear" and "axis" not in node.attrs:
        return add_node(node.op, [reshaped(node.inputs[0], shape), *node.inputs[1:]], node.attrs)[0]
    if node.op == "Reshape" or (
        node.op == "Transpose" and moves_only_unit_axes(node.inputs[0].shape, node.attrs["perm"])
    ):
        return emit.shaped(reshaped(node.inputs[0], shape), shape)
    if (order := pending_order(x)) and node.op == "Transpose" and _without_units(x.dims) == _without_units(shape):
        kept = order_with_other_units(order, x.dims, shape)
        return transposed(reshaped(node.inputs[0], permuted(shape, inverse(kept))), kept)
    attrs = {"allowzero": 1} if 0 in target else {}
    result = add_node("Reshape", [x, int64s(target)], attrs, results=[(x.dtype, shape)])[0]
    _note_constant(x, result, lambda data: data.reshape(target))
    return result


def _without_units(shape: Sequence[Dim]) -> list[int]:
    return [size for size in spelled(shape) if size != 1]


def _note_constant(x: Tensor, result: Tensor, view: Callable[[Array], Array]) -> None:
    source = x.constant
    if source is not None and source.steps < MOST_DEFERRED_STEPS and dims.is_static(result.shape):
        result.constant = Constant(source.dtype, result.shape, lambda: view(source.numpy()), source.steps + 1)
        result.node.weight = x.node.weight
