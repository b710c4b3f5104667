"""What a validation reports."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tflite2tf.text.quoting import printable

STEPS = "steps"
OF_RANGE = "of range"


class Difference(NamedTuple):
    """The largest error in a tensor, and the error that is allowed. Unlike shapes or types are infinitely far apart."""

    error: float
    tolerance: float
    unit: str
    detail: str = ""

    @property
    def is_within_tolerance(self) -> bool:
        return self.error <= self.tolerance

    def worse(self, other: Difference | None) -> Difference:
        if other is None:
            return self
        return max(other, self, key=lambda difference: (not difference.is_within_tolerance, difference.error))

    def __str__(self) -> str:
        return self.detail or f"{self.error:.3g} {self.unit}"

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"error": self.error if math.isfinite(self.error) else None}


def _difference_fields(check: object) -> dict[str, Any]:
    return {name: value.to_dict() for name, value in vars(check).items() if isinstance(value, Difference)}


@dataclass
class OutputCheck:
    signature: str
    name: str
    difference: Difference | None = None  # None if it was never compared
    is_informative: bool = True  # False if LiteRT gave the same result for every input
    evidence: Difference | None = None  # where it is past its tolerance, how far LiteRT's own result was seen to move
    evidence_from: str = ""  # for what cause

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | _difference_fields(self)


@dataclass
class OperatorCheck:
    signature: str
    place: str
    operator: str
    tensor: str
    end_to_end: Difference | None = None  # from the model's inputs, so with all the error that has built up
    isolated: Difference | None = None  # from the reference's own inputs to this operator
    is_exercised: bool = True  # False if it gave only NaNs or a constant, or has a branch that was never taken

    @property
    def status(self) -> str:
        difference = self.isolated or self.end_to_end
        if difference is not None and not difference.is_within_tolerance:
            return "differs"
        return "matched" if difference is not None and self.is_exercised else "not compared"

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | _difference_fields(self) | {"status": self.status}


class RoundTrip(NamedTuple):
    """The export after TFLiteConverter, against the original."""

    passed: bool
    operators_before: int
    operators_after: int | None  # None if TFLiteConverter failed
    outputs: list[OutputCheck]
    detail: str = ""

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"outputs": [output.to_dict() for output in self.outputs]}


@dataclass(repr=False)
class ValidationResult:
    """`verdict` is "match", "drift", "differs" or "not validated". Only the first two are a pass."""

    model: str
    seed: int
    verdict: str = "not validated"
    reason: str = ""
    reference: str = ""  # the LiteRT version and kernels
    calls: int = 0
    input_shapes: list[str] = field(default_factory=list)
    outputs: list[OutputCheck] = field(default_factory=list)
    operators: list[OperatorCheck] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    round_trip: RoundTrip | None = None
    changed_by: list[str] = field(default_factory=list)  # the options that change this model's numbers on purpose

    @property
    def passed(self) -> bool:
        return self.verdict in ("match", "drift")

    @property
    def exit_status(self) -> int:
        if self.passed:
            return 0
        return 1 if self.verdict == "differs" else 3

    @property
    def first_difference(self) -> OperatorCheck | None:
        return next((operator for operator in self.operators if operator.status == "differs"), None)

    @property
    def tally(self) -> str:
        counts = Counter(operator.status for operator in self.operators)
        differ = "differs" if counts["differs"] == 1 else "differ"
        return f"{counts['matched']} matched, {counts['differs']} {differ}, {counts['not compared']} not compared"

    def __repr__(self) -> str:
        return f"<ValidationResult of {printable(self.model)}: {self.verdict}: {printable(self.reason)}>"

    def to_dict(self) -> dict[str, Any]:
        """Returns what `validate --json` prints."""
        first = self.first_difference
        return vars(self) | {
            "passed": self.passed,
            "outputs": [output.to_dict() for output in self.outputs],
            "operators": [operator.to_dict() for operator in self.operators],
            "first_difference": first and first.to_dict(),
            "round_trip": self.round_trip and self.round_trip.to_dict(),
        }
