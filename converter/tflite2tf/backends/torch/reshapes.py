"""A reshape in the plainest words, which also hold for other sizes where they can."""

from collections.abc import Sequence

from tflite2tf.backends.torch.vocabulary import method
from tflite2tf.codegen.expressions import Code
from tflite2tf.ir import Dim, Shape, dims
from tflite2tf.ir.dims import Dims


def spelled_reshape(x: Code, before: Shape, after: Dims) -> Code | None:
    """Returns a reshape that reads no size of the running model, if there is one."""
    if before is not None and before.count(None) == after.count(None) <= 1:
        if before == after:
            return x
        if local := _squeezed(x, before, after) or _merged(x, before, after) or _split(x, before, after):
            return local
    target = _with_minus_one(after)
    return None if target is None else method(x, "reshape", *target or [()])


def _with_minus_one(sizes: Sequence[Dim]) -> tuple[int, ...] | None:
    target = tuple(size if isinstance(size, int) else -1 for size in sizes)
    return None if target.count(-1) > 1 or (-1 in target and 0 in target) else target


def _squeezed(x: Code, before: Dims, after: Dims) -> Code | None:
    """Adds or removes one axis of size 1."""
    for name, longer, shorter in (("squeeze", before, after), ("unsqueeze", after, before)):
        for axis in reversed(range(len(longer))):
            if longer[axis] == 1 and longer[:axis] + longer[axis + 1 :] == shorter:
                return method(x, name, axis)
    return None


def _run_of_axes(longer: Dims, shorter: Dims) -> range | None:
    """Returns the axes of one shape that are one axis in the other, if the rest are the same."""
    count = len(longer) - len(shorter) + 1
    for start in reversed(range(len(shorter) if count > 1 else 0)):
        stop = start + count
        product = dims.product(longer[start:stop])
        if product is not None and (*longer[:start], product, *longer[stop:]) == shorter:
            return range(start, stop)
    return None


def _merged(x: Code, before: Dims, after: Dims) -> Code | None:
    run = _run_of_axes(before, after)
    if run is None:
        return None
    return method(x, "flatten", run.start) if run.stop == len(before) else method(x, "flatten", run.start, run[-1])


def _split(x: Code, before: Dims, after: Dims) -> Code | None:
    run = _run_of_axes(after, before)
    sizes = run and _with_minus_one(after[run.start : run.stop])
    if not run or not sizes or len(before) == 1:
        return None
    return method(x, "unflatten", run.start, sizes)
