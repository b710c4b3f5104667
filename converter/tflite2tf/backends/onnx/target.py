"""Exact sums of products, with the kernels that ONNX Runtime has."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.target import FLOAT32_EXACT, Contraction, Target

if TYPE_CHECKING:
    from tflite2tf.lowering.target import Factor


class OnnxTarget(Target):
    def sum_products(
        self, x: Factor, weights: Factor, contract: Contraction, bound: int, convolution: Node | None
    ) -> Tensor:
        """In floats, which are exact while every sum fits. The integer kernels saturate on some processors."""
        if convolution and bound > FLOAT32_EXACT:
            return _digit_by_digit(x, weights, contract, bound)
        dtype = _exact_float(bound)
        return contract(x.centered(dtype), weights.centered(dtype))

    def prepared_for_loop(self, codes: Tensor, bound: int) -> Tensor:
        return emit.cast(codes, _exact_float(bound))


def _exact_float(bound: int) -> DType:
    return DType.FLOAT32 if bound <= FLOAT32_EXACT else DType.FLOAT64


def _digit_by_digit(x: Factor, weights: Factor, contract: Contraction, bound: int) -> Tensor:
    """There is no float64 convolution, so the input is split into digits whose sums float32 holds."""
    weight_total = -(-2 * bound // sum(x.reach))  # at least the sum of the magnitudes of any channel's weights
    base = 1 << (FLOAT32_EXACT // weight_total).bit_length() >> 1
    if base < 2:
        raise UnsupportedError("its sums of products may be too large to be exact; try --quantization qdq")
    kernel, rest = weights.centered(DType.FLOAT32), x.centered(DType.FLOAT32)
    place, terms = 1, []
    while max(x.reach) > place * base:
        upper = emit.op("Floor", rest * (1 / base))
        terms.append(emit.cast(contract(rest - upper * base, kernel), DType.FLOAT64) * place)
        rest, place = upper, place * base
    return sum(terms, emit.cast(contract(rest, kernel), DType.FLOAT64) * place)
