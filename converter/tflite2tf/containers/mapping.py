"""A file's bytes, without a copy."""

import io
import mmap
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from tflite2tf.containers.kinds import HEAD_BYTES, Kind, kind_of
from tflite2tf.errors import LimitError, UsageError
from tflite2tf.ir import Array
from tflite2tf.limits import MOST_PIPED_BYTES
from tflite2tf.text.quoting import printable

Data: TypeAlias = bytes | mmap.mmap | memoryview

CHUNK_BYTES = 2**23


def map_file(path: Path) -> Data:
    try:
        with path.open("rb") as stream:
            if os.fstat(stream.fileno()).st_size:
                return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
            return _read_pipe(stream, printable(str(path)))
    except OSError as error:
        raise UsageError(f"cannot read {printable(str(path))}: {error.strerror}") from error


def _read_pipe(stream: io.BufferedReader, label: str) -> bytes:
    """A pipe or a device may never end, so it is read on only if it may hold a model."""
    chunks = [stream.read(HEAD_BYTES)]
    kind = kind_of(chunks[0])
    while kind is not Kind.OTHER and (chunk := stream.read(CHUNK_BYTES)):
        if kind is not Kind.MODEL and len(chunks) * CHUNK_BYTES > MOST_PIPED_BYTES:
            raise LimitError(f"{label} is refused: a pipe may give {MOST_PIPED_BYTES:,} bytes; save it as a file")
        chunks.append(chunk)
    return b"".join(chunks)


def release_pages(view: memoryview) -> None:
    """Lets go of the mapped pages that have been read, which count as the process's memory until then."""
    if isinstance(view.obj, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        view.obj.madvise(mmap.MADV_DONTNEED)


def chunks(view: memoryview) -> Iterator[memoryview]:
    """Yields the bytes piece by piece, so that only one piece of a mapped file is in memory."""
    for start in range(0, len(view), CHUNK_BYTES):
        yield view[start : start + CHUNK_BYTES]
        release_pages(view)


def are_equal(first: memoryview, second: memoryview) -> bool:
    """Compares as `==` would, but far faster, and without keeping mapped pages."""
    return len(first) == len(second) and all(bytes(a) == bytes(b) for a, b in zip(chunks(first), chunks(second)))


def release_pages_of(array: Array) -> None:
    """The same for an array that may be a view of a large file. A small file is not worth reading again."""
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, memoryview) and isinstance(owner.obj, mmap.mmap) and len(owner.obj) >= CHUNK_BYTES // 2:
        release_pages(owner)


class DataStream(io.RawIOBase):
    """For the libraries that want a file. `io.BytesIO` would copy a mapped one.

    `on_read` sees what a library is about to parse, and may refuse it.
    """

    def __init__(self, data: Data, on_read: Callable[[bytes], None] | None = None) -> None:
        self.on_read = on_read
        self._view, self._position = memoryview(data), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, len(self._view))[whence]
        if position < 0:
            raise OSError("an offset lies before the start")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        """The base class would allocate all of `size`, which may come from a damaged file."""
        rest = self._view[self._position :]
        data = bytes(rest if size is None or size < 0 else rest[:size])
        self._position += len(data)
        if self.on_read:
            self.on_read(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
