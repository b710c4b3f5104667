"""What a conversion reports."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tflite2tf.backends.interfaces import SignatureInfo, signatures_as_dict
from tflite2tf.text.quoting import listed

if TYPE_CHECKING:
    from tflite2tf.validator.results import ValidationResult


class ConversionResult(NamedTuple):
    destination: Path
    format: str
    signatures: dict[str, SignatureInfo]
    init_op: str | None  # the node to run once before a GraphDef with state or tables is used
    state: list[str]  # the names of the model's state tensors
    notes: list[str]
    warnings: list[str]
    validation: ValidationResult | None = None

    def __repr__(self) -> str:
        facts = [f"{self.format} at {str(self.destination)!r}", f"signatures {listed(self.signatures) or 'none'}"]
        if self.validation is not None:
            facts.append(f"validation: {self.validation.verdict}")
        facts.append(f"{len(self.notes)} notes, {len(self.warnings)} warnings")
        return f"<ConversionResult: {'; '.join(facts)}>"

    def to_dict(self) -> dict[str, Any]:
        """Returns what `convert --json` prints."""
        names = {
            key: {side: {name: info.tensor for name, info in infos.items()} for side, infos in ends._asdict().items()}
            for key, ends in self.signatures.items()
        }
        return {
            "output": str(self.destination),
            "format": self.format,
            "signatures": names,
            "tensors": signatures_as_dict(self.signatures),
            "init_op": self.init_op,
            "state": self.state,
            "notes": self.notes,
            "warnings": self.warnings,
            "validation": self.validation and self.validation.to_dict(),
        }
