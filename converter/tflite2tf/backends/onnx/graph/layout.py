"""Keeps images in NCHW between the operators that need it.

A convolution is written as Transpose, Conv, Transpose. An operator that can work in any layout reads the tensor from
before the last transpose, and has the transpose follow it. There it meets that of the next convolution, and both go:

    Conv, to NHWC, Relu, to NCHW, Conv    is built as    Conv, Relu, Conv
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tflite2tf.backends.onnx.graph.nodes import ABSENT, add_node, int64s, known_integers
from tflite2tf.backends.onnx.graph.rearranging import broadcast_in_order, is_weight, pending_order, transposed
from tflite2tf.ir.axis_orders import Operand, Order, channels_last_order, common_order, inverse, order_without
from tflite2tf.lowering.builder.scope import Tensor

Attrs: TypeAlias = dict[str, Any]
# From the order of the transpose to the node's other inputs, its attrs, and the order of the transpose after it.
_Rule: TypeAlias = Callable[[Order, list[Tensor], Attrs], tuple[list[Tensor], Attrs, Order] | None]

_ELEMENTWISE = frozenset(
    """Abs Acos Acosh Add And Asin Asinh Atan Atanh BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast
    Ceil Clip Cos Cosh Div Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish Identity
    IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Min Mish Mod Mul Neg Not Or Pow PRelu QuantizeLinear
    Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Tan Tanh Where Xor""".split()
)


def to_channels_first(x: Tensor, rank: int) -> Tensor:
    return transposed(x, inverse(channels_last_order(rank)))


def to_channels_last(x: Tensor, rank: int) -> Tensor:
    return transposed(x, channels_last_order(rank))


def add_in_any_layout(op: str, inputs: list[Tensor], attrs: Attrs, count: int) -> list[Tensor]:
    if (op in _ELEMENTWISE or op == "Concat") and (order := _common_order(inputs)):
        sources = [x if x is ABSENT else broadcast_in_order(x, inverse(order)) for x in inputs]
        moved = {**attrs, "axis": order[attrs["axis"]]} if op == "Concat" else attrs
        return [transposed(add_node(op, sources, moved)[0], order)]
    if op == "Gather" and inputs[0].shape and inputs[0].rank == 1 and (order := pending_order(inputs[1])):
        return [transposed(add_node(op, [inputs[0], transposed(inputs[1], inverse(order))], attrs)[0], order)]
    if op in _RULES and (order := pending_order(inputs[0])) and (plan := _RULES[op](order, inputs[1:], attrs)):
        results = add_node(op, [transposed(inputs[0], inverse(order)), *plan[0]], plan[1], count)
        return [transposed(result, plan[2]) for result in results]
    return add_node(op, inputs, attrs, count)


def _common_order(inputs: list[Tensor]) -> Order | None:
    operands = [x for x in inputs if x is not ABSENT]
    if any(x.shape is None for x in operands):
        return None
    return common_order([Operand(x.dims, pending_order(x), is_weight(x)) for x in operands])


def _along_axis(order: Order, others: list[Tensor], attrs: Attrs) -> tuple[list[Tensor], Attrs, Order]:
    axis = attrs["axis"] % len(order)
    return others, {**attrs, "axis": order[axis]}, order if attrs.get("keepdims", 1) else order_without(order, [axis])


def _gather(order: Order, others: list[Tensor], attrs: Attrs) -> tuple[list[Tensor], Attrs, Order] | None:
    return _along_axis(order, others, attrs) if others[0].shape and others[0].rank == 1 else None


def _reduce(order: Order, others: list[Tensor], attrs: Attrs) -> tuple[list[Tensor], Attrs, Order] | None:
    if (axes := known_integers(others[0])) is None:
        return None
    axes = [axis % len(order) for axis in axes]
    after = order if attrs["keepdims"] else order_without(order, axes)
    return [int64s(sorted(order[axis] for axis in axes))], attrs, after


def _slice(order: Order, others: list[Tensor], attrs: Attrs) -> tuple[list[Tensor], Attrs, Order] | None:
    if len(others) < 3 or (axes := known_integers(others[2])) is None:
        return None
    return [*others[:2], int64s([order[axis] for axis in axes]), *others[3:]], attrs, order


def _per_axis(order: Order, others: list[Tensor], attrs: Attrs) -> tuple[list[Tensor], Attrs, Order]:
    """For a second input that has one entry for each axis, or two runs of them."""
    table = others[0]
    runs = 2 if table.shape == (2 * len(order),) else 1
    picks = [run * len(order) + axis for run in range(runs) for axis in inverse(order)]
    entries = known_integers(table)
    moved = add_node("Gather", [table, int64s(picks)], {})[0] if entries is None else int64s(np.take(entries, picks))
    return [moved, *others[1:]], attrs, order


_RULES: dict[str, _Rule] = {
    **dict.fromkeys(["ArgMax", "ArgMin", "LogSoftmax", "Softmax", "Split"], _along_axis),
    **dict.fromkeys(["ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"], _reduce),
    "Gather": _gather,
    "Pad": _per_axis,
    "Slice": _slice,
    "Tile": _per_axis,
}
