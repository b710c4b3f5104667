"""The scales and zero points of a tensor that is quantized in blocks, brought to the shape of its elements."""

from collections.abc import Iterable, Sequence

from tflite2tf.ir import Array, DType, Quantization
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.arithmetic import binary
from tflite2tf.lowering.registry import no_exact_lowering

BLOCK_CODES = (DType.INT2, DType.INT4, DType.UINT4, DType.INT8, DType.UINT8, DType.INT16)


def require_blocks_fit(codes: Tensor, quantization: Quantization) -> tuple[int, ...]:
    """Returns the block's shape. The codes may have been given other sizes than the file has for them."""
    block = quantization.block_shape
    assert block is not None
    for entries in (quantization.scale, quantization.zero_point):
        if codes.rank != len(block) or any(
            isinstance(size, int) and count not in (1, -(-size // step))
            for size, step, count in zip(codes.dims, block, entries.shape)
        ):
            raise no_exact_lowering(f"{quantization}, which do not fit their tensor")
    return block


def per_element(entries: Tensor, codes: Tensor, block: Sequence[int], axes: Iterable[int]) -> Tensor:
    """Repeats each block's entry along `axes`, unless one entry serves the whole axis.

    For codes of [4, 5] in blocks of [2, 3], the entries [[a, b]] become [[a, a, a, b, b]].
    """
    for axis in axes:
        if entries.dims[axis] != 1 and block[axis] > 1:
            entries = emit.gather(entries, emit.arange(emit.size(codes, axis)) // block[axis], axis)
    return entries


def dequantize_blocks(codes: Tensor, quantization: Quantization, ids: Tensor | None = None) -> Tensor:
    """The real numbers, as float32; with `ids`, only those of these rows."""
    block = require_blocks_fit(codes, quantization)

    def spread(stored: Array) -> Tensor:
        entries = emit.constant(stored)
        if ids is not None and len(stored) > 1:
            entries = emit.gather(entries, ids // block[0])
        return per_element(emit.cast(entries, DType.FLOAT32), codes, block, range(0 if ids is None else 1, len(block)))

    real = emit.cast(codes if ids is None else emit.gather(codes, ids), DType.FLOAT32)
    if quantization.zero_point.any():
        real = binary("Sub", real, spread(quantization.zero_point))
    return binary("Mul", real, spread(quantization.scale))
