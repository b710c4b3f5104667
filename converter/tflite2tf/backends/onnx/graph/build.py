"""What native forms and primitives are written in, beside `emit`, whose primitives become ONNX nodes at once."""

import math
from collections.abc import Sequence
from typing import Any

from tflite2tf.backends.onnx.graph.kernel_types import computing_type
from tflite2tf.backends.onnx.graph.layout import add_in_any_layout
from tflite2tf.backends.onnx.graph.nodes import ABSENT, int64s
from tflite2tf.backends.onnx.graph.rearranging import transposed
from tflite2tf.backends.onnx.graph.schemas import formal_output_type, formal_types
from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Tensor


def onnx(op: str, /, *inputs: Any, **attrs: Any) -> Tensor:
    """An ONNX operator. An input is a tensor, None for an absent one, or Python's integers, which become int64."""
    return onnx_outputs(op, 1, *inputs, **attrs)[0]


def onnx_outputs(op: str, count: int, /, *inputs: Any, **attrs: Any) -> list[Tensor]:
    """It computes in a wider type if ONNX Runtime has no kernel for that of its data."""
    tensors = [ABSENT if x is None else x if isinstance(x, Tensor) else int64s(x) for x in inputs]
    while tensors[-1] is ABSENT:
        tensors.pop()
    data = 1 if op == "Where" else 0
    dtype = tensors[data].dtype
    wide = computing_type(op, dtype)
    if wide is dtype:
        return add_in_any_layout(op, tensors, attrs, count)
    formals = formal_types(op, len(tensors))
    is_data = [x is not ABSENT and (formal == formals[data] or op == "Pow") for x, formal in zip(tensors, formals)]
    results = onnx_outputs(op, count, *(cast(x, wide) if it_is else x for x, it_is in zip(tensors, is_data)), **attrs)
    return [cast(y, dtype) if formal_output_type(op, i) == formals[data] else y for i, y in enumerate(results)]


def cast(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype is dtype:
        return x
    if x.constant and x.constant.is_small and (x.dtype.is_integer or (dtype.is_float and dtype.bits > x.dtype.bits)):
        return emit.constant(x.constant.numpy().astype(dtype.numpy))
    if x.dtype.is_integer and dtype.is_integer and dtype.bits < x.dtype.bits and _was_float(x):
        # ONNX Runtime would merge the two casts into one, which does not wrap around.
        x = onnx("BitwiseAnd", x, emit.constant((1 << dtype.bits) - 1, x.dtype))
    return onnx("Cast", x, to=dtype)


def _was_float(x: Tensor) -> bool:
    while x.node.op in ("Cast", "Transpose") and x.dtype.is_integer:
        x = x.node.inputs[0]
    return x.dtype.is_float


def as_int64(x: Tensor) -> Tensor:
    """Sizes are int32 among the primitives, and int64 in ONNX."""
    is_narrowed_shape = x.node.op == "Cast" and x.node.inputs[0].node.op == "Shape"
    return x.node.inputs[0] if is_narrowed_shape else cast(x, DType.INT64)


def size_vector(sizes: Sequence[Size]) -> Tensor:
    return as_int64(emit.vector(sizes))


def clip(x: Tensor, low: float, high: float) -> Tensor:
    """One node, also for a clamp of a clamp."""
    if x.dtype is DType.FLOAT32 and (earlier := clamp_before(x)):
        x, (low, high) = earlier[0], (min(max(bound, low), high) for bound in earlier[1:])
    if (low, high) == (-math.inf, math.inf):
        return x
    if (low, high) == (0, math.inf):
        return onnx("Relu", x)
    if x.dtype.is_float and math.isinf(high - low):  # Clip would take the greatest finite number for the other bound
        return (
            onnx("Max", x, emit.constant(low, x.dtype))
            if high == math.inf
            else onnx("Min", x, emit.constant(high, x.dtype))
        )
    return onnx("Clip", x, *(None if math.isinf(bound) else emit.constant(bound, x.dtype) for bound in (low, high)))


def lone_number(x: Tensor) -> float | None:
    """The value of a constant scalar, unless that is a NaN."""
    data = x.known() if x.shape == () else None
    return None if data is None or data != data else data.item()


def clamp_before(x: Tensor) -> tuple[Tensor, float, float] | None:
    """What a clamp was applied to, and its bounds."""
    node = x.node
    if node.op == "Transpose":
        inner = clamp_before(node.inputs[0])
        return inner and (transposed(inner[0], node.attrs["perm"]), *inner[1:])
    if node.op == "Relu":
        return node.inputs[0], 0, math.inf
    if node.op == "Clip" and len(node.inputs) == 3:
        low, high = map(lone_number, node.inputs[1:])
        return None if low is None or high is None else (node.inputs[0], low, high)
    bound = lone_number(node.inputs[1]) if node.op in ("Max", "Min") else None
    if bound is None:
        return None
    return (node.inputs[0], bound, math.inf) if node.op == "Max" else (node.inputs[0], -math.inf, bound)
