"""How a tensor's integer codes stand for real numbers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tflite2tf.ir.dtypes import Array, DType


class Quantization(NamedTuple):
    """`real = scale * (code - zero_point)`, with the codes held in `dtype`.

    One scale covers the tensor; several run along `axis`. With `block_shape`, each scale covers one block
    of that shape. `scale` and `zero_point` then have the tensor's rank, and either may have a single entry along an
    axis for all of its blocks. A zero point may be a fraction. `unreadable` names a scheme that is none of these.
    """

    dtype: DType
    scale: Array
    zero_point: Array
    axis: int = 0
    block_shape: tuple[int, ...] | None = None
    unreadable: str = ""
    # The file gives `block_shape`, and not the older `block_size` of a row's blocks. LiteRT has kernels for each.
    has_nd_blocks: bool = False

    @property
    def is_per_tensor(self) -> bool:
        return self.scale.size == 1 and not self.unreadable and not self.has_nd_blocks

    def spread(self, entries: Array, shape: tuple[int, ...]) -> Array:
        """Takes an entry for each scale, and returns an array that broadcasts to a tensor of this shape."""
        if not self.block_shape:
            return entries.reshape([-1 if axis == self.axis else 1 for axis in range(len(shape))])
        for axis, step in enumerate(self.block_shape):
            if entries.shape[axis] > 1:
                entries = entries.take(np.arange(shape[axis]) // step, axis)
        return entries

    def dequantize(self, codes: Array) -> Array:
        """Returns the real values, as float32."""
        scale = self.spread(self.scale.astype(np.float32), codes.shape)
        zero_point = self.spread(self.zero_point, codes.shape)
        with np.errstate(over="ignore", invalid="ignore"):  # an attention mask's scale can be near 1e36
            return np.asarray((codes.astype(np.float32) - zero_point.astype(np.float32)) * scale)

    def __str__(self) -> str:
        if self.unreadable:
            return self.unreadable
        if self.is_per_tensor:
            return f"scale {float(self.scale.flat[0]):.9g}, zero point {self.zero_point.flat[0]}"
        if self.block_shape:
            return f"{self.scale.size} scales in blocks of {list(self.block_shape)}"
        return f"{self.scale.size} scales along axis {self.axis}"
