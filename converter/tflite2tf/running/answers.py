"""What a model has answered for one sample."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tflite2tf.ir import Array
from tflite2tf.showing.findings import Detection
from tflite2tf.showing.scene import Scene

if TYPE_CHECKING:
    from PIL import Image

MOST_SHOWN = 8  # elements of an output, in the summary
SHARES = "shares of pixels"


class Label(NamedTuple):
    label: str
    number: int
    score: float | None  # for an image of classes, the share of its pixels; None if the model gives only the class


class Output(NamedTuple):
    data: Array  # as the model gives it; for a series of calls, with one more axis in front
    real: Array  # the same, with a quantized output's codes as the numbers that they stand for
    labels: list[list[Label]]  # the highest, for each row
    labels_are: str = ""  # "scores", "shares of pixels" or "classes"

    def facts(self) -> dict[str, Any]:
        """Returns its type, its shape, its first elements and their spread, as JSON holds them."""
        return {
            "dtype": "string" if self.data.dtype == object else str(self.data.dtype),
            "shape": list(self.data.shape),
            "first": [_plain(element) for element in self.real.flat[:MOST_SHOWN].tolist()],
            **_spread(self.real),
        }

    def to_dict(self) -> dict[str, Any]:
        labels = [[each._asdict() | {"score": _plain(each.score)} for each in row] for row in self.labels]
        return self.facts() | {"labels": labels, "labels_are": self.labels_are or None}


def _spread(numbers: Array) -> dict[str, Any]:
    if numbers.dtype.kind not in "biuf":
        return {"not_finite": 0}
    is_finite = np.isfinite(numbers)
    finite = numbers if is_finite.all() else numbers[is_finite]
    spread = {}
    if finite.size:
        mean = _plain(finite.sum(dtype=float).item() / finite.size)
        spread = {"min": finite.min().item(), "max": finite.max().item(), "mean": mean}
    return spread | {"not_finite": numbers.size - finite.size}


def _plain(element: object) -> object:
    """Returns text for what JSON lacks: bytes, complex numbers, infinities and NaN."""
    if isinstance(element, bytes):
        return element.decode(errors="replace")
    is_odd = not math.isfinite(element) if isinstance(element, float) else isinstance(element, complex)
    return str(element) if is_odd else element


class SampleResult(NamedTuple):
    """The answer for one sample, which is one file, or one for each input."""

    title: str
    signature: str
    calls: int
    outputs: dict[str, Output]
    detections: list[Detection] | None  # None unless the model is a detector
    scene: Scene

    def picture(self) -> Image.Image:
        """Returns the photo, which is read again, with the answer drawn on it. Raises NoPictureError."""
        from tflite2tf.showing.drawing import draw  # Pillow takes a while to load

        return draw(self.scene).image

    def to_dict(self) -> dict[str, Any]:
        return {
            "title": self.title,
            "signature": self.signature,
            "calls": self.calls,
            "outputs": {name: output.to_dict() for name, output in self.outputs.items()},
            "detections": None if self.detections is None else list(map(_detection_to_dict, self.detections)),
        }


def _detection_to_dict(detection: Detection) -> dict[str, Any]:
    label, number, score, box, row, keypoints, _ = detection
    facts = {"label": label, "number": number, "score": _plain(score), "box": list(map(_plain, box)), "row": row}
    if keypoints:
        facts["keypoints"] = [dict(zip(point._fields, map(_plain, point))) for point in keypoints]
    return facts
