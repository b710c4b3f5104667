"""Joining tensors along an axis, and taking them apart."""

from tflite2tf.ir import Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.activation import require_no_activation
from tflite2tf.lowering.registry import lowers


@lowers("CONCATENATION")
def concatenate(node: Node, *parts: Tensor) -> Tensor:
    require_no_activation(node)
    if any(part.shape == () for part in parts):
        return emit.op("Pack", parts)
    return emit.concat(parts, node.options.axis)


@lowers("PACK")
def _pack(node: Node, *parts: Tensor) -> Tensor:
    return emit.op("Pack", parts, axis=node.options.axis)


@lowers("UNPACK")
def _unpack(node: Node, x: Tensor) -> list[Tensor]:
    return emit.ops("Unpack", x, num=len(node.outputs), axis=node.options.axis)


@lowers("SPLIT", moves_codes=True)
def _split(node: Node, axis: Tensor, x: Tensor) -> list[Tensor]:
    return emit.ops("Split", emit.scalar(axis), x, num_split=len(node.outputs))


@lowers("SPLIT_V", moves_codes=True)
def _split_v(node: Node, x: Tensor, lengths: Tensor, axis: Tensor) -> list[Tensor]:
    return emit.ops("SplitV", x, emit.flatten(lengths), emit.scalar(axis), num_split=len(node.outputs))
