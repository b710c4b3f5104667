"""The predictions of Ultralytics' YOLO models as boxes, with their keypoints or the weights of their masks."""

import numpy as np

from tflite2tf.cards import YoloDecoding
from tflite2tf.ir import Array
from tflite2tf.showing.findings import Found
from tflite2tf.showing.suppression import corners, without_overlaps

_MOST_OVERLAP = 0.7  # this and the next are the defaults of Ultralytics' `predict`
_MOST_DETECTIONS = 300
_LARGEST_SHARE = 8  # of the input's size, by which a place may lie outside it


def decode_yolo(predictions: Array, decoding: YoloDecoding, classes: int, size: tuple[int, int], least: float) -> Found:
    """Decodes one row. `size` is the input's width and height.

    A final prediction is a row of left, top, right, bottom, score and class. Any other is a column of centre, size
    and a score for each class. Keypoints or a mask's weights follow either.
    """
    if decoding.is_final:
        boxes, scores, numbers, rest = np.split(predictions, [4, 5, 6], axis=1)
    else:
        boxes, scores, rest = np.split(predictions.T, [4, 4 + classes], axis=1)
    best = scores.max(axis=1)
    places = np.flatnonzero((best >= least) & np.isfinite(boxes).all(axis=1) & boxes.any(axis=1))  # zeros fill it up
    points = boxes[places].reshape(-1, 2, 2) / _unit(boxes, size)
    if decoding.is_final:
        found = Found(np.rint(np.nan_to_num(numbers[places, 0])), best[places], points.reshape(-1, 4))
    else:
        found = Found(scores[places].argmax(axis=1), best[places], corners(points[:, 0], points[:, 1]))
    if decoding.keypoint_shape:
        every = rest.reshape(-1, *decoding.keypoint_shape)
        keypoints = every[places].astype(float)
        keypoints[..., :2] /= _unit(every[..., :2], size)
        found = found._replace(keypoints=keypoints)
    elif rest.size:
        found = found._replace(mask_weights=rest[places])
    return found if decoding.is_final else without_overlaps(found, _MOST_OVERLAP, True, _MOST_DETECTIONS)


def _unit(places: Array, size: tuple[int, int]) -> Array:
    """Returns what these count for the whole input. Releases differ in that, and predictions lie all over it."""
    return np.array(size if (np.abs(places) > _LARGEST_SHARE).any() else (1, 1))
