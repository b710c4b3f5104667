"""NON_MAX_SUPPRESSION. TensorFlow's own op is quick, so its answer is used wherever it is sure to be LiteRT's.

That leaves equal scores, boxes without area and soft suppression, for which a loop follows LiteRT's queue.
"""

import math
from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit, functions
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain import heap
from tflite2tf.lowering.registry import lowers


class _Settings(NamedTuple):
    most: Tensor
    iou_threshold: Tensor
    score_threshold: Tensor
    sigma: Tensor | None


def suppress(boxes: Tensor, scores: Tensor, most: Size, iou_threshold: Tensor | float, floor: Tensor | float) -> Tensor:
    """TensorFlow's: it keeps scores above `floor` and overlaps up to the threshold, and the lower index wins a tie."""
    return emit.op("NonMaxSuppressionV3", boxes, scores, most, iou_threshold, floor, out_shape=(None,))


def pad_rows(x: Tensor, rows: Size, fill: float | None = None) -> Tensor:
    padded = emit.pad(x, [(0, rows - emit.size(x, 0)), *[(0, 0)] * (x.rank - 1)], fill)
    return emit.shaped(padded, (*emit.static_dims([rows]), *x.dims[1:]))


def length(x: Tensor) -> Tensor:
    return emit.scalar(emit.vector([emit.size(x, 0)]))


def box_overlaps(a: Tensor, b: Tensor) -> Tensor:
    """Intersection over union, of boxes [n, 4] that broadcast and whose corners come in any order."""

    def corners(boxes: Tensor) -> tuple[Tensor, Tensor]:
        one, other = emit.slice_(boxes, [0, 0], [-1, 2]), emit.slice_(boxes, [0, 2], [-1, 2])
        return emit.minimum(one, other), emit.maximum(one, other)

    def area(low: Tensor, high: Tensor) -> Tensor:
        return emit.reduction("Prod", emit.maximum(high - low, 0), [1])

    (a_low, a_high), (b_low, b_high) = corners(a), corners(b)
    a_area, b_area = area(a_low, a_high), area(b_low, b_high)
    shared = area(emit.maximum(a_low, b_low), emit.minimum(a_high, b_high))
    overlaps: Tensor = emit.where((a_area <= 0) | (b_area <= 0), 0, shared / (a_area + b_area - shared))
    return overlaps


def _decayed(score: Tensor, overlaps: Tensor, sigma: Tensor) -> Tensor:
    """Rounded as LiteRT rounds, newest box first, since a score that stays the same is what selects a box."""
    exponents = emit.cast(-0.5 / sigma * overlaps * overlaps, DType.FLOAT64)
    weights = emit.where(sigma > 0, emit.cast(emit.op("Exp", exponents), DType.FLOAT32), 1)
    products = emit.op("Cumprod", emit.concat([weights, emit.reshape(score, [1])], 0), 0, reverse=True)
    return emit.op("GatherV2", products, 0, 0, out_shape=())


def _queue_of(scores: Tensor, floor: Tensor) -> list[Tensor]:
    """The heap of the boxes above the floor, and its length."""
    candidates = emit.cast(emit.flatten(emit.op("Where", scores > floor)), DType.INT32)
    count = length(candidates)
    return functions.while_loop(
        lambda _, size: size < count,
        lambda queue, size: [heap.push(queue, scores, size, emit.gather(candidates, size)), size + 1],
        [candidates, emit.constant(0)],
    )


