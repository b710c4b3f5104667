"""Shapes, and rearranging, joining, padding and filling tensors."""

from tflite2tf.backends.tflite.builtins.scope import as_int32, builtin, fixed, made_by, translates
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.lowering.plain.arithmetic import tiled_to


@translates("Shape")
def _shape(primitive: Primitive, x: Tensor) -> Tensor:
    return builtin("SHAPE", x, out_type=DType.INT32)


@translates("Size")
def _size(primitive: Primitive, x: Tensor) -> Tensor:
    return emit.reduction("Prod", emit.shape_of(x), [0])


@translates("Rank")
def _rank(primitive: Primitive, x: Tensor) -> Tensor:
    return emit.constant(x.rank)


@translates("Reshape")
def _reshape(primitive: Primitive, x: Tensor, shape: Tensor) -> Tensor:
    if earlier := made_by(x, "RESHAPE"):
        x = earlier.operands[0]
    return builtin("RESHAPE", x, as_int32(shape))


@translates("ExpandDims")
def _expand_dims(primitive: Primitive, x: Tensor, axis: Tensor) -> Tensor:
    """More delegates take a RESHAPE."""
    expanded = builtin("EXPAND_DIMS", x, as_int32(axis))
    return emit.reshape(x, expanded.shape) if dims.is_static(expanded.shape) else expanded


@translates("Squeeze")
def _squeeze(primitive: Primitive, x: Tensor, *, squeeze_dims: list[int]) -> Tensor:
    return builtin("SQUEEZE", x, squeeze_dims=tuple(squeeze_dims))


@translates("Transpose")
def _transpose(primitive: Primitive, x: Tensor, perm: Tensor) -> Tensor:
    """A filter that a lowering has put into TensorFlow's layout comes back as the tensor that it was."""
    if perm.constant is None:
        return builtin("TRANSPOSE", x, as_int32(perm))
    order = [axis % perm.constant.size for axis in fixed(perm, "perm")]
    earlier = made_by(x, "TRANSPOSE")
    if earlier and earlier.operands[1].constant:
        x, first_perm = earlier.operands
        first_order = fixed(first_perm, "perm")
        order = [first_order[axis] for axis in order]
    return x if order == sorted(order) else builtin("TRANSPOSE", x, emit.constant(order))


@translates("ConcatV2")
def _concatenate(primitive: Primitive, *operands: Tensor) -> Tensor:
    *parts, axis = operands
    return builtin("CONCATENATION", *parts, axis=fixed(axis, "axis")[0])


@translates("Pack")
def _pack(primitive: Primitive, *parts: Tensor, axis: int) -> Tensor:
    return builtin("PACK", *parts, values_count=len(parts), axis=axis)


@translates("Pad PadV2")
def _pad(primitive: Primitive, x: Tensor, paddings: Tensor, *fill: Tensor) -> Tensor:
    return builtin("PADV2" if fill else "PAD", x, as_int32(paddings), *fill)


@translates("MirrorPad")
def _mirror_pad(primitive: Primitive, x: Tensor, paddings: Tensor, *, mode: str) -> Tensor:
    return builtin("MIRROR_PAD", x, as_int32(paddings), mode=mode)


@translates("Tile")
def _tile(primitive: Primitive, x: Tensor, multiples: Tensor) -> Tensor:
    return builtin("TILE", x, as_int32(multiples))


@translates("BroadcastTo")
def _broadcast_to(primitive: Primitive, x: Tensor, shape: Tensor) -> Tensor:
    """More runtimes and delegates take a TILE."""
    rank = shape.dims[0]
    if not isinstance(rank, int):
        raise UnsupportedError("the length of its shape is not static")
    target = emit.elements(shape, rank)
    return x if tuple(target) == x.shape else tiled_to(x, target)


@translates("BroadcastArgs")
def _broadcast_args(primitive: Primitive, first: Tensor, second: Tensor) -> Tensor:
    return builtin("BROADCAST_ARGS", as_int32(first), as_int32(second))


@translates("Fill")
def _fill(primitive: Primitive, shape: Tensor, value: Tensor) -> Tensor:
    return builtin("FILL", as_int32(shape), emit.scalar(value))


@translates("Range")
def _range(primitive: Primitive, start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    return builtin("RANGE", start, limit, delta)


@translates("OneHot")
def _one_hot(primitive: Primitive, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor, *, axis: int) -> Tensor:
    return builtin("ONE_HOT", as_int32(indices), depth, on, off, axis=axis)


@translates("ReverseV2")
def _reverse(primitive: Primitive, x: Tensor, axes: Tensor) -> Tensor:
    """The kernel takes several axes only if they are neighbors."""
    for axis in fixed(axes, "axis"):
        x = builtin("REVERSE_V2", x, emit.constant([axis % x.rank]))
    return x


@translates("MatrixBandPart")
def _band(primitive: Primitive, x: Tensor, num_lower: Tensor, num_upper: Tensor) -> Tensor:
    below, above = as_int32(num_lower), as_int32(num_upper)
    depth = emit.expand_dims(emit.arange(emit.size(x, -2)), 1) - emit.arange(emit.size(x, -1))
    is_kept = ((below < 0) | (depth <= below)) & ((above < 0) | (-depth <= above))
    return emit.op("SelectV2", is_kept, x, 0)
