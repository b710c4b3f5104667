"""Sums that every release of Keras computes alike.

Before 3.16, on TensorFlow, `add` takes a second operand with only one axis longer than 1 for a bias. It lays that along
the last or the second axis, whichever has its length, so a column that is added to a square matrix becomes a row.
"""

from enum import Enum

from tflite2tf.ir import Dim, Shape


class Spelling(Enum):
    PLAIN = "a + b"
    SWAPPED = "b + a"
    SUBTRACTED = "a - (-b)"


def spelling_of_sum(a: Shape, b: Shape) -> Spelling:
    if not _may_be_misread(a, b):
        return Spelling.PLAIN
    return Spelling.SUBTRACTED if _may_be_misread(b, a) else Spelling.SWAPPED


def _may_be_misread(a: Shape, b: Shape) -> bool:
    """Whether an older Keras could lay `b` along the wrong axis of `a`."""
    if a is None or b is None or len(a) < 2 or (a == b and None not in a):
        return False
    long_axes = [axis for axis, size in enumerate(b) if isinstance(size, int) and size > 1]
    free_axes = [axis for axis, size in enumerate(b) if not isinstance(size, int)]
    if len(long_axes) > 1:
        return False
    for axis in long_axes or free_axes:
        for tried in (len(a) - 1, 1):  # the axes of `a`, in the order in which Keras tries them
            is_wrong = len(b) > len(a) or axis + len(a) - len(b) != tried
            if is_wrong and _may_be_equally_long(b[axis], a[tried]):
                return True
            if b[axis] is not None and b[axis] == a[tried]:
                break
    return False


def _may_be_equally_long(size: Dim, other: Dim) -> bool:
    if isinstance(size, int) and isinstance(other, int):
        return size == other
    return other != 1
