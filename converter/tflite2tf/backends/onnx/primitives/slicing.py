"""Slices and reversals."""

from collections.abc import Sequence

import numpy as np

from tflite2tf.backends.onnx.graph.build import as_int64, onnx, size_vector
from tflite2tf.backends.onnx.graph.nodes import known_integers
from tflite2tf.backends.onnx.graph.rearranging import transposed
from tflite2tf.backends.onnx.primitives.registry import translates
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType
from tflite2tf.ir.axis_orders import inverse
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Primitive, Tensor

_FAR = 2**31 - 2  # past either end of any axis. One more is "to the end" for ONNX Runtime, in either direction.


def _sliced(x: Tensor, ranges: dict[int, tuple[Size, Size, Size]]) -> Tensor:
    """`ranges` has a start, an end and a step for some axes."""
    if x.shape is not None and (beyond := [axis for axis in ranges if not -x.rank <= axis < x.rank]):
        raise UnsupportedError(f"its input of {x.rank} axes has no axis {beyond[0]}")
    ranges = {axis: bounds for axis, bounds in ranges.items() if not _is_whole(x, axis, *bounds)}
    if not ranges:
        return x
    starts, ends, steps = zip(*ranges.values())
    has_steps = any(step != 1 for step in steps)
    result = onnx(
        "Slice", x, size_vector(starts), size_vector(ends), list(ranges), size_vector(steps) if has_steps else None
    )
    kept = x.shape and tuple(None if {axis, axis - x.rank} & ranges.keys() else n for axis, n in enumerate(x.shape))
    return emit.shaped(result, kept)


def _is_whole(x: Tensor, axis: int, start: Size, end: Size, step: Size) -> bool:
    size = x.shape[axis] if x.shape else None
    return (start, step) == (0, 1) and isinstance(end, int) and end >= (size if isinstance(size, int) else _FAR)


def _entries(vector: Tensor) -> list[Size]:
    count, data = emit.size(vector, 0), vector.known()
    if data is not None:
        return list(np.clip(data, -_FAR, _FAR).ravel().tolist())
    if not isinstance(count, int):
        raise UnsupportedError("the number of axes that it slices is not static")
    return emit.elements(emit.clip(vector, -_FAR, _FAR), count)


def _equals(size: Size, number: int) -> bool | Tensor:
    return size == number if isinstance(size, int) else emit.op("Equal", size, number)


@translates("Slice")
def _slice(primitive: Primitive, x: Tensor, begin: Tensor, lengths: Tensor) -> Tensor:
    if begin.constant is None or lengths.constant is None:
        ends = emit.where(lengths < 0, _FAR, begin + lengths)
        axes = list(range(x.rank)) if x.shape else None
        return emit.shaped(onnx("Slice", x, as_int64(begin), as_int64(ends), axes), x.shape and (None,) * x.rank)
    pairs = enumerate(zip(_entries(begin), _entries(lengths)))
    return _sliced(x, {axis: (start, _FAR if length == -1 else start + length, 1) for axis, (start, length) in pairs})


@translates("StridedSlice")
def _strided_slice(
    primitive: Primitive,
    x: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Tensor,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Tensor:
    starts, ends, steps = map(_entries, (begin, end, strides))
    if x.shape and x.rank == len(starts) == shrink_axis_mask == 1 and not ellipsis_mask | new_axis_mask:
        return onnx("Gather", x, starts[0], axis=0)
    entries = [entry for entry in range(len(starts)) if not ellipsis_mask >> entry & 1]
    added = [entry for entry in entries if new_axis_mask >> entry & 1]
    read = [entry for entry in entries if entry not in added]
    shrunk = [entry for entry in read if shrink_axis_mask >> entry & 1]

    def axis_of(entry: int, among: Sequence[int]) -> int:
        """Entries after an ellipsis count from the last axis."""
        return among.index(entry) - (len(among) if ellipsis_mask % (1 << entry) else 0)

    ranges: dict[int, tuple[Size, Size, Size]] = {}
    for entry in read:
        axis, start, stop, step = axis_of(entry, read), starts[entry], ends[entry], steps[entry]
        if entry in shrunk:
            ranges[axis] = start, emit.where(_equals(start, -1), _FAR, start + 1), 1
            continue
        if end_mask >> entry & 1:
            stop = emit.where(step > 0, _FAR, -_FAR)
        if begin_mask >> entry & 1:
            start = emit.where(step > 0, 0, _FAR)
        elif not isinstance(step, int) or step < 0:  # going back from before the axis, ONNX would take one element
            stop = emit.where(step < 0, emit.where(start < -emit.size(x, axis), 0, stop), stop)
        ranges[axis] = start, stop, step
    x = _sliced(x, ranges)
    if shrunk:
        x = emit.op("Squeeze", x, squeeze_dims=[axis_of(entry, read) for entry in shrunk])
    kept = [entry for entry in entries if entry not in shrunk]
    return onnx("Unsqueeze", x, [axis_of(entry, kept) for entry in added]) if added else x


@translates("ReverseV2")
def _reverse(primitive: Primitive, x: Tensor, axes: Tensor) -> Tensor:
    if (entries := known_integers(axes)) is not None:
        return _sliced(x, dict.fromkeys(entries, (-1, -_FAR, -1)))
    back = emit.fill(emit.sizes(axes), -1, DType.INT64)
    return emit.shaped(onnx("Slice", x, back, back * _FAR, as_int64(axes), back), x.shape)


@translates("ReverseSequence")
def _reverse_sequence(primitive: Primitive, x: Tensor, lengths: Tensor, *, seq_dim: int, batch_dim: int) -> Tensor:
    order = [batch_dim, seq_dim, *(axis for axis in range(x.rank) if axis not in (batch_dim, seq_dim))]
    reversed_ = onnx("ReverseSequence", transposed(x, order), as_int64(lengths), batch_axis=0, time_axis=1)
    return transposed(reversed_, inverse(order))
