"""Writing weights a chunk at a time, so that a conversion holds no copy of them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np

from tflite2tf.containers.mapping import release_pages_of
from tflite2tf.ir import Array, Constant

_CHUNK_BYTES = 2**20
_STRIP_WIDTH = 32
_LEAST_STRIP = 2**14  # elements


class LazyBytes:
    """Those of a constant of numbers, in C order."""

    def __init__(self, constant: Constant) -> None:
        self._constant = constant

    def __len__(self) -> int:
        return self._constant.stored_bytes

    def __iter__(self) -> Iterator[bytes]:
        array = self._constant.numpy()
        yield from _chunks(array)
        release_pages_of(array)


Part: TypeAlias = bytes | LazyBytes


def write_parts(parts: Iterable[Part], path: Path) -> None:
    with path.open("wb") as stream:
        for part in parts:
            stream.writelines([part] if isinstance(part, bytes) else part)


def _chunks(array: Array) -> Iterator[bytes]:
    if array.nbytes <= _CHUNK_BYTES:
        yield contiguous(array).tobytes()
    elif rows := _CHUNK_BYTES // array[0].nbytes:
        yield from (contiguous(array[start : start + rows]).tobytes() for start in range(0, len(array), rows))
    else:
        yield from (chunk for row in array for chunk in _chunks(row))


def contiguous(array: Array) -> Array:
    """NumPy copies a transposed array several times faster in strips that stay in the cache."""
    if array.flags.c_contiguous:
        return array
    copy, width = np.empty(array.shape, array.dtype), array.shape[-1]
    step = max(_STRIP_WIDTH, _LEAST_STRIP * width // array.size)
    for start in range(0, width, step):
        copy[..., start : start + step] = array[..., start : start + step]
    return copy
