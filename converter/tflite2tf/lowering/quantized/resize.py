"""Bilinear resizing of codes: LiteRT computes uint8 in float32, and the signed types with ten fraction bits."""

from typing import Any

from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.resize import require_one_alignment
from tflite2tf.lowering.quantized.codes import CODES
from tflite2tf.lowering.registry import lowers_quantized, no_exact_lowering

_ONE = 2**10


@lowers_quantized("RESIZE_BILINEAR", CODES)
def _resize_bilinear(node: Node, x: Tensor, size: Tensor) -> Tensor:
    require_one_alignment(node)
    axes = [_Axis(node, axis, emit.size(x, axis), target) for axis, target in enumerate(emit.elements(size, 2), 1)]
    if all(axis.has_short_weights(x.dtype) for axis in axes):
        real = emit.op("ResizeBilinear", x, size, out_shape=node.output.shape, **node.options._asdict())
        return emit.cast(real + (0.5 if x.dtype is DType.UINT8 else emit.op("Sign", real) * 0.5), x.dtype)
    return _in_float(x, *axes) if x.dtype is DType.UINT8 else _in_fixed_point(x, axes)


class _Axis:
    """Output pixels step through the input by `rise / run`."""

    def __init__(self, node: Node, index: int, source: Size, target: Size) -> None:
        trim = emit.where(target > 1, 1, 0) if node.options.align_corners else 0
        self.index, self.source, self.target, self.is_centered = index, source, target, node.options.half_pixel_centers
        self.rise, self.run = source - trim, emit.maximum(target - trim, 1)

    def has_short_weights(self, dtype: DType) -> bool:
        """Whether they have so few bits that nothing is rounded, in LiteRT or in TensorFlow's own float32 kernel."""
        if not isinstance(self.rise, int) or not isinstance(self.run, int):
            return False
        bits = (22 - dtype.bits) // 2 - self.is_centered
        return self.rise * 2**bits % self.run == 0 and self.rise < 2**16

    def _along(self, weights: Tensor) -> Tensor:
        return emit.reshape(weights, [-1] + [1] * (3 - self.index))

    def float_neighbors(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each output pixel's input pixels before and after it, and the weight of the second."""
        # In float64, because Grappler turns a division into a product with the reciprocal.
        rise, run = (emit.cast(emit.vector([size]), DType.FLOAT64) for size in (self.rise, self.run))
        step, pixels = emit.cast(rise / run, DType.FLOAT32), emit.cast(emit.arange(self.target), DType.FLOAT32)
        place = (pixels + 0.5) * step - 0.5 if self.is_centered else pixels * step
        before = emit.maximum(emit.op("Floor", place), 0)
        after = emit.minimum(emit.cast(emit.op("Ceil", place), DType.INT32), self.source - 1)
        return emit.cast(before, DType.INT32), after, self._along(place - before)

    def _fixed_place(self, pixel: Any) -> Any:
        step = (self.rise * _ONE + self.run // 2) // self.run
        return pixel * step + (step // 2 - _ONE // 2 if self.is_centered else 0)

    def fixed_neighbors(self) -> tuple[Tensor, Tensor, Tensor]:
        last = self._fixed_place(self.target - 1)
        if isinstance(last, int) and isinstance(self.source, int) and last >= self.source * _ONE:
            raise no_exact_lowering(f"{self.source} pixels to {self.target}, where LiteRT reads past the last")
        place = self._fixed_place(emit.arange(self.target))
        before = emit.maximum(place >> 10, 0)
        return before, emit.minimum((place + (_ONE - 1)) >> 10, self.source - 1), self._along(place - before * _ONE)


def _in_float(x: Tensor, height: _Axis, width: _Axis) -> Tensor:
    (above, below, down), (left, right, across) = height.float_neighbors(), width.float_neighbors()
    real = emit.cast(x, DType.FLOAT32)
    top, bottom = emit.gather(real, above, 1) * (1 - down), emit.gather(real, below, 1) * down
    # Each rounding counts. Grappler regroups additions, so the negated terms are subtracted; and it moves a constant
    # into the sum before it, unless another op stands between them.
    total = emit.gather(top, left, 2) * (1 - across) - emit.gather(bottom, left, 2) * (across - 1)
    for rows in (top, bottom):
        total = total - emit.gather(rows, right, 2) * -across
    return emit.cast(emit.op("Relu", total) + 0.5, x.dtype)


def _in_fixed_point(x: Tensor, axes: list[_Axis]) -> Tensor:
    total = emit.cast(x, DType.INT32 if x.dtype.bits == 8 else DType.INT64)
    for axis in axes:
        before, after, weight = axis.fixed_neighbors()
        weight = emit.cast(weight, total.dtype)
        total = (
            emit.gather(total, before, axis.index) * (_ONE - weight) + emit.gather(total, after, axis.index) * weight
        )
    return emit.cast((total + (total >> total.dtype.bits - 1) + 2**19) >> 20, x.dtype)
