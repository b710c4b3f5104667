"""What retraining reports."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tflite2tf.comparison.accuracy import Accuracy


class ClassResult(NamedTuple):
    label: str
    trained_on: int  # files
    held_back: list[str]  # their paths
    answers: list[int]  # how many of those the new file takes for each class


@dataclass(repr=False)
class RetrainResult:
    destination: Path
    classes: list[ClassResult]  # in the order of the scores
    accuracy: Accuracy  # of the written file, on the files that were held back
    features: str  # the tensor that the new layer starts from
    depth: int  # how many features that has
    storage: str  # the type of the layer's weights
    penalty: float
    notes: list[str]
    warnings: list[str]

    @property
    def labels(self) -> list[str]:
        return [each.label for each in self.classes]

    def __repr__(self) -> str:
        return f"RetrainResult({str(self.destination)!r}: {len(self.classes)} classes, accuracy {self.accuracy})"

    def to_dict(self) -> dict[str, Any]:
        """Returns what `retrain --json` prints."""
        return {
            "output": str(self.destination),
            "labels": self.labels,
            "classes": [each._asdict() for each in self.classes],
            "accuracy": self.accuracy.to_dict(),
            "features": self.features,
            "depth": self.depth,
            "storage": self.storage,
            "penalty": self.penalty,
            "notes": self.notes,
            "warnings": self.warnings,
        }
