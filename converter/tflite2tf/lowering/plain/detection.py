"""TFLite_Detection_PostProcess: decodes boxes against their anchors, and suppresses those that overlap."""

import math

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node, Shape
from tflite2tf.lowering.builder import emit, functions
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain import heap
from tflite2tf.lowering.plain.real_values import real_values
from tflite2tf.lowering.plain.suppression import length, pad_rows, suppress
from tflite2tf.lowering.registry import lowers
from tflite2tf.ops.detection import DetectionOptions


def _decode(options: DetectionOptions, encodings: Tensor, anchors: Tensor) -> Tensor:
    """From (y, x, h, w) relative to each anchor, to corners. LiteRT works in double until the last step."""

    def halves(x: Tensor) -> list[Tensor]:
        return [emit.cast(emit.slice_(x, [0, start], [-1, 2]), DType.FLOAT64) for start in (0, 2)]

    (shift, growth), (position, extent) = halves(encodings), halves(anchors)
    scales = np.array([[options.y_scale, options.x_scale], [options.h_scale, options.w_scale]], np.float32)
    center = emit.cast(shift / scales[0] * extent + position, DType.FLOAT32)
    reach = emit.cast(0.5 * emit.op("Exp", growth / scales[1]) * extent, DType.FLOAT32)
    return emit.concat([center - reach, center + reach], 1)


def _survivors(options: DetectionOptions, boxes: Tensor, scores: Tensor, most: int) -> Tensor:
    # TensorFlow would drop a score that equals the threshold.
    eligible = emit.where(scores >= options.nms_score_threshold, scores, -math.inf)
    return suppress(boxes, eligible, most, options.nms_iou_threshold, -math.inf)


def _across_classes(options: DetectionOptions, boxes: Tensor, scores: Tensor) -> list[Tensor]:
    """Each box competes with its best score, and then gets a row for each of its best classes."""
    chosen = _survivors(options, boxes, emit.reduction("Max", scores, [1]), options.max_detections)
    scores, rows = emit.gather(scores, chosen), options.max_classes_per_detection
    count = min(rows, options.num_classes)
    if count == 1:
        classes = emit.op("ArgMax", scores, 1, output_type=DType.INT32, out_shape=(None,))
        classes = emit.expand_dims(classes, 1)
    else:
        fixed = emit.op("StopGradient", scores)
        (classes,), _ = functions.scan(
            lambda row, _: ([heap.best_first(row[0], count)], []), [fixed], [], [(DType.INT32, (count,))]
        )
    best = emit.op("GatherV2", scores, classes, 1, batch_dims=1, out_shape=(None, count))
    corners = emit.op("Tile", emit.expand_dims(emit.gather(boxes, chosen), 1), [1, count, 1])
    corners = emit.reshape(emit.pad(corners, [(0, 0), (0, rows - count), (0, 0)]), [-1, 4])
    return [corners, *(emit.flatten(emit.pad(x, [(0, 0), (0, rows - count)])) for x in (classes, best)), length(chosen)]


def _class_by_class(options: DetectionOptions, boxes: Tensor, scores: Tensor) -> list[Tensor]:
    """Each class is suppressed alone, and the best survivors of all are kept; among equals, the lower class."""
    most = min(options.detections_per_class, options.max_detections)

    def one_class(column: list[Tensor], total: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        chosen = _survivors(options, boxes, column[0], most)
        kept = pad_rows(emit.gather(column[0], chosen), most, -math.inf)
        return [pad_rows(chosen, most), kept], [total[0] + length(chosen)]

    outputs: list[tuple[DType, Shape]] = [(DType.INT32, (most,)), (DType.FLOAT32, (most,))]
    (chosen, kept), (total,) = functions.scan(one_class, [emit.transpose(scores, (1, 0))], [emit.constant(0)], outputs)
    count = emit.minimum(total, options.max_detections)
    best, places = (emit.shaped(x, (None,)) for x in emit.ops("TopKV2", emit.flatten(kept), count))
    return [emit.gather(boxes, emit.gather(emit.flatten(chosen), places)), places // most, best, count]


@lowers("CUSTOM:TFLite_Detection_PostProcess", moves_codes=True)
def _post_process(node: Node, *operands: Tensor) -> list[Tensor]:
    options = node.options
    if not 0 < options.nms_iou_threshold <= 1:
        raise UnsupportedError(f"nms_iou_threshold {options.nms_iou_threshold}, which LiteRT rejects")
    if node.input(0).dtype is not node.input(2).dtype:
        raise UnsupportedError("its boxes and anchors have different types, which LiteRT misreads")
    encodings, scores, anchors = (
        emit.shaped(real_values(x, value), (None,) * rank) for x, value, rank in zip(operands, node.operands, (3, 3, 2))
    )
    background = emit.size(scores, 2) - options.num_classes
    scores = emit.slice_(scores, [0, 0, background], [-1, -1, options.num_classes])
    rows = options.max_detections * options.max_classes_per_detection
    select = _class_by_class if options.use_regular_nms else _across_classes

    def detect(encodings: Tensor, scores: Tensor) -> list[Tensor]:
        *tables, count = select(options, _decode(options, encodings, anchors), scores)
        return [emit.cast(x, DType.FLOAT32) for x in (*(pad_rows(table, rows) for table in tables), count)]

    if encodings.dims[0] == 1:
        results = detect(*(emit.reshape(x, emit.sizes(x)[1:]) for x in (encodings, scores)))
        return [emit.expand_dims(x, 0) for x in results]
    outputs: list[tuple[DType, Shape]] = [(DType.FLOAT32, shape) for shape in ((rows, 4), (rows,), (rows,), ())]
    return functions.scan(lambda image, _: (detect(*image), []), [encodings, scores], [], outputs)[0]
