"""Primitives that move blocks of pixels into the channels or the batch, and back."""

from tflite2tf.errors import UnsupportedError
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.lowering.compounds.registry import rewrites


@rewrites("DepthToSpace SpaceToDepth")
def move_depth_blocks(primitive: Primitive, x: Tensor, *, block_size: int) -> Tensor:
    (batch, height, width, depth), side = emit.sizes(x), block_size
    if primitive.op == "DepthToSpace":
        split, result = [height, width, side, side], [height * side, width * side, depth // side**2]
    else:
        split, result = [height // side, side, width // side, side], [height // side, width // side, depth * side**2]
    return emit.reshape(emit.transpose(emit.reshape(x, [batch, *split, -1]), (0, 1, 3, 2, 4, 5)), [batch, *result])


def _blocks_and_margins(blocks: Tensor, margins: Tensor) -> tuple[list[Size], list[tuple[Size, Size]]]:
    count = blocks.dims[0]
    if not isinstance(count, int):
        raise UnsupportedError("the length of block_shape is not static")
    flat = emit.elements(margins, 2 * count)
    return emit.elements(blocks, count), list(zip(flat[::2], flat[1::2]))


@rewrites("SpaceToBatchND")
def _space_to_batch(primitive: Primitive, x: Tensor, block_shape: Tensor, paddings: Tensor) -> Tensor:
    blocks, margins = _blocks_and_margins(block_shape, paddings)
    count = len(blocks)
    x = emit.pad(x, [(0, 0), *margins, *[(0, 0)] * (x.rank - 1 - count)])
    batch, *sizes = emit.sizes(x)
    coarse, rest = [size // block for size, block in zip(sizes, blocks)], sizes[count:]
    split = emit.reshape(x, [batch, *(size for pair in zip(coarse, blocks) for size in pair), *rest])
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *range(2 * count + 1, split.rank)]
    return emit.reshape(emit.transpose(split, order), [emit.product([batch, *blocks]), *coarse, *rest])


@rewrites("BatchToSpaceND")
def _batch_to_space(primitive: Primitive, x: Tensor, block_shape: Tensor, crops: Tensor) -> Tensor:
    blocks, margins = _blocks_and_margins(block_shape, crops)
    count, (items, *sizes) = len(blocks), emit.sizes(x)
    batch, rest = items // emit.product(blocks), sizes[count:]
    split = emit.reshape(x, [*blocks, batch, *sizes])
    order = [count, *(axis for i in range(count) for axis in (count + 1 + i, i)), *range(2 * count + 1, split.rank)]
    fine = [size * block for size, block in zip(sizes, blocks)]
    merged = emit.reshape(emit.transpose(split, order), [batch, *fine, *rest])
    lengths = [size - before - after for size, (before, after) in zip(fine, margins)]
    return emit.slice_(
        merged, [0, *(before for before, _ in margins), *[0] * len(rest)], [-1, *lengths, *[-1] * len(rest)]
    )
