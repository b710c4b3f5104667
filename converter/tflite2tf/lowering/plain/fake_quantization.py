"""Fake quantization, in the forms from which TFLiteConverter recovers scales and zero points."""

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Array, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.registry import FLOAT32, lowers


def real_bounds(node: Node) -> Array:
    """A row of the least values, and one of the greatest."""
    quantization, narrow_range = node.options
    least, most = quantization.dtype.limits
    scale, zero_point = quantization.scale.astype(np.float64).ravel(), quantization.zero_point.ravel()
    bounds = np.array([scale * (code - zero_point) for code in (least + narrow_range, most)])
    if not (np.abs(bounds) <= np.finfo(np.float32).max).all():
        raise UnsupportedError("its quantized range is beyond float32; try --quantization float")
    return bounds.astype(np.float32)


@lowers("FakeQuantize", FLOAT32)
def _fake_quantize(node: Node, x: Tensor) -> Tensor:
    (quantization, narrow_range), (low, high) = node.options, real_bounds(node)
    attrs = {"num_bits": quantization.dtype.bits, "narrow_range": narrow_range}
    # Weights are laid out as their convolution or product will want them, which then undoes the way back.
    is_weight = x.constant is not None and x.rank > 1 and x.dims[0] != 1 and quantization.axis == 0
    channels = quantization.axis if is_weight or not quantization.is_per_tensor else None
    order = [] if channels is None else [axis for axis in range(x.rank) if axis != channels] + [channels]
    x = emit.transpose(x, order)
    if quantization.is_per_tensor:
        rounded = emit.op("FakeQuantWithMinMaxVars", x, low[0], high[0], **attrs)
    else:
        rounded = emit.op("FakeQuantWithMinMaxVarsPerChannel", x, low, high, **attrs)
    return emit.transpose(rounded, np.argsort(order).tolist())
