"""The steps of lowering for source, which computes in floats and has nothing but arithmetic for some primitives."""

import math
from collections.abc import Callable

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit, functions
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.lowering.target import Contraction, Factor, Target


class SourceTarget(Target):
    def __init__(self, framework: str) -> None:
        self._framework = framework

    def sum_products(
        self, x: Factor, weights: Factor, contract: Contraction, bound: int, convolution: Node | None
    ) -> Tensor:
        raise UnsupportedError(f"{self._framework} has no exact products of integers")

    def rewrite_for(self, primitive: Primitive) -> Callable[[Primitive], Tensor] | None:
        return _suppress if primitive.op == "NonMaxSuppressionV3" else None


def _suppress(primitive: Primitive) -> Tensor:
    """Returns the chosen boxes, by a loop that takes the best one left and drops those that overlap it."""
    from tflite2tf.lowering.plain.suppression import box_overlaps, length

    boxes, scores, most, iou_threshold, score_threshold = primitive.inputs

    def has_more(left: Tensor, chosen: Tensor) -> Tensor:
        return emit.op("Any", left > score_threshold, [0], out_shape=()) & (length(chosen) < most)

    def take_best(left: Tensor, chosen: Tensor) -> list[Tensor]:
        best = emit.reshape(emit.op("ArgMax", left, 0, output_type=DType.INT32, out_shape=()), [1])
        is_near = box_overlaps(emit.gather(boxes, best), boxes) > iou_threshold
        is_gone = is_near | emit.op("Equal", emit.arange(emit.size(left, 0)), best)
        return [emit.where(is_gone, -math.inf, left), emit.concat([chosen, best], 0)]

    none_chosen = emit.constant([], DType.INT32)
    _, chosen = functions.while_loop(has_more, take_best, [scores, none_chosen], [(None,), (None,)])
    return chosen
