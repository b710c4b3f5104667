"""What a detector has found, in the pixels of the upright photo."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tflite2tf.inputs.fitting import Frame
from tflite2tf.ir import Array


class Keypoint(NamedTuple):
    x: float
    y: float
    score: float | None = None  # that it is visible, if the model says


@dataclass(frozen=True, eq=False)
class Mask:
    """An object's pixels: where a weighted sum of the model's prototypes is positive, inside its box."""

    weights: Array = field(repr=False)
    prototypes: Array = field(repr=False)  # [height, width, count]
    box: tuple[float, ...]
    frame: Frame = field(repr=False)

    def numpy(self) -> Array:
        """Returns booleans of the photo's height and width."""
        whole = np.zeros(self.frame.photo_size[::-1], bool)
        (left, top, right, bottom), inside = self.in_its_box()
        whole[top:bottom, left:right] = inside
        return whole

    def in_its_box(self) -> tuple[tuple[int, int, int, int], Array]:
        """Returns the part of the photo that it can cover, and booleans for that."""
        from tflite2tf.showing.placing import covered_part, resampled_numbers  # Pillow takes a while to load

        part = covered_part(self.frame, self.box)
        return part, resampled_numbers(self.prototypes @ self.weights, self.frame, part) > 0


class Detection(NamedTuple):
    label: str
    number: int
    score: float
    box: tuple[float, ...]  # left, top, right and bottom: in the photo's pixels, or else as the model gives them
    row: int = 0  # of the batch
    keypoints: tuple[Keypoint, ...] = ()
    mask: Mask | None = None


class Found(NamedTuple):
    """The detections of one row, as arrays with one entry for each. Places are shares of the input's size."""

    numbers: Array
    scores: Array
    boxes: Array  # left, top, right, bottom
    keypoints: Array | None = None  # [detections, keypoints, 2 or 3]
    mask_weights: Array | None = None

    def chosen(self, places: Array) -> Found:
        return Found._make(None if each is None else each[places] for each in self)