def _follow_queue(boxes: Tensor, scores: Tensor, settings: _Settings) -> list[Tensor]:
    """The chosen boxes and their scores. Each goes back into the queue, and leaves it by overlapping itself."""
    queue, size = _queue_of(scores, settings.score_threshold)
    wanted = emit.minimum(size, settings.most)

    def turn(queue: Tensor, size: Tensor, chosen: Tensor, kept: Tensor, scores: Tensor, seen: Tensor) -> list[Tensor]:
        first, size = emit.constant(0), size - 1
        box = emit.gather(queue, first)
        queue = heap.replace(queue, scores, first, size, emit.gather(queue, size))
        rivals = emit.slice_(chosen, [emit.gather(seen, box)], [-1])
        overlaps = box_overlaps(emit.gather(boxes, emit.reshape(box, [1])), emit.gather(boxes, rivals))
        survives = ~emit.reduction("Any", overlaps >= settings.iou_threshold, [0])
        before = emit.gather(scores, box)
        after = before if settings.sigma is None else _decayed(before, overlaps, settings.sigma)
        scores, seen = heap.with_item(scores, box, after), heap.with_item(seen, box, length(chosen))
        added = [emit.cast(survives & emit.op("Equal", before, after), DType.INT32)]
        chosen = emit.concat([chosen, emit.slice_(emit.reshape(box, [1]), [0], added)], 0)
        kept = emit.concat([kept, emit.slice_(emit.reshape(after, [1]), [0], added)], 0)
        requeued = functions.cond(
            survives & (after > settings.score_threshold),
            lambda: [heap.push(queue, scores, size, box), size + 1],
            lambda: [queue, size],
        )
        return [*requeued, chosen, kept, scores, seen]

    nothing = emit.constant([], DType.INT32), emit.constant([], DType.FLOAT32)
    return functions.while_loop(
        lambda _, size, chosen, *rest: (size > 0) & (length(chosen) < wanted),
        turn,
        [queue, size, *nothing, scores, emit.fill(emit.sizes(scores), 0, DType.INT32)],
        [(None,), (), *[(None,)] * 4],
    )[2:4]


def _is_beyond_doubt(boxes: Tensor, scores: Tensor, chosen: Tensor, settings: _Settings) -> Tensor:
    """Whether no chosen box shares its score, and each would push itself out of LiteRT's queue."""
    groups = emit.shaped(emit.ops("Unique", scores)[1], scores.shape)
    members = emit.op("UnsortedSegmentSum", emit.fill(emit.sizes(scores), 1, DType.INT32), groups, length(scores))
    is_alone = emit.gather(members, emit.gather(groups, chosen)) < 2
    picked = emit.gather(boxes, chosen)
    is_plain = is_alone & (box_overlaps(picked, picked) >= settings.iou_threshold)
    verdict = emit.op("All", is_plain, [0], out_shape=()) & (settings.iou_threshold > 0)
    return verdict if settings.sigma is None else verdict & (settings.sigma <= 0)


@lowers("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5")
def _non_max_suppression(node: Node, boxes: Tensor, scores: Tensor, most: Tensor, *limits: Tensor) -> list[Tensor]:
    if most.dtype is not DType.INT32 or any(x.dtype is not DType.FLOAT32 for x in (boxes, scores, *limits)):
        raise ShapeError("max_output_size must be int32, and its other operands float32")
    boxes, scores = emit.shaped(boxes, (None, 4)), emit.shaped(scores, (None,))
    iou_threshold, score_threshold, *sigma = map(emit.scalar, limits)
    settings = _Settings(emit.scalar(most), iou_threshold, score_threshold, sigma[0] if sigma else None)
    # LiteRT suppresses at the threshold, and TensorFlow only above it.
    just_below = emit.clip(emit.op("NextAfter", iou_threshold, -math.inf), 0, 1)
    quick = suppress(boxes, scores, settings.most, just_below, score_threshold)
    chosen, kept = functions.cond(
        _is_beyond_doubt(boxes, scores, quick, settings),
        lambda: [quick, emit.gather(scores, quick)],
        lambda: _follow_queue(boxes, emit.op("StopGradient", scores), settings),
    )
    rows = emit.element(most, 0)
    return [pad_rows(chosen, rows), *[pad_rows(kept, rows)] * len(sigma), length(chosen)]
