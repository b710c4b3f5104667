"""A model on its way to LiteRT's process. A large one goes by a file, which is mapped there and never copied."""

import os
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, TypeAlias

from tflite2tf.runtimes.worker import RuntimeUnavailable

_MOST_PIPED_BYTES = 2**24


def fits_the_pipe(size: int) -> bool:
    return size <= _MOST_PIPED_BYTES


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


def source_of(model: Loadable) -> str | bytes:
    """Returns what LiteRT's process is sent: a path or the bytes. The caller keeps the model until it is loaded."""
    return model.path if isinstance(model, TemporaryModel) else model
