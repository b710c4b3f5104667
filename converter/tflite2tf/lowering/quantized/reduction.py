"""Sums, means and products along axes."""

from typing import Any

import numpy as np

from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.functions import while_loop
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.reduction import reduce, reduced_count
from tflite2tf.lowering.quantized.codes import CODES, centered, scale, to_codes, zero_point
from tflite2tf.lowering.quantized.fixed_point import Multiplier, bit_length, rescale, rescale_wide, wrap
from tflite2tf.lowering.registry import lowers_quantized, no_exact_lowering
from tflite2tf.ops.reduction import reduced_axes


@lowers_quantized("SUM MEAN", CODES)
def _sum(node: Node, x: Tensor, axes: Tensor) -> Tensor:
    size = reduced_count(node, x, axes)
    count: Any = emit.cast(size, DType.INT64) if isinstance(size, Tensor) else np.array(size, np.int64)
    total = emit.cast(reduce("Sum", node, emit.cast(x, DType.INT32), axes), DType.INT64)
    fraction, shift = Multiplier.of(float(scale(node.input(0))) / float(scale(node.output)))
    if node.op == "MEAN":
        divisor = emit.maximum(count, 1)
        bits = emit.minimum(bit_length(divisor) - 1, 31 + shift)
        fraction, shift = (fraction << bits) // divisor, shift - bits
    steps = wrap(total - count * zero_point(node.input(0)), DType.INT32)
    codes = to_codes(rescale(steps, Multiplier(fraction, shift)), node)
    # With nothing to add, LiteRT writes the code 0 and not the zero point.
    return codes if isinstance(size, int) and size else emit.where(count > 0, codes, 0)  # type: ignore[no-any-return]


@lowers_quantized("REDUCE_PROD", {DType.INT8, DType.INT16})
def _product(node: Node, x: Tensor, axes: Tensor) -> Tensor:
    """LiteRT rescales after each factor, by an equal share of the whole, so the factors are taken in its order."""
    reduced, count = reduced_axes(node.input(0), node.input(1)), reduced_count(node, x, axes)
    if reduced is None or not isinstance(count, int) or not count:
        raise no_exact_lowering("a product whose number of factors is zero or not static")
    multiplier = Multiplier.of(float(scale(node.input(0))) / float(scale(node.output)) ** (1 / count))
    if multiplier.shift >= 15:
        raise no_exact_lowering("scales at which LiteRT's product is undefined")
    kept = [axis for axis in range(x.rank) if axis not in reduced]
    sizes = [emit.size(x, axis) for axis in kept]
    factors = emit.reshape(emit.transpose(centered(x, node.input(0)), reduced + kept), [count, emit.product(sizes)])

    def step(product: Tensor) -> Tensor:
        return wrap(rescale_wide(product, multiplier), DType.INT32)

    _, product = while_loop(
        lambda index, _: index < count,
        lambda index, product: [index + 1, step(product * emit.gather(factors, index))],
        [emit.constant(1), emit.gather(factors, emit.constant(0))],
    )
    if node.options.keep_dims:
        sizes = [1 if axis in reduced else emit.size(x, axis) for axis in range(x.rank)]
    return emit.reshape(to_codes(step(product), node), sizes)
