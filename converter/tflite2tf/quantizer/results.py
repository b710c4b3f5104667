"""What `quantize` reports."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tflite2tf.comparing.results import OutputPair, as_json
from tflite2tf.comparison.accuracy import Accuracy
from tflite2tf.quantizer.costs import Cost


class FloatOperator(NamedTuple):
    tensor: str  # its result
    operator: str
    reason: str


@dataclass(repr=False)
class QuantizationResult:
    destination: Path
    to: str
    original_bytes: int
    bytes: int = 0
    calibration_samples: int = 0
    checked_samples: int = 0  # of the user's; without any, the check is on noise
    is_checked: bool = False  # it has been seen to follow the original
    outputs: list[OutputPair] = field(default_factory=list)  # empty if LiteRT cannot run the original
    accuracy: Accuracy | None = None
    original_accuracy: Accuracy | None = None
    costs: list[Cost] = field(default_factory=list)  # the greatest first
    float_operators: list[FloatOperator] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        worst = max((each.deviation.relative for each in self.outputs if each.deviation), default=None)
        error = "not checked" if worst is None else f"outputs off by up to {worst:.1%}"
        sizes = f"{self.original_bytes:,} to {self.bytes:,} bytes"
        return f"<QuantizationResult: {self.to} at {str(self.destination)!r}; {sizes}; {error}>"

    def to_dict(self) -> dict[str, Any]:
        """Returns what `quantize --json` prints."""
        facts = {name: as_json(value) for name, value in vars(self).items() if name != "destination"}
        return {"output": str(self.destination), **facts}
