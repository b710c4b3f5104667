"""What an update reports."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tflite2tf.comparison.accuracy import Accuracy
from tflite2tf.validator.results import Difference


class ChangedTensor(NamedTuple):
    name: str
    storage: str  # its type, and whether it is sparse
    error: float  # the most that storing it moved a weight, as a share of its largest
    widened_scales: int
    clipped_weights: int


class OutputDistance(NamedTuple):
    signature: str
    name: str
    difference: Difference  # between the new file in LiteRT and the tuned model
    before: Difference | None  # the same for the original and its export, where the file is not all float32

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {
            "difference": self.difference.to_dict(),
            "before": self.before and self.before.to_dict(),
        }


class Clipping(NamedTuple):
    """The share of an activation's values that lie at the end of its range."""

    signature: str
    tensor: str
    before: float
    after: float


@dataclass(repr=False)
class UpdateResult:
    destination: Path
    weights: int  # how many the tuned model has
    changed: list[ChangedTensor] = field(default_factory=list)  # empty if the result equals the original
    outputs: list[OutputDistance] = field(default_factory=list)
    clipping: list[Clipping] = field(default_factory=list)  # only with data; what has grown most comes first
    accuracy: Accuracy | None = None  # of the new file, if the data is class folders
    accuracy_before: Accuracy | None = None  # of the original
    # If the architecture has changed: what the model was quantized to, and the original's name for each of its ends.
    quantized_as: str | None = None
    ends: dict[str, str] = field(default_factory=dict)
    recalibrated: list[str] = field(default_factory=list)  # the activations that have wider ranges, if it has not
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        changes = (
            f"other layers, as {self.quantized_as}" if self.quantized_as else f"{len(self.changed)} tensors changed"
        )
        counts = f"{changes}, {len(self.warnings)} warnings"
        return f"UpdateResult({str(self.destination)!r}: {counts})"

    def to_dict(self) -> dict[str, Any]:
        """Returns what `update --json` prints."""
        return {
            "output": str(self.destination),
            "weights": self.weights,
            "changed": [tensor._asdict() for tensor in self.changed],
            "outputs": [output.to_dict() for output in self.outputs],
            "clipping": [activation._asdict() for activation in self.clipping],
            "accuracy": self.accuracy and self.accuracy.to_dict(),
            "accuracy_before": self.accuracy_before and self.accuracy_before.to_dict(),
            "quantized_as": self.quantized_as,
            "ends": self.ends,
            "recalibrated": self.recalibrated,
            "notes": self.notes,
            "warnings": self.warnings,
        }
