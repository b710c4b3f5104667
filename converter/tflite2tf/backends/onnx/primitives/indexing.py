"""Picking elements by index, and finding indices."""

from tflite2tf.backends.onnx.graph.build import as_int64, cast, onnx, onnx_outputs
from tflite2tf.backends.onnx.graph.rearranging import transposed
from tflite2tf.backends.onnx.primitives.registry import translates
from tflite2tf.backends.onnx.primitives.shapes import constant_entries
from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor


@translates("GatherV2")
def _gather(primitive: Primitive, x: Tensor, indices: Tensor, axis: Tensor, *, batch_dims: int) -> Tensor:
    (position,) = constant_entries(axis, "axis")
    if not batch_dims:
        return onnx("Gather", x, indices if indices.dtype is DType.INT32 else as_int64(indices), axis=position)
    position, batch = position % x.rank, batch_dims + indices.rank * (batch_dims < 0)
    between, after = list(range(batch, position)), list(range(position + 1, x.rank))
    rows = transposed(x, [*range(batch), position, *between, *after])
    picked = onnx("GatherND", rows, emit.expand_dims(as_int64(indices), -1), batch_dims=batch)
    end = indices.rank + len(between)
    return transposed(
        picked, [*range(batch), *range(indices.rank, end), *range(batch, indices.rank), *range(end, end + len(after))]
    )


@translates("GatherNd")
def _gather_nd(primitive: Primitive, x: Tensor, indices: Tensor) -> Tensor:
    if indices.shape and indices.shape[-1] == 0:  # each index picks the whole
        return emit.op("BroadcastTo", x, emit.vector([*emit.sizes(indices)[:-1], *emit.sizes(x)]))
    return onnx("GatherND", x, as_int64(indices))


@translates("Where")
def _true_positions(primitive: Primitive, x: Tensor) -> Tensor:
    if x.shape == ():
        return emit.slice_(emit.op("Where", emit.flatten(x)), [0, 0], [-1, 0])
    return transposed(onnx("NonZero", x if x.dtype is DType.BOOL else emit.op("NotEqual", x, 0)), (1, 0))


@translates("Unique")
def _unique(primitive: Primitive, x: Tensor) -> list[Tensor]:
    values, _, places = onnx_outputs("Unique", 3, x, sorted=0)
    return [values, cast(places, primitive.outputs[1].dtype)]


@translates("NonMaxSuppressionV3")
def _suppress(primitive: Primitive, boxes: Tensor, scores: Tensor, most: Tensor, *thresholds: Tensor) -> Tensor:
    batch = emit.expand_dims(boxes, 0), emit.expand_dims(emit.expand_dims(scores, 0), 0)
    chosen = onnx("NonMaxSuppression", *batch, *map(emit.flatten, (as_int64(most), *thresholds)))
    return cast(onnx("Gather", chosen, 2, axis=1), DType.INT32)
