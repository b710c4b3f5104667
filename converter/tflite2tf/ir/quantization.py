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

    def dequantize(self, codes: Array) -> Array:
        """The real values, as float32."""
        scale, zero_point = self.scale.astype(np.float32), self.zero_point
        for axis, step in enumerate(self.block_shape or ()):
            blocks = np.arange(codes.shape[axis]) // step
            scale, zero_point = (a.take(blocks, axis) if a.shape[axis] > 1 else a for a in (scale, zero_point))
        if not self.block_shape:
            along_axis = [-1 if axis == self.axis else 1 for axis in range(codes.ndim)]
            scale, zero_point = scale.reshape(along_axis), zero_point.reshape(along_axis)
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
