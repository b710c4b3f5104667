"""Reductions, searches and matrix products."""

from functools import partial, reduce

from tflite2tf.backends.onnx.graph.build import as_int64, cast, onnx, onnx_outputs
from tflite2tf.backends.onnx.graph.layout import to_channels_first, to_channels_last
from tflite2tf.backends.onnx.graph.nodes import int64s, known_integers
from tflite2tf.backends.onnx.graph.rearranging import pending_order, transposed
from tflite2tf.backends.onnx.primitives.registry import translates
from tflite2tf.backends.onnx.primitives.shapes import constant_entries
from tflite2tf.ir import DType
from tflite2tf.ir.axis_orders import channels_last_order
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor

_OF_BOOLEANS = {"All": "Min", "Any": "Max"}


@translates("All Any Max Mean Min Prod Sum")
def _reduce(primitive: Primitive, x: Tensor, axes: Tensor, *, keep_dims: bool) -> Tensor:
    op, entries = "Reduce" + _OF_BOOLEANS.get(primitive.op, primitive.op), known_integers(axes)
    is_float_mean = op == "ReduceMean" and x.dtype.is_float
    if entries is None:
        operands, attrs = (x, as_int64(emit.flatten(axes))), {"keepdims": keep_dims, "noop_with_empty_axes": 1}
        return (_mean_by_counting if is_float_mean else partial(onnx, op))(*operands, **attrs)
    if not entries:
        return x
    entries = sorted({axis if x.shape is None else axis % x.rank for axis in entries})
    is_image = x.dtype is DType.FLOAT32 and pending_order(x) == channels_last_order(4)
    if is_float_mean and is_image and entries == [1, 2] and 0 not in x.dims:
        means = to_channels_last(onnx("GlobalAveragePool", to_channels_first(x, 4)), 4)
        return means if keep_dims else emit.op("Squeeze", means, squeeze_dims=entries)
    has_elements = x.shape is not None and all(isinstance(size := x.shape[i], int) and size for i in entries)
    if is_float_mean and not has_elements:
        return _mean_by_counting(x, int64s(entries), keepdims=keep_dims)
    if op == "ReduceProd" and x.dtype.is_integer and has_elements and x.rank > 1:
        product = reduce(_product_by_halves, entries, x)
        return product if keep_dims else emit.op("Squeeze", product, squeeze_dims=entries)
    return onnx(op, x, entries, keepdims=keep_dims)


def _mean_by_counting(x: Tensor, axes: Tensor, /, **attrs: int) -> Tensor:
    """LiteRT's mean of nothing is a NaN, and ONNX Runtime's is 0."""
    sums = onnx("ReduceSum", x if x.dtype.bits > 16 else cast(x, DType.FLOAT32), axes, **attrs)
    count = onnx("Div", onnx("Size", x), emit.maximum(onnx("Size", sums), 1))
    return cast(sums / cast(count, sums.dtype), x.dtype)


def _product_by_halves(x: Tensor, axis: int) -> Tensor:
    """Mul wraps around as LiteRT does, where ONNX Runtime's ReduceProd saturates."""
    while (size := x.dims[axis]) != 1:
        assert isinstance(size, int)
        even = emit.pad(x, [(0, size % 2 * (other == axis)) for other in range(x.rank)], 1)
        first, second = emit.ops("Split", axis, even, num_split=2)
        x = emit.shaped(first * second, (*x.dims[:axis], -(-size // 2), *x.dims[axis + 1 :]))
    return x


@translates("ArgMax ArgMin")
def _search(primitive: Primitive, x: Tensor, axis: Tensor) -> Tensor:
    return cast(onnx(primitive.op, x, axis=constant_entries(axis, "axis")[0], keepdims=0), primitive.outputs[0].dtype)


@translates("TopKV2")
def _top_k(primitive: Primitive, x: Tensor, k: Tensor, *, sorted: bool) -> list[Tensor]:
    values, indices = onnx_outputs("TopK", 2, x, as_int64(emit.flatten(k)))
    return [values, cast(indices, primitive.outputs[1].dtype)]


@translates("Cumsum Cumprod")
def _scan(primitive: Primitive, x: Tensor, axis: Tensor, *, exclusive: bool, reverse: bool) -> Tensor:
    return onnx("CumSum" if primitive.op == "Cumsum" else "CumProd", x, axis, exclusive=exclusive, reverse=reverse)


@translates("Softmax LogSoftmax")
def _softmax(primitive: Primitive, x: Tensor) -> Tensor:
    return onnx(primitive.op, x, axis=-1)


def _swapped(x: Tensor, is_wanted: bool) -> Tensor:
    return transposed(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2]) if is_wanted else x


@translates("MatMul")
def _matmul(primitive: Primitive, a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool) -> Tensor:
    a, b = (emit.shaped(x, (None, None)) for x in (a, b))
    return onnx("MatMul", _swapped(a, transpose_a), _swapped(b, transpose_b))


@translates("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def _batch_matmul(primitive: Primitive, x: Tensor, y: Tensor, *, adj_x: bool, adj_y: bool) -> Tensor:
    dtype = primitive.outputs[0].dtype
    return onnx("MatMul", _swapped(cast(x, dtype), adj_x), _swapped(cast(y, dtype), adj_y))


@translates("Einsum")
def _einsum(primitive: Primitive, *operands: Tensor, equation: str) -> Tensor:
    return onnx("Einsum", *operands, equation=equation)


@translates("L2Loss")
def _l2_loss(primitive: Primitive, x: Tensor) -> Tensor:
    return emit.reduction("Sum", x * x, range(x.rank)) / 2
