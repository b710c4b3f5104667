"""A model on its way to LiteRT's process. A large one goes by a file, which is mapped there and never copied."""

import os
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO, TypeAlias

from tflite2tf.backends.tflite import flatbuffer
from tflite2tf.containers.mapping import CHUNK_BYTES, Data, release_pages
from tflite2tf.runtimes.worker import RuntimeUnavailable

_MOST_PIPED_BYTES = 2**24


class TemporaryModel:
    """The file lasts as long as this object."""

    def __init__(self, write: Callable[[BinaryIO], object]) -> None:
        try:
            descriptor, self.path = tempfile.mkstemp(".tflite", "tflite2tf-")
            weakref.finalize(self, _remove, self.path, os.getpid())
            with open(descriptor, "wb") as stream:
                write(stream)
        except OSError as error:
            raise RuntimeUnavailable(f"LiteRT needs a copy in {tempfile.gettempdir()}: {error.strerror}") from error


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        with suppress(OSError):
            os.remove(path)


Loadable: TypeAlias = str | bytes | TemporaryModel


def from_bytes(data: Data) -> Loadable:
    def write(stream: BinaryIO) -> None:
        view = memoryview(data)
        for start in range(0, len(view), CHUNK_BYTES):
            stream.write(view[start : start + CHUNK_BYTES])
            release_pages(view)

    return bytes(data) if len(data) <= _MOST_PIPED_BYTES else TemporaryModel(write)


def from_record(record: Any) -> Loadable:
    if sum(len(buffer.data) for buffer in record.buffers if buffer.data is not None) <= _MOST_PIPED_BYTES:
        return flatbuffer.pack(record)
    return TemporaryModel(lambda stream: flatbuffer.write_appended(record, stream))
