"""Elementwise arithmetic, comparisons and selection."""

from functools import reduce
from itertools import groupby

import numpy as np

from tflite2tf.analyses.non_finite import avoids_zero, exceeds
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.lowerer import Lowerer
from tflite2tf.lowering.plain.activation import fused_activation
from tflite2tf.lowering.plain.conversion import moved
from tflite2tf.lowering.plain.convolution import add_bias
from tflite2tf.lowering.registry import FLOATS, WIDE_INTEGERS, lowers
from tflite2tf.ops.activation import fused_bounds
from tflite2tf.ops.arithmetic import selects_lone_element

MOST_BROADCAST_RUNS = _MOST_BIAS_AXES = 5


def _if_one(size: Size, then: Size, otherwise: Size) -> Size:
    if isinstance(size, int):
        return then if size == 1 else otherwise
    return emit.op("SelectV2", emit.op("Equal", size, 1), then, otherwise)


def tiled_to(x: Tensor, target: list[Size]) -> Tensor:
    """Broadcasts at any rank."""
    own = [1] * (len(target) - x.rank) + emit.sizes(x)
    counts = [_if_one(part, whole, 1) for part, whole in zip(own, target)]
    return moved("Tile", emit.reshape(x, own), emit.vector(counts), out_shape=emit.static_dims(target))


def needs_tiling(*operands: Tensor) -> bool:
    """TensorFlow broadcasts over at most five runs of like axes."""
    if any(x.shape is None for x in operands) or (rank := max(x.rank for x in operands)) <= MOST_BROADCAST_RUNS:
        return False
    aligned = [(1,) * (rank - x.rank) + x.dims for x in operands]
    patterns = (
        [size == 1 if isinstance(size, int) else str(axis) for size in sizes]
        for axis, sizes in enumerate(zip(*aligned))
    )
    return len(list(groupby(p for p in patterns if p != [True] * len(operands)))) > MOST_BROADCAST_RUNS


def broadcastable(*operands: Tensor) -> list[Tensor]:
    if not needs_tiling(*operands):
        return list(operands)
    rank = max(x.rank for x in operands)
    sizes = [[1] * (rank - x.rank) + emit.sizes(x) for x in operands]
    target = [reduce(lambda a, b: _if_one(a, b, a), column) for column in zip(*sizes)]
    return [tiled_to(x, target) for x in operands]


def binary(name: str, x: Tensor, y: Tensor) -> Tensor:
    return emit.widened(name, *broadcastable(x, y))


def _needs_scale(x: Tensor) -> UnsupportedError:
    return UnsupportedError(f"{x.dtype} without a scale, for which LiteRT's kernel gives no meaningful result")


def _kept_finite(node: Node, x: Tensor) -> Tensor:
    """Where the fused activation sets no bound, LiteRT clamps to the greatest finite number."""
    if x.dtype not in (DType.FLOAT32, DType.FLOAT16):
        return x
    (low, high), largest = fused_bounds(node), np.finfo(x.dtype.numpy).max
    x = emit.maximum(x, -largest) if low == -np.inf else x
    return emit.minimum(x, largest) if high == np.inf else x


def _is_bias(term: Tensor, x: Tensor) -> bool:
    """BiasAdd is quicker than a sum that broadcasts."""
    fits = x.shape is not None and 2 <= x.rank <= _MOST_BIAS_AXES and term.shape == x.shape[-1:]
    return fits and term.constant is not None and term.dtype is DType.FLOAT32


_FUSING = {"ADD": "AddV2", "SUB": "Sub", "MUL": "Mul", "DIV": "RealDiv"}


@lowers(" ".join(_FUSING), FLOATS | WIDE_INTEGERS | {DType.INT16, DType.UINT32, DType.COMPLEX64}, with_lowerer=True)
def _arithmetic(lowerer: Lowerer, node: Node, x: Tensor, y: Tensor) -> Tensor:
    if node.op == "DIV" and x.dtype is DType.INT16:
        raise _needs_scale(x)
    name = "TruncateDiv" if node.op == "DIV" and x.dtype.is_integer else _FUSING[node.op]
    result = fused_activation(node, add_bias(x, y) if node.op == "ADD" and _is_bias(y, x) else binary(name, x, y))
    return _kept_finite(node, result) if x.dtype is DType.FLOAT16 or _may_overflow(lowerer, node) else result


def _may_overflow(lowerer: Lowerer, node: Node) -> bool:
    x, y = node.operands
    if x in lowerer.non_finite or y in lowerer.non_finite:
        return True
    x_is_huge, y_is_huge = map(lowerer.non_finite.is_near_limit, (x, y))
    if node.op == "MUL":
        return (x_is_huge and exceeds(y, 1)) or (y_is_huge and exceeds(x, 1))
    return (x_is_huge or not avoids_zero(y)) if node.op == "DIV" else (x_is_huge and y_is_huge)


_BINARY = {
    "ATAN2": "Atan2",
    "BITWISE_XOR": "BitwiseXor",
    "EQUAL": "Equal",
    "FLOOR_MOD": "FloorMod",
    "GREATER": "Greater",
    "GREATER_EQUAL": "GreaterEqual",
    "LESS": "Less",
    "LESS_EQUAL": "LessEqual",
    "LOGICAL_AND": "LogicalAnd",
    "LOGICAL_OR": "LogicalOr",
    "NOT_EQUAL": "NotEqual",
    "RIGHT_SHIFT": "RightShift",
}


