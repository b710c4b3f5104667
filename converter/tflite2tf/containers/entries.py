"""A file inside a container, as the reader of each kind of container gives it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tflite2tf.containers.kinds import HEAD_BYTES
from tflite2tf.errors import InvalidModelError


class UnreadableError(InvalidModelError):
    """It is sound, but encrypted or packed in a way that is not known here."""


class Entry(NamedTuple):
    name: str  # empty for the one file of a gzip
    size: int  # as declared
    head: Callable[[], bytes]
    read: Callable[[], memoryview]  # checks it, if the container has checksums
    is_model: bool = False  # the container says so
    weights: Entry | None = None  # the model's external buffers, if the container says which they are
    place: int = 0  # its number in a zip's directory, or among the sections or arrays

    @staticmethod
    def stored(name: str, view: memoryview) -> Entry:
        return Entry(name, len(view), lambda: bytes(view[:HEAD_BYTES]), lambda: view)


def part(data: memoryview, begin: int, end: int, what: str) -> memoryview:
    if not 0 <= begin <= end:
        raise InvalidModelError(f"{what} has no proper place")
    if end > len(data):
        raise InvalidModelError(f"{what} ends at byte {end:,}, but it is cut short at {len(data):,}; download it again")
    return data[begin:end]
