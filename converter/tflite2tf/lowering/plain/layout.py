"""Operators that rearrange or repeat one tensor's elements."""

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.op_specs import BYTE_TYPES
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.arithmetic import tiled_to
from tflite2tf.lowering.plain.conversion import moved
from tflite2tf.lowering.registry import lowers


def non_negative_axes(axes: Tensor, x: Tensor) -> Tensor:
    """Axes as an int32 vector, for the ops of TensorFlow that do not count from the end."""
    listed = axes.known()
    if listed is not None and (x.shape is not None or (listed >= 0).all()):
        return emit.constant(np.where(listed < 0, listed + len(x.shape or ()), listed).ravel(), DType.INT32)
    rank = emit.op("Rank", x, out_shape=()) if x.shape is None else x.rank
    return emit.cast(emit.flatten(axes), DType.INT32) % rank


@lowers("RESHAPE", moves_codes=True)
def _reshape(node: Node, x: Tensor, shape: Tensor) -> Tensor:
    result = node.output.shape
    # TensorFlow cannot always work out the -1 of an empty tensor.
    return emit.op("Reshape", x, emit.vector(result) if dims.is_static(result) and 0 in result else shape)


@lowers("SQUEEZE", moves_codes=True)
def _squeeze(node: Node, x: Tensor) -> Tensor:
    return emit.op("Squeeze", x, squeeze_dims=node.options.squeeze_dims)


@lowers("EXPAND_DIMS")
def _expand_dims(node: Node, x: Tensor, axis: Tensor) -> Tensor:
    return emit.op("ExpandDims", x, emit.scalar(axis))


@lowers("TRANSPOSE", moves_codes=True)
def _transpose(node: Node, x: Tensor, perm: Tensor) -> Tensor:
    if x.shape == () or perm.shape == (0,):
        raise UnsupportedError("a scalar, whose transpose LiteRT leaves unwritten")
    return emit.op("Transpose", x, non_negative_axes(perm, x))


@lowers("REVERSE_V2", moves_codes=True)
def _reverse(node: Node, x: Tensor, axes: Tensor) -> Tensor:
    return emit.op("ReverseV2", x, emit.flatten(axes))


@lowers("REVERSE_SEQUENCE", moves_codes=True)
def _reverse_sequence(node: Node, x: Tensor, lengths: Tensor) -> Tensor:
    """To LiteRT, a negative length is 0."""
    lengths, (sequence, batch) = emit.maximum(lengths, 0), node.options
    if x.shape is None or x.rank <= 5:  # as much as TensorFlow's op takes
        return emit.op("ReverseSequence", x, lengths, seq_dim=sequence, batch_dim=batch)
    order = [batch, sequence, *(axis for axis in range(x.rank) if axis not in (batch, sequence))]
    sizes = [emit.size(x, axis) for axis in order]
    rows = emit.reshape(emit.transpose(x, order), [*sizes[:2], emit.product(sizes[2:])])
    rows = emit.op("ReverseSequence", rows, lengths, seq_dim=1, batch_dim=0)
    return emit.transpose(emit.reshape(rows, sizes), np.argsort(order).tolist())


@lowers("TILE", moves_codes=True)
def _tile(node: Node, x: Tensor, multiples: Tensor) -> Tensor:
    return moved("Tile", x, emit.flatten(multiples))


@lowers("BROADCAST_TO", moves_codes=True)
def _broadcast_to(node: Node, x: Tensor, shape: Tensor) -> Tensor:
    if node.output.dtype in BYTE_TYPES:
        raise UnsupportedError(f"{node.output.dtype}, which LiteRT does not copy")
    if (rank := node.output.rank or 0) > 5:  # more than TensorFlow's op takes
        return tiled_to(x, emit.elements(shape, rank))
    return emit.op("BroadcastTo", x, shape)


@lowers("SPACE_TO_DEPTH DEPTH_TO_SPACE", moves_codes=True)
def _depth_blocks(node: Node, x: Tensor) -> Tensor:
    name, block = "SpaceToDepth" if node.op == "SPACE_TO_DEPTH" else "DepthToSpace", node.options.block_size
    return x if block == 1 else emit.op(name, x, block_size=block)


@lowers("SPACE_TO_BATCH_ND")
def space_to_batch(node: Node, x: Tensor, block_shape: Tensor, paddings: Tensor) -> Tensor:
    return moved("SpaceToBatchND", x, block_shape, paddings, out_shape=node.output.shape)


@lowers("BATCH_TO_SPACE_ND")
def _batch_to_space(node: Node, x: Tensor, block_shape: Tensor, crops: Tensor) -> Tensor:
    return moved("BatchToSpaceND", x, block_shape, crops)
