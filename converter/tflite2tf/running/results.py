"""What a run reports."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from tflite2tf.comparison.accuracy import Accuracy
from tflite2tf.ir import Array
from tflite2tf.text.quoting import listed, printable

MOST_SHOWN = 8  # elements of an output, in the summary
SHARES = "shares of pixels"


class Label(NamedTuple):
    label: str
    number: int
    score: float | None  # for an image of classes, the share of its pixels; None if the model gives only the class


class Detection(NamedTuple):
    label: str
    number: int
    score: float
    box: tuple[float, ...]  # left, top, right and bottom: in the photo's pixels, or else as the model gives them
    row: int = 0  # of the batch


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

    def to_dict(self) -> dict[str, Any]:
        found = [each._asdict() | {"box": list(map(_plain, each.box))} for each in self.detections or ()]
        outputs = {name: output.to_dict() for name, output in self.outputs.items()}
        return self._asdict() | {"outputs": outputs, "detections": None if self.detections is None else found}


class RunResult(NamedTuple):
    model: str
    runtime: str
    samples: list[SampleResult]
    notes: list[str]
    accuracy: Accuracy | None = None  # if the data is class folders

    @property
    def outputs(self) -> dict[str, Array]:
        """What `-o` saves. Several files are stacked along a new first axis, or numbered if their shapes differ."""
        has_several = len({sample.signature for sample in self.samples}) > 1
        series: dict[str, list[Array]] = {}
        for sample in self.samples:
            for name, output in sample.outputs.items():
                series.setdefault(f"{sample.signature}/{name}" if has_several else name, []).append(output.data)
        return {key: array for name, arrays in series.items() for key, array in _joined(name, arrays).items()}

    def __repr__(self) -> str:
        samples = "1 sample" if len(self.samples) == 1 else f"{len(self.samples)} samples"
        names = dict.fromkeys(name for sample in self.samples for name in sample.outputs)
        return f"<RunResult of {printable(self.model)} in {self.runtime}: {samples}; outputs {listed(names)}>"

    def to_dict(self) -> dict[str, Any]:
        """Returns what `run --json` prints."""
        samples = [sample.to_dict() for sample in self.samples]
        return self._asdict() | {"samples": samples, "accuracy": self.accuracy and self.accuracy.to_dict()}


def _joined(name: str, arrays: list[Array]) -> dict[str, Array]:
    if len({array.shape for array in arrays}) > 1:
        return {f"{name}/{number}": array for number, array in enumerate(arrays)}
    return {name: np.stack(arrays) if len(arrays) > 1 else arrays[0]}
