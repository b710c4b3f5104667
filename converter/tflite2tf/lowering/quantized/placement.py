"""Operators that only place codes, but must know which one is zero, or bring them to one scale."""

from collections.abc import Sequence

import numpy as np

from tflite2tf.ir import Array, DType, Node, Value
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.lowerer import Lowerer
from tflite2tf.lowering.plain.joining import concatenate
from tflite2tf.lowering.plain.layout import space_to_batch
from tflite2tf.lowering.plain.padding import pad
from tflite2tf.lowering.quantized.codes import scale, tabulated, to_codes, zero_point
from tflite2tf.lowering.quantized.fixed_point import round_half_away
from tflite2tf.lowering.registry import PLAIN, lowers_quantized, no_exact_lowering
from tflite2tf.ops.rules import same_quantization


def _require_one_scale(node: Node, *operands: Value) -> None:
    """LiteRT rejects a model whose codes would change their meaning in these operators."""
    scaled = [value for value in (*node.outputs, *operands) if value.quantization and value.quantization.is_per_tensor]
    if not all(same_quantization(scaled[0], value) for value in scaled):
        raise no_exact_lowering("operands and outputs whose scales or zero points differ")


@lowers_quantized("BATCH_TO_SPACE_ND EXPAND_DIMS FILL MIRROR_PAD PACK REDUCE_MAX REDUCE_MIN UNPACK", with_lowerer=True)
def _at_one_scale(lowerer: Lowerer, node: Node, *operands: Tensor) -> Tensor | Sequence[Tensor]:
    _require_one_scale(node, *(value for value in node.operands if value.dtype is node.output.dtype))
    return lowerer.apply(PLAIN[node.op], node, *operands)


def _zero_code(node: Node, dtype: DType) -> Tensor:
    """What LiteRT pads with: the output's zero point, except in types wider than 16 bits."""
    code = zero_point(node.output) if node.output.is_quantized and dtype.bits <= 16 else 0
    if not dtype.limits[0] <= code <= dtype.limits[1]:
        raise no_exact_lowering(f"the zero point {code}, which is not in {dtype}")
    return emit.constant(code, dtype)


@lowers_quantized("PAD PADV2")
def _pad(node: Node, x: Tensor, paddings: Tensor, fill: Tensor | None) -> Tensor:
    _require_one_scale(node, *node.operands[2:])
    return pad(node, x, paddings, fill or _zero_code(node, x.dtype))


@lowers_quantized("CONCATENATION")
def _concatenate(node: Node, *parts: Tensor) -> Tensor:
    if node.output.dtype is DType.INT8:
        _require_one_scale(node, *node.operands)
    elif node.output.dtype is DType.UINT8:  # LiteRT copies the wider types as they are
        parts = tuple(_at_output_scale(node, part, value) for part, value in zip(parts, node.operands))
    return concatenate(node, *parts)


def _at_output_scale(node: Node, x: Tensor, value: Value) -> Tensor:
    if same_quantization(value, node.output):
        return x
    factor = scale(value) * (np.float32(1) / scale(node.output))
    if not float(factor) * (256 + abs(zero_point(value))) < 2**31:
        raise no_exact_lowering("scales so far apart that LiteRT's integers overflow")

    def convert(codes: Array) -> Array:
        steps = codes.astype(np.float32) * factor + np.float32(-zero_point(value)) * factor
        return to_codes(round_half_away(steps).astype(np.int64), node)  # type: ignore[no-any-return]

    return tabulated(x, convert)


@lowers_quantized("SPACE_TO_BATCH_ND")
def _space_to_batch(node: Node, x: Tensor, block_shape: Tensor, paddings: Tensor) -> Tensor:
    _require_one_scale(node, node.input(0))
    # TensorFlow pads with 0, which a second exclusive or turns into the zero point.
    zero = _zero_code(node, x.dtype)
    moved = space_to_batch(node, emit.op("BitwiseXor", x, zero), block_shape, paddings)
    return emit.op("BitwiseXor", moved, zero)
