"""The steps of lowering that each back end supplies, because runtimes differ in what they have and do quickly."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.lowering.plain import windows
from tflite2tf.ops.windows import Window

Contraction: TypeAlias = Callable[[Tensor, Tensor], Tensor]  # a matrix product or a convolution, without a bias

# The greatest integers up to which floats hold every one.
FLOAT32_EXACT = 2**24
FLOAT64_EXACT = 2**53


class Factor(NamedTuple):
    """The integers `codes - zero_point`. Codes that are held as floats need a `peak`, their greatest magnitude."""

    codes: Tensor
    zero_point: int = 0
    peak: int | None = None

    @property
    def reach(self) -> tuple[int, int]:
        """How far the integers go below zero, and above."""
        low, high = self.codes.dtype.limits if self.peak is None else (-self.peak, self.peak)
        return max(self.zero_point - low, 0), max(high - self.zero_point, 0)

    def centered(self, dtype: DType) -> Tensor:
        wide = emit.cast(self.codes, dtype)
        return wide - self.zero_point if self.zero_point else wide


class Target(ABC):
    # Whether an integer 1x1 convolution is to be a matrix product, and a pooling of the whole image a mean.
    avoids_trivial_windows = False

    def convolve(self, x: Tensor, kernel: Tensor, axes: list[Window]) -> Tensor:
        """The kernel is [height, width, channels of a group, outputs]."""
        return windows.conv_2d(x, kernel, axes)

    def convolve_depthwise(self, x: Tensor, kernel: Tensor, axes: list[Window]) -> Tensor:
        """The kernel is [height, width, channels, multiplier]."""
        return windows.depthwise_conv_2d(x, kernel, axes)

    def convolve_3d(self, x: Tensor, kernel: Tensor, axes: list[Window]) -> Tensor:
        return windows.conv_3d(x, kernel, axes)

    @abstractmethod
    def sum_products(
        self, x: Factor, weights: Factor, contract: Contraction, bound: int, convolution: Node | None
    ) -> Tensor:
        """`contract` of two integer factors, exactly, in any type that holds partial sums of up to `bound`.

        `convolution` is the operator, unless `contract` is a matrix product.
        """

    def strips(self, units: int, depth: int, multiple: int) -> list[range]:
        """The runs of units in which a product in blocks is computed. Each starts at a multiple of `multiple`."""
        return [range(units)]

    def prepared_for_loop(self, codes: Tensor, bound: int) -> Tensor:
        """Weights in the type that `sum_products` will want, so that a loop need not convert them on every turn."""
        return codes

    def rewrite_for(self, primitive: Primitive) -> Callable[[Primitive], Tensor] | None:
        """A function that computes a primitive's one output in another way, if the runtime needs that."""
        return None

    def check(self, primitive: Primitive) -> None:  # noqa: B027
        """Raises UnsupportedError for a primitive that the runtime would fail on."""
