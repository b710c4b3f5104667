"""From a detector's outputs to its detections, where the file says how."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tflite2tf.cards import Port
from tflite2tf.comparison.scores import calibrated
from tflite2tf.inputs.fitting import Frame
from tflite2tf.ir import Array
from tflite2tf.showing.anchors import decode_anchors
from tflite2tf.showing.findings import Detection, Found, Keypoint, Mask
from tflite2tf.showing.yolo import decode_yolo

DEFAULT_THRESHOLD = 0.5


class _Output(NamedTuple):
    real: Array
    port: Port


def least_detection_score(ports: Mapping[str, Port], asked_for: float | None) -> float:
    said = (port.metadata.threshold for port in ports.values() if port.role == "scores")
    return next(least for least in (asked_for, *said, DEFAULT_THRESHOLD) if least is not None)


def read_detections(
    outputs: Mapping[str, Array], ports: Mapping[str, Port], frame: Frame | None, threshold: float | None
) -> list[Detection] | None:
    """Returns those of each row, the best first; or None unless these real numbers are a known kind of detector's."""
    roles = {port.role: _Output(outputs[name], port) for name, port in ports.items() if port.role}
    least = least_detection_score(ports, threshold)
    with np.errstate(all="ignore"):  # a model in trouble gives any numbers
        if "predictions" in roles:
            detections = _of_yolo(roles, frame, least)
        elif roles.keys() >= {"boxes", "scores"} and roles["boxes"].port.anchors:
            detections = _of_anchors(roles["boxes"], roles["scores"], frame, least)
        elif roles.keys() >= {"boxes", "classes", "scores"} and roles["boxes"].port.metadata.box:
            detections = _of_finished_boxes(roles, frame, least)
        else:
            return None
    return detections and sorted(detections, key=lambda each: (each.row, -each.score))


def _of_yolo(roles: Mapping[str, _Output], frame: Frame | None, least: float) -> list[Detection] | None:
    predictions, port = roles["predictions"]
    if port.yolo is None or predictions.ndim < 2 or not predictions.size:
        return None
    rows = predictions.reshape(-1, *predictions.shape[-2:])
    prototypes: list[Array | None] = [None] * len(rows)
    if "prototypes" in roles:
        images, images_port = roles["prototypes"]
        images = images.reshape(-1, *images.shape[-3:])
        prototypes = list(np.moveaxis(images, 1, -1) if images_port.channels_first else images)
    detections: list[Detection] = []
    for row, (each, its_prototypes) in enumerate(zip(rows, prototypes)):
        found = decode_yolo(each, port.yolo, port.class_count, frame.fed_size if frame else (1, 1), least)
        if frame:  # Ultralytics keeps a box on the photo
            shares = frame.as_shares(np.array([[0, 0], frame.photo_size]))
            found = found._replace(boxes=found.boxes.reshape(-1, 2, 2).clip(*shares).reshape(-1, 4))
        detections += _placed(found, port, frame, row, its_prototypes)
    return detections


def _of_anchors(boxes: _Output, scores: _Output, frame: Frame | None, least: float) -> list[Detection] | None:
    decoding = boxes.port.anchors
    if decoding is None or any(each.real.shape[-2:] != (each.port.shape or ())[-2:] for each in (boxes, scores)):
        return None
    rows = zip(*(each.real.reshape(-1, *each.real.shape[-2:]) for each in (boxes, scores)))
    detections: list[Detection] = []
    for row, (offsets, row_scores) in enumerate(rows):
        detections += _placed(decode_anchors(offsets, row_scores, decoding, least), scores.port, frame, row)
    return detections


def _of_finished_boxes(roles: Mapping[str, _Output], frame: Frame | None, least: float) -> list[Detection] | None:
    """Reads the results of TFLite_Detection_PostProcess, or outputs that the metadata describes like them."""
    boxes, box_port = roles["boxes"]
    classes, class_port = roles["classes"]
    scores, score_port = roles["scores"]
    if not scores.ndim or not scores.size or (boxes.size, classes.size) != (4 * scores.size, scores.size):
        return None
    scores = scores.reshape(-1, scores.shape[-1])
    boxes = _as_corners(boxes.reshape(*scores.shape, 4).astype(float), box_port)
    if frame and box_port.metadata.box_in_pixels:
        boxes /= frame.fed_size * 2
    classes = np.nan_to_num(classes.reshape(scores.shape))
    counts = roles["count"].real.ravel() if "count" in roles else ()
    scores = calibrated(scores, classes, score_port)
    is_kept = scores >= least
    if len(counts) == len(scores):  # what lies past the count, or past a box's last class, is left over in memory
        box_numbers, ranks = np.divmod(np.arange(scores.shape[1]), max(roles["count"].port.rows_per_box, 1))
        is_kept &= box_numbers < np.reshape(counts, (-1, 1))
        is_kept &= ranks < (class_port.class_count or np.inf)
    detections: list[Detection] = []
    for row in range(len(scores)):
        detections += _placed(Found(classes[row], scores[row], boxes[row]).chosen(is_kept[row]), class_port, frame, row)
    return detections


def _as_corners(boxes: Array, port: Port) -> Array:
    said = dict(zip(port.metadata.box, np.moveaxis(boxes, -1, 0)))
    left = said["left"] if "left" in said else said["center x"] - said["width"] / 2
    top = said["top"] if "top" in said else said["center y"] - said["height"] / 2
    right, bottom = (said["right"], said["bottom"]) if "right" in said else (left + said["width"], top + said["height"])
    return np.stack([left, top, right, bottom], axis=-1)


def _placed(
    found: Found, classes: Port, frame: Frame | None, row: int, prototypes: Array | None = None
) -> Iterator[Detection]:
    """Yields the detections with their labels, and in the photo's pixels if there is one."""

    def on_photo(points: Array) -> Array:
        return frame.on_photo(points) if frame else points

    boxes = on_photo(found.boxes.reshape(-1, 2, 2)).reshape(-1, 4).tolist()
    for place, box in enumerate(map(tuple, boxes)):
        number = int(found.numbers[place])
        detection = Detection(classes.label(number), number, float(found.scores[place]), box, row)
        if found.keypoints is not None:
            points = found.keypoints[place]
            points = np.concatenate([on_photo(points[:, :2]), points[:, 2:]], axis=1)
            detection = detection._replace(keypoints=tuple(Keypoint(*point) for point in points.tolist()))
        if frame and prototypes is not None and found.mask_weights is not None:
            detection = detection._replace(mask=Mask(found.mask_weights[place], prototypes, box, frame))
        yield detection
