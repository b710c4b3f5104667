"""Offsets from anchors as boxes, the way that MediaPipe's ObjectDetector reads them."""

import numpy as np

from tflite2tf.analyses.detector_metadata import unpacked_anchors
from tflite2tf.cards import AnchorDecoding
from tflite2tf.ir import Array
from tflite2tf.showing.findings import Found
from tflite2tf.showing.suppression import corners, without_overlaps

_MOST_OVERLAP = 0.3  # MediaPipe's default


def decode_anchors(offsets: Array, scores: Array, decoding: AnchorDecoding, least: float) -> Found:
    """Decodes one row. An anchor's offsets are y, x, height and width, and those of a keypoint y and x."""
    best = scores.max(axis=1)
    if decoding.has_logits:
        best = 1 / (1 + np.exp(-best))
    places = np.flatnonzero(best >= least)
    offsets = offsets[places]
    centres, sizes = np.split(unpacked_anchors(decoding.anchors)[places], 2, axis=1)

    def point(start: int) -> Array:
        return np.asarray(centres + offsets[:, [start + 1, start]] / decoding.scales[:2] * sizes)

    growth = offsets[:, [3, 2]] / decoding.scales[2:]
    boxes = corners(point(0), sizes * (np.exp(growth) if decoding.is_exponential else growth))
    keypoints = np.stack(list(map(point, decoding.keypoint_starts)), axis=1) if decoding.keypoint_starts else None
    found = Found(scores[places].argmax(axis=1), best[places], boxes, keypoints)
    return without_overlaps(found, _MOST_OVERLAP, by_class=False)
