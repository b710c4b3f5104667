"""Primitives that report shapes, make tensors from them, or rearrange and repeat elements."""

import numpy as np

from tflite2tf.backends.onnx.graph.build import as_int64, cast, onnx, onnx_outputs
from tflite2tf.backends.onnx.graph.nodes import known_integers
from tflite2tf.backends.onnx.graph.rearranging import can_spell, pending_order, reshaped, transposed
from tflite2tf.backends.onnx.primitives.registry import translates
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, dims
from tflite2tf.ir.axis_orders import inverse
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor


def constant_entries(x: Tensor, what: str) -> list[int]:
    entries = known_integers(x)
    if entries is None:
        raise UnsupportedError(f"ONNX needs a constant for its {what}")
    return entries


def _with_rank_of(x: Tensor, sizes: Tensor) -> Tensor:
    rank = sizes.shape[0] if sizes.shape else None
    return emit.shaped(x, (None,) * rank if isinstance(rank, int) else None)


@translates("Shape")
def _shape(primitive: Primitive, x: Tensor) -> Tensor:
    dtype = primitive.outputs[0].dtype
    if dims.is_static(x.shape):
        return emit.constant(x.shape, dtype)
    if order := pending_order(x):
        return cast(onnx("Gather", onnx("Shape", transposed(x, inverse(order))), order, axis=0), dtype)
    return cast(onnx("Shape", x), dtype)


@translates("Size")
def _size(primitive: Primitive, x: Tensor) -> Tensor:
    return cast(onnx("Size", x), primitive.outputs[0].dtype)


@translates("Rank")
def _rank(primitive: Primitive, x: Tensor) -> Tensor:
    return emit.op("Size", emit.shape_of(x)) if x.shape is None else emit.constant(x.rank)


@translates("Reshape")
def _reshape(primitive: Primitive, x: Tensor, shape: Tensor) -> Tensor:
    result, target = primitive.outputs[0].shape, known_integers(shape)
    if result is not None and can_spell(result):
        return reshaped(x, result)
    if target is None:
        return _with_rank_of(onnx("Reshape", x, as_int64(emit.flatten(shape)), allowzero=1), shape)
    rest = None if x.shape is None else dims.divide(dims.product(x.shape), -dims.product(target))  # type: ignore[operator]
    return reshaped(x, [rest if size == -1 else size for size in target])


@translates("ExpandDims")
def _expand_dims(primitive: Primitive, x: Tensor, axis: Tensor) -> Tensor:
    return _reshaped_if_static(x, onnx("Unsqueeze", x, as_int64(emit.flatten(axis))))


@translates("Squeeze")
def _squeeze(primitive: Primitive, x: Tensor, *, squeeze_dims: list[int]) -> Tensor:
    axes = sorted({axis if x.shape is None else axis % x.rank for axis in squeeze_dims})
    return _reshaped_if_static(x, onnx("Squeeze", x, axes or None))


def _reshaped_if_static(x: Tensor, result: Tensor) -> Tensor:
    """A Reshape merges with its neighbors."""
    return reshaped(x, result.dims) if can_spell(result.shape) else result


@translates("Transpose")
def _transpose(primitive: Primitive, x: Tensor, order: Tensor) -> Tensor:
    axes = constant_entries(order, "permutation")
    return transposed(x, [axis % len(axes) for axis in axes])


@translates("ConcatV2")
def _concatenate(primitive: Primitive, *operands: Tensor) -> Tensor:
    return onnx("Concat", *operands[:-1], axis=constant_entries(operands[-1], "axis")[0])


@translates("Pack")
def _pack(primitive: Primitive, *parts: Tensor, axis: int) -> Tensor:
    rows = [emit.op("ExpandDims", part, axis) for part in parts]
    return onnx("Concat", *rows, axis=axis) if len(rows) > 1 else rows[0]


@translates("Unpack")
def _unpack(primitive: Primitive, x: Tensor, *, axis: int) -> list[Tensor]:
    parts = _split(primitive, emit.constant(axis), x)
    return [emit.op("Squeeze", part, squeeze_dims=[axis]) for part in parts]


