"""Constants that know their type and shape before their data is read."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tflite2tf.ir.dtypes import Array, DType

SMALL = 64  # elements: enough for any shape, axis list or padding table


class Derivation(NamedTuple):
    """How a constant is made of others. `update` follows it from a tuned weight back to the file."""

    function: Callable[..., Array]
    sources: tuple[Constant, ...]

    def load(self) -> Array:
        return self.function(*(source.numpy() for source in self.sources))


class Constant:
    """An immutable tensor. Weights are loaded anew on each request, so that nothing pins them in memory."""

    __slots__ = ("_array", "_load", "derivation", "dtype", "file_table", "shape", "steps")

    def __init__(self, dtype: DType, shape: tuple[int, ...], load: Callable[[], Array], steps: int = 0) -> None:
        self.dtype = dtype
        self.shape = shape
        self.file_table: Any = None  # the tensor of the file that stores exactly this
        self.steps = steps  # how many other constants are loaded, one from the next, to make it
        self.derivation: Derivation | None = None
        self._load = load
        self._array: Array | None = None

    @staticmethod
    def of(data: Any, dtype: DType | None = None) -> Constant:
        array = np.asarray(data, dtype.numpy if dtype else None)
        return Constant(dtype or DType.of(array), array.shape, lambda: array)

    @staticmethod
    def derived(dtype: DType, shape: tuple[int, ...], function: Callable[..., Array], *sources: Constant) -> Constant:
        """`function` gets the data of the sources, each time that this one's is asked for."""
        derivation = Derivation(function, sources)
        made = Constant(dtype, shape, derivation.load, 1 + max(source.steps for source in sources))
        made.derivation = derivation
        return made

    def alias(self) -> Constant:
        """Returns another constant with the same data, which a .tflite goes on storing once."""
        made = Constant(self.dtype, self.shape, self.numpy)
        made.file_table = self.file_table
        return made

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_small(self) -> bool:
        return self.size <= SMALL

    @property
    def stored_bytes(self) -> int:
        text = sum(map(len, self.numpy().flat)) if self.dtype is DType.STRING else 0
        return self.size * self.dtype.numpy.itemsize + text

    def numpy(self) -> Array:
        """The dense data. It may be a read-only view of the mapped file."""
        if self._array is not None:
            return self._array
        array = self._load()
        if self.is_small:
            self._array = array
        return array

    def __repr__(self) -> str:
        return f"Constant({self.dtype}, {self.shape})"
