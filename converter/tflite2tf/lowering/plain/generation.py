"""Operators that report shapes, or make tensors from them."""

import numpy as np

from tflite2tf.ir import Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.registry import WIDE_INTEGERS, lowers


@lowers("SHAPE", WIDE_INTEGERS, moves_codes=True)
def _shape(node: Node, x: Tensor) -> Tensor:
    return emit.op("Shape", x, out_type=node.options.out_type)


@lowers("RANK", moves_codes=True)
def _rank(node: Node, x: Tensor) -> Tensor:
    return emit.op("Rank", x)


@lowers("ZEROS_LIKE")
def _zeros_like(node: Node, x: Tensor) -> Tensor:
    return emit.op("ZerosLike", x)


@lowers("FILL")
def _fill(node: Node, shape: Tensor, value: Tensor) -> Tensor:
    return emit.op("Fill", shape, emit.scalar(value))


def _is_whole(bound: Tensor) -> bool:
    """Whether it is an integer that float32 adds without rounding."""
    data = bound.known()
    return data is not None and bool(((data == data.round()) & (abs(data) < np.float64(2**23))).all())


@lowers("RANGE")
def _range(node: Node, *bounds: Tensor) -> Tensor:
    start, limit, delta = map(emit.scalar, bounds)
    exact = emit.op("Range", start, limit, delta, out_shape=node.output.shape)
    if start.dtype.is_integer or all(_is_whole(bound) for bound in bounds):
        return exact
    # LiteRT adds the step over and over, and so gathers rounding errors.
    is_first = emit.op("Equal", emit.arange(emit.size(exact, 0)), 0)
    return emit.op("Cumsum", emit.where(is_first, start, delta), 0)


@lowers("BROADCAST_ARGS")
def _broadcast_args(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return emit.op("BroadcastArgs", a, b)


@lowers("WHERE", moves_codes=True)
def _where(node: Node, condition: Tensor) -> Tensor:
    return emit.widened("Where", condition)