@lowers(" ".join(_BINARY))
def _binary(node: Node, x: Tensor, y: Tensor) -> Tensor:
    if node.op == "NOT_EQUAL" and x.dtype is DType.INT16:
        raise _needs_scale(x)
    return binary(_BINARY[node.op], x, y)


@lowers("POW")
def _pow(node: Node, x: Tensor, y: Tensor) -> Tensor:
    if y.constant is not None and y.shape and (x.shape is None or x.shape != node.output.shape):
        # Grappler replaces a power such as 2 by a function of the base alone, which does not broadcast.
        shape = emit.op("BroadcastArgs", emit.shape_of(x), emit.shape_of(y))
        x = emit.op("BroadcastTo", x, shape, out_shape=node.output.shape)
    return binary("Pow", x, y)


@lowers("FLOOR_DIV")
def _floor_div(node: Node, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.is_integer:
        return binary("FloorDiv", x, y)
    # LiteRT divides in float64, where 1 / 0.1f is just under 10.
    return emit.cast(binary("FloorDiv", emit.cast(x, DType.FLOAT64), emit.cast(y, DType.FLOAT64)), x.dtype)


@lowers("SQUARED_DIFFERENCE", FLOATS | WIDE_INTEGERS)
def _squared_difference(node: Node, x: Tensor, y: Tensor) -> Tensor:
    return binary("SquaredDifference", x, y)


def _picked(name: str, x: Tensor, y: Tensor, x_may_be_nan: bool) -> Tensor:
    if x_may_be_nan:  # LiteRT gives `y` wherever the comparison fails, so a NaN in `x` is lost
        x, y = broadcastable(x, y)
        x = emit.where(emit.op("NotEqual", x, x), y, x)
    return binary(name, x, y)


@lowers("MAXIMUM MINIMUM", moves_codes=True, with_lowerer=True)
def _extremum(lowerer: Lowerer, node: Node, x: Tensor, y: Tensor) -> Tensor:
    return _picked(node.op.capitalize(), x, y, node.input(0) in lowerer.non_finite)


# The op for numbers, and the one for booleans.
_STABLEHLO = {
    "STABLEHLO_ADD": ("AddV2", "LogicalOr"),
    "STABLEHLO_MULTIPLY": ("Mul", "LogicalAnd"),
    "STABLEHLO_AND": ("BitwiseAnd", "LogicalAnd"),
    "STABLEHLO_MAXIMUM": ("Maximum", "LogicalOr"),
    "STABLEHLO_MINIMUM": ("Minimum", "LogicalAnd"),
}


@lowers("STABLEHLO_ADD STABLEHLO_MULTIPLY STABLEHLO_AND")
def _stablehlo_binary(node: Node, x: Tensor, y: Tensor) -> Tensor:
    return emit.op(_STABLEHLO[node.op][x.dtype is DType.BOOL], x, y)


@lowers("STABLEHLO_MAXIMUM STABLEHLO_MINIMUM", moves_codes=True, with_lowerer=True)
def _stablehlo_extremum(lowerer: Lowerer, node: Node, x: Tensor, y: Tensor) -> Tensor:
    """Here it is a NaN in `y` that is lost."""
    return _picked(_STABLEHLO[node.op][x.dtype is DType.BOOL], y, x, node.input(1) in lowerer.non_finite)


@lowers("STABLEHLO_SHIFT_LEFT", {DType.INT8, DType.INT16, DType.INT32})
def _shift_left(node: Node, x: Tensor, count: Tensor) -> Tensor:
    """A count outside the type's bits gives 0, as StableHLO defines. Outside 0 to 31, LiteRT's result is undefined."""
    return emit.op("SelectV2", (count >= 0) & (count < x.dtype.bits), x << count, 0)


_UNARY = {
    name.upper(): name
    for name in ["Ceil", "Cos", "Exp", "Floor", "Log", "Neg", "Round", "Rsqrt", "Sign", "Sin", "Sqrt", "Square", "Abs"]
}


@lowers(" ".join(_UNARY))
def _unary(node: Node, x: Tensor) -> Tensor:
    return emit.widened(_UNARY[node.op], x)


@lowers("LOGICAL_NOT")
def _logical_not(node: Node, x: Tensor) -> Tensor:
    return emit.op("LogicalNot", x)


@lowers("ADD_N", FLOATS | WIDE_INTEGERS, with_lowerer=True)
def _add_n(lowerer: Lowerer, node: Node, *terms: Tensor) -> Tensor:
    total = emit.op("AddN", terms)
    return _kept_finite(node, total) if any(value in lowerer.non_finite for value in node.operands) else total


@lowers("SELECT SELECT_V2", moves_codes=True)
def _select(node: Node, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    if selects_lone_element(node) and dims.is_static(node.output.shape):
        return emit.reshape(emit.where(condition, x, y), node.output.shape)
    if node.op == "SELECT":
        return emit.op("Select", condition, x, y)
    return emit.op("SelectV2", *broadcastable(condition, x, y))
