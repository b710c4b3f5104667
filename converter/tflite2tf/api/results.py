"""What a conversion reports."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tflite2tf.backends.interfaces import SignatureInfo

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

    def to_dict(self) -> dict[str, Any]:
        """What `convert --json` prints."""

        def by_signature(describe: Any) -> dict[str, Any]:
            return {
                key: {
                    side: {name: describe(info) for name, info in infos.items()}
                    for side, infos in ends._asdict().items()
                }
                for key, ends in self.signatures.items()
            }

        return {
            "output": str(self.destination),
            "format": self.format,
            "signatures": by_signature(lambda info: info.tensor),
            "tensors": by_signature(lambda info: info._asdict()),
            "init_op": self.init_op,
            "state": self.state,
            "notes": self.notes,
            "warnings": self.warnings,
            "validation": self.validation and self.validation.to_dict(),
        }
