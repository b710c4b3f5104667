"""The bounds of rectangular slices, as Python's slices."""

from collections.abc import Sequence
from typing import Any

from tflite2tf.backends.source.translator import Translator
from tflite2tf.codegen.expressions import Code, operation
from tflite2tf.ir import Dim
from tflite2tf.lowering.builder.scope import Tensor


def is_moving_window(t: Translator, x: Tensor, begin: Tensor, lengths: Sequence[Dim]) -> bool:
    """Whether only the start of a `Slice` depends on the data."""
    return t.sizes(begin) is None and all(map(_is_fixed_or_whole, lengths, x.dims))


def _is_fixed_or_whole(length: Dim, whole: Dim) -> bool:
    return isinstance(length, int) or (length is not None and length == whole)


def window_slices(t: Translator, x: Tensor, begin: Tensor, size: Tensor) -> list[slice]:
    """Returns what a `Slice` takes of each axis."""
    index = []
    for start, length, whole in zip(t.integers(begin), t.integers(size), x.dims):
        stop: Any
        if length == -1:
            stop = None
        elif isinstance(start, int) and isinstance(length, int):
            stop = None if start + length == whole else start + length
        else:
            stop = t.body.assign(operation("{} + {}", start, length), "end")
            if t.sizes(size) is None:  # a length that depends on the data may be -1 too
                stop = t.body.assign(Code("None if {} < 0 else {}", [length, stop]), "end")
        index.append(slice(start or None, stop))
    return index


def forward_slice(t: Translator, start: Any, stop: Any, step: int, size: Dim) -> slice:
    """Returns a slice with a positive step. For a negative one, it takes the same elements of the flipped axis."""
    if step < 0:
        start = _flipped(t, start)
        stop = _flipped(t, stop)
    if isinstance(stop, int) and isinstance(size, int) and stop >= size:
        stop = None
    return slice(start or None, stop, abs(step) if abs(step) > 1 else None)


def _flipped(t: Translator, bound: Any) -> Any:
    if bound is None:
        return None
    return -1 - bound if isinstance(bound, int) else t.body.assign(operation("-1 - {}", bound), "bound")