@translates("Split")
def _split(primitive: Primitive, axis: Tensor, x: Tensor) -> list[Tensor]:
    count = len(primitive.outputs)
    if count == 1:
        return [x]
    return onnx_outputs("Split", count, x, axis=constant_entries(axis, "axis")[0], num_outputs=count)


@translates("SplitV")
def _split_by_lengths(primitive: Primitive, x: Tensor, lengths: Tensor, axis: Tensor) -> list[Tensor]:
    """One length may be -1, for the rest."""
    (position,), entries = constant_entries(axis, "axis"), known_integers(lengths)
    if entries is None:
        lengths = cast(lengths, DType.INT32)
        lengths = emit.where(lengths < 0, emit.size(x, position) - emit.reduction("Sum", lengths, [0]) - 1, lengths)
    elif -1 in entries:
        lengths = emit.vector([emit.size(x, position) - sum(entries) - 1 if n == -1 else n for n in entries])
    return onnx_outputs("Split", len(primitive.outputs), x, as_int64(lengths), axis=position)


@translates("Tile")
def _tile(primitive: Primitive, x: Tensor, multiples: Tensor) -> Tensor:
    if x.shape == ():
        return x
    if x.dtype in (DType.FLOAT16, DType.BFLOAT16):
        return cast(_tile(primitive, cast(x, DType.FLOAT32), multiples), x.dtype)
    return onnx("Tile", x, as_int64(multiples))


@translates("BroadcastTo")
def _broadcast_to(primitive: Primitive, x: Tensor, shape: Tensor) -> Tensor:
    if x.dtype is DType.BFLOAT16:
        return cast(_broadcast_to(primitive, cast(x, DType.FLOAT32), shape), x.dtype)
    return _with_rank_of(onnx("Expand", x, as_int64(shape)), shape)


@translates("Fill")
def _fill(primitive: Primitive, shape: Tensor, value: Tensor) -> Tensor:
    return _broadcast_to(primitive, value, shape)


@translates("ZerosLike OnesLike")
def _filled_like(primitive: Primitive, x: Tensor) -> Tensor:
    if primitive.outputs[0].dtype is DType.VARIANT:
        raise UnsupportedError("ONNX has no form of a tensor list of zeros")
    value = b"" if x.dtype is DType.STRING else int(primitive.op == "OnesLike")
    return emit.shaped(_fill(primitive, emit.shape_of(x), emit.constant(value, x.dtype)), x.shape)


@translates("Range")
def _range(primitive: Primitive, start: Tensor, limit: Tensor, step: Tensor) -> Tensor:
    return onnx("Range", start, limit, step)


@translates("Pad PadV2")
def _pad(primitive: Primitive, x: Tensor, margins: Tensor, fill: Tensor | None = None) -> Tensor:
    if x.shape == ():
        return x
    has_fill = fill is not None and (fill.constant is None or fill.constant.numpy().any())
    return onnx("Pad", x, _by_side(margins), fill if has_fill else None)


def _by_side(margins: Tensor) -> Tensor:
    """From a pair for each axis to ONNX's order: all that come before, then all that come after."""
    table = margins.known()
    if table is not None:
        return emit.constant(np.reshape(table, (-1, 2)).T.ravel(), DType.INT64)
    return as_int64(emit.flatten(emit.transpose(margins, (1, 0))))


@translates("MirrorPad")
def _mirror_pad(primitive: Primitive, x: Tensor, margins: Tensor, *, mode: str) -> Tensor:
    entries = known_integers(margins)
    if x.shape == ():
        return x
    if mode == "REFLECT" or (entries is not None and max(entries) <= 1):
        return onnx("Pad", x, _by_side(margins), mode="reflect" if mode == "REFLECT" else "edge")
    for axis, size in enumerate(emit.sizes(x)):
        before, after = (emit.element(margins, 2 * axis + side) for side in range(2))
        if (before, after) != (0, 0):
            places = emit.arange(before + size + after) - before
            x = emit.gather(x, emit.minimum(emit.maximum(places, -1 - places), 2 * size - 1 - places), axis)
    return x
