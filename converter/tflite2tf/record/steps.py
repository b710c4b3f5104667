"""The steps by which a record makes a weight of the original's tensors. All work on flat arrays."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tflite2tf.ir import Array
from tflite2tf.record.format import Json
from tflite2tf.record.layouts import Axis, Layout

OPERATORS: dict[str, Callable[[Array, Array], Array]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
}


class Piece(NamedTuple):
    """Some elements of a step's result, which are those of an earlier step times a factor."""

    step: int
    layout: Layout
    factor: float = 1.0

    def to_json(self) -> Json:
        target_start, source_start, axes = self.layout
        found: dict[str, Any] = {"of": self.step, "starts": [target_start, source_start], "axes": list(map(list, axes))}
        if self.factor != 1:
            found["factor"] = self.factor
        return found

    @staticmethod
    def from_json(found: Json) -> "Piece":
        target_start, source_start = map(integer, found["starts"])
        axes = tuple(Axis(*map(integer, axis)) for axis in found["axes"])
        return Piece(integer(found["of"]), Layout(target_start, source_start, axes), float(found.get("factor", 1)))


def integer(value: object) -> int:
    """Returns the value, or raises TypeError if it is anything else than an integer."""
    if type(value) is not int:
        raise TypeError(value)
    return value


def assembled(size: int, pieces: Sequence[Piece], sources: dict[int, Array]) -> Array:
    """Returns the array that the pieces make of the `sources`, which go by their steps. The rest of it is zeros."""
    flat = {step: np.ascontiguousarray(source).ravel() for step, source in sources.items()}
    result = np.zeros(size, np.result_type(np.float32, *flat.values()))
    for piece in pieces:
        piece.layout.copy(result, flat[piece.step], piece.factor)
    return result


def checksum(array: Array) -> int:
    """Returns a checksum of the shape and the numbers, in whatever type they are."""
    if array.dtype.kind not in "biuf":
        return -1
    numbers = np.asarray(array, "<f8", order="C") + 0.0  # which makes 0.0 of -0.0
    return zlib.crc32(numbers.tobytes(), zlib.crc32(repr(array.shape).encode()))
