"""Matrix products."""

from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import DType, Node, Shape, Value, dims
from tflite2tf.ops.convolution import check_bias
from tflite2tf.ops.registry import add_traits, define, define_integer_kernel
from tflite2tf.ops.rules import describe, ranked, requantized
from tflite2tf.ops.traits import (
    Axes,
    Product,
    Scaling,
    layer,
)


class FullyConnectedOptions(NamedTuple):
    fused_activation_function: str = "NONE"
    weights_format: str = "DEFAULT"
    keep_num_dims: bool = False
    asymmetric_quantize_inputs: bool = False
    quantized_bias_type: DType = DType.FLOAT32  # which means unset
    quant_spec: bytes = b""


def _fully_connected_dtype(node: Node) -> list[DType | None]:
    """Shuffled weights bring a second output, the kernel's workspace."""
    return [*requantized(node)[:1], *[DType.UINT8] * (len(node.outputs) - 1)]


def _fully_connected_shape(node: Node, x: Value, weights: Value, bias: Value | None) -> list[Shape]:
    """The input is flattened to rows as wide as the weights, even across its axes."""
    units, width = ranked(weights, 2, "weights")
    check_bias(bias, units)
    expected = 1 if node.options.weights_format == "DEFAULT" else 2
    if len(node.outputs) != expected:
        raise ShapeError(f"it has {len(node.outputs)} outputs, but its weights_format needs {expected}")
    workspaces: list[Shape] = [None] * (expected - 1)
    if x.shape is None:
        return [None if node.options.keep_num_dims else (None, units), *workspaces]
    total = dims.product(x.shape)
    if node.options.keep_num_dims and x.shape and not dims.conflict(x.shape[-1], width):
        return [(*x.shape[:-1], units), *workspaces]
    rows = dims.divide(total, width)
    if node.options.keep_num_dims or (rows is None and dims.is_static((total, width))):
        raise ShapeError(f"{describe(x, 'input')} does not divide into rows for {describe(weights, 'weights')}")
    return [(rows, units), *workspaces]


define(
    "FULLY_CONNECTED",
    "input weights bias?",
    options=FullyConnectedOptions,
    outputs=None,
    dtype=_fully_connected_dtype,
    shape=_fully_connected_shape,
    traits=layer(Axes.OWN_RULE, Product(0, 1, 2, channel_axis=0, reads_zero_point=True), reads_uint8_as_int8=True),
)


class BatchMatMulOptions(NamedTuple):
    adj_x: bool = False
    adj_y: bool = False
    asymmetric_quantize_inputs: bool = False


def _batch_matmul_dtype(node: Node) -> list[DType | None]:
    """An int8 product is left as int32 sums if the file declares that, with or without a scale."""
    origin = node.output.origin
    keeps_sums = node.input(0).dtype is DType.INT8 and origin is not None and origin.dtype is DType.INT32
    return [DType.INT32] if keeps_sums else requantized(node)


def _batch_matmul_shape(node: Node, x: Value, y: Value) -> Shape:
    if x.shape is None or y.shape is None:
        return None
    if min(len(x.shape), len(y.shape)) < 2:
        raise ShapeError(f"{describe(x, 'x')} and {describe(y, 'y')} need rank 2 or more")
    rows, x_depth = x.shape[-2:][:: -1 if node.options.adj_x else 1]
    y_depth, columns = y.shape[-2:][:: -1 if node.options.adj_y else 1]
    dims.unify(x_depth, y_depth, "the contracted sizes of x and y")
    return *(dims.broadcast(x.shape[:-2], y.shape[:-2]) or ()), rows, columns


def _column_axis(node: Node) -> int:
    return -2 if node.options.adj_y else -1


define(
    "BATCH_MATMUL",
    "x y",
    options=BatchMatMulOptions,
    dtype=_batch_matmul_dtype,
    shape=_batch_matmul_shape,
    traits=layer(
        Axes.OWN_RULE,
        Product(0, 1, None, _column_axis, reads_zero_point=True, fakes_per_channel=False),
        fuses_clamp=False,
    ),
)

define_integer_kernel("FULLY_CONNECTED BATCH_MATMUL", Scaling.OWN)
add_traits("FULLY_CONNECTED", hybrid_weights=(1,))
