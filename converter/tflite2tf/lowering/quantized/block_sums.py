"""A matrix product whose weights have a scale and a zero point for each block.

LiteRT sums the products of codes within each block, scales those sums in float64, and adds them up in order.
"""

from typing import NamedTuple

from tflite2tf.ir import DType, Quantization, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.arithmetic import binary
from tflite2tf.lowering.quantized.accumulation import accumulate, loose_bound
from tflite2tf.lowering.quantized.block_parameters import BLOCK_CODES, per_element, require_blocks_fit
from tflite2tf.lowering.registry import no_exact_lowering
from tflite2tf.lowering.target import Factor, Target


class BlockWeights(NamedTuple):
    """Weights of [..., depth, units], with their depth cut into blocks of `length`."""

    codes: Tensor  # [..., blocks, length, units]
    scales: Tensor  # float64, and broadcasts to [..., blocks, 1, units]
    zero_points: Tensor | None  # the same
    length: int
    peak: int  # the greatest magnitude of a code


def swap_last_axes(x: Tensor) -> Tensor:
    return emit.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


def _cut(x: Tensor, axis: int, length: int, fill: int = 0) -> Tensor:
    """One axis as [blocks, length]. A last block that is short is filled up."""
    sizes = emit.sizes(x)
    count = (sizes[axis] + (length - 1)) // length
    margins: list[tuple[Size, Size]] = [(0, 0)] * x.rank
    margins[axis] = (0, count * length - sizes[axis])
    return emit.reshape(emit.pad(x, margins, fill or None), [*sizes[:axis], count, length, *sizes[axis + 1 :]])


def block_weights(codes: Tensor, quantization: Quantization, *, transposed: bool) -> BlockWeights:
    """`transposed` codes are [..., units, depth]."""
    if quantization.dtype not in BLOCK_CODES:
        raise no_exact_lowering(f"{quantization.dtype} weights in blocks")
    if 0 in codes.dims:
        raise no_exact_lowering("empty weights")
    block, depth_axis = require_blocks_fit(codes, quantization), codes.rank - (1 if transposed else 2)
    depth = codes.dims[depth_axis]
    length = min(block[depth_axis], depth) if isinstance(depth, int) else block[depth_axis]

    def spread(entries: Tensor) -> Tensor:
        others = [axis for axis in range(codes.rank) if axis != depth_axis]
        wide = per_element(emit.cast(emit.cast(entries, DType.FLOAT32), DType.FLOAT64), codes, block, others)
        return emit.expand_dims(swap_last_axes(wide) if transposed else wide, -2)

    return BlockWeights(
        _cut(swap_last_axes(codes) if transposed else codes, codes.rank - 2, length),
        spread(emit.constant(quantization.scale)),
        spread(emit.constant(quantization.zero_point)) if quantization.zero_point.any() else None,
        length,
        max(map(abs, quantization.dtype.limits)),
    )


def row_blocks(rows: Tensor, length: int, fill: int = 0) -> Tensor:
    """From [..., rows, depth] to [..., blocks, rows, length]."""
    last = rows.rank - 1
    return emit.transpose(_cut(rows, last, length, fill), [*range(last - 1), last, last - 1, last + 1])


def _batch_product(x: Tensor, weights: Tensor) -> Tensor:
    return emit.op("BatchMatMulV2", x, weights)


def scaled_block_sums(target: Target, x: Factor, weights: BlockWeights) -> Tensor:
    """Each block's share of the product, as float64 [..., blocks, rows, units]. `x` is from `row_blocks`."""
    bound = loose_bound(x, Factor(weights.codes, peak=weights.peak), weights.length)
    sums = accumulate(target, x, Factor(weights.codes), _batch_product, bound).tensor
    batch = dims.broadcast(x.codes.dims[:-2], weights.codes.dims[:-2]) or ()
    sums = emit.shaped(emit.cast(sums, DType.FLOAT64), (*batch, x.codes.dims[-2], weights.codes.dims[-1]))
    if weights.zero_points is not None:
        totals = emit.reduction("Sum", x.centered(DType.FLOAT64), [-1], keep_dims=True)
        sums = binary("Sub", sums, binary("Mul", totals, weights.zero_points))
    return binary("Mul", sums, weights.scales)


def add_up(shares: Tensor) -> Tensor:
    """Over the blocks, first to last. Sum would leave the order, and so the last bit, to the runtime."""
    axis, last = shares.rank - 3, emit.size(shares, -3) - 1
    running = emit.op("Cumsum", shares, axis)
    return emit.gather(running, emit.constant(last) if isinstance(last, int) else last, axis)


def block_product(target: Target, rows: Factor, weights: BlockWeights) -> Tensor:
    """Codes of [..., rows, depth] times the real weights, as float64 [..., rows, units]."""
    blocks = rows._replace(codes=row_blocks(rows.codes, weights.length, rows.zero_point))
    return add_up(scaled_block_sums(target, blocks, weights))
