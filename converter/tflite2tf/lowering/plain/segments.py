"""Reducing segments of a tensor, and the operators that number them."""

import math

from tflite2tf.ir import Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.lowerer import Lowerer
from tflite2tf.lowering.registry import lowers


@lowers("UNIQUE", moves_codes=True)
def _unique(node: Node, x: Tensor) -> list[Tensor]:
    return emit.ops("Unique", x, out_idx=node.outputs[1].dtype)


@lowers("BUCKETIZE")
def _bucketize(node: Node, x: Tensor) -> Tensor:
    return emit.op("Bucketize", x, boundaries=node.options.boundaries)


@lowers("SEGMENT_SUM")
def _segment_sum(node: Node, x: Tensor, ids: Tensor) -> Tensor:
    return emit.op("SegmentSum", x, ids)


@lowers("UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN", with_lowerer=True)
def _unsorted_segments(lowerer: Lowerer, node: Node, x: Tensor, ids: Tensor, count: Tensor) -> Tensor:
    name = node.op.title().replace("_", "")
    if name.endswith(("Max", "Min")) and node.input(0) in lowerer.non_finite:  # LiteRT passes over NaNs
        x = emit.where(emit.op("Equal", x, x), x, -math.inf if name.endswith("Max") else math.inf)
    return emit.op(name, x, ids, emit.scalar(count))
