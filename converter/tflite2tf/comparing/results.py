"""What a comparison reports. A is the first model, and B the second."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tflite2tf.comparison.accuracy import Accuracy
from tflite2tf.text.quoting import printable


class Deviation(NamedTuple):
    """How far B's tensor is from A's, in real numbers and over all calls."""

    error: float  # a root mean square
    size: float  # the root mean square of A's tensor
    largest: float  # of any one element
    differing: float  # the share of elements that are not equal
    not_finite: int = 0  # elements that are NaN or infinite in one alone; the other figures leave them out
    is_discrete: bool = False  # it holds classes, counts or text, so only `differing` means much

    @property
    def relative(self) -> float:
        """The error as a share of the size; or, of a discrete tensor, the share that differs."""
        if self.is_discrete:
            return self.differing
        return self.error / self.size if self.size else float(self.error > 0)

    @property
    def severity(self) -> tuple[bool, float]:
        """A key to sort by."""
        return self.not_finite > 0, self.relative

    def __str__(self) -> str:
        if not self.differing:
            return "equal"
        if self.is_discrete:
            return f"{percent(self.differing)} differ"
        lost = f", and {self.not_finite} NaN or infinite in one alone" if self.not_finite else ""
        return (percent(self.relative) if self.size or not self.error else "from zero") + lost

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"relative": self.relative}


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 1 else f"{100 * share:.3g}%"


class Agreement(NamedTuple):
    same: int
    rows: int  # of scores: one for each call of a classifier, or for each pixel of a segmenter

    @property
    def share(self) -> float:
        return self.same / self.rows

    def __str__(self) -> str:
        share = self.share if self.same == self.rows else min(self.share, 0.999)  # only all of them are 100%
        return f"{share:.1%} ({self.same:,} of {self.rows:,})"

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"share": self.share}


class InputPair(NamedTuple):
    signature: str
    a: str
    b: str
    paired_by: str


class OutputPair(NamedTuple):
    signature: str
    a: str
    b: str
    paired_by: str
    deviation: Deviation | None  # None if they were not run, or their shapes differ
    same_top_class: Agreement | None  # None unless they hold scores


class LayerPair(NamedTuple):
    signature: str
    a: str
    b: str
    paired_by: str
    operator: str  # empty if neither model is a .tflite
    own: Deviation | None  # with both layers on the same inputs
    accumulated: Deviation  # with each model on its own


class WeightPair(NamedTuple):
    a: str
    b: str
    shape: tuple[int, ...]
    deviation: Deviation


class Unpaired(NamedTuple):
    kind: str  # "signature", "input", "output", "layer" or "weight"
    model: str  # "A" or "B"
    name: str


class ComparedModel(NamedTuple):
    name: str
    runtime: str  # empty if it was not run
    accuracy: Accuracy | None = None  # if the data is class folders


@dataclass(repr=False)
class ComparisonResult:
    a: ComparedModel
    b: ComparedModel
    seed: int | None  # of the random inputs; None if there was data
    samples: int = 0
    calls: int = 0
    inputs: list[InputPair] = field(default_factory=list)
    outputs: list[OutputPair] = field(default_factory=list)
    layers: list[LayerPair] = field(default_factory=list)  # in A's order of execution
    weights: list[WeightPair] = field(default_factory=list)
    unpaired: list[Unpaired] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def worst_layers(self) -> list[LayerPair]:
        """The layers that have an error of their own, the largest first."""
        erring = [(layer.own.severity, layer) for layer in self.layers if layer.own and layer.own.differing]
        return [layer for _, layer in sorted(erring, key=lambda entry: entry[0], reverse=True)]

    @property
    def moved_weights(self) -> list[WeightPair]:
        """The weights that differ, the furthest first. Those that were zeros have no measure of that, and come last."""
        moved = (weight for weight in self.weights if weight.deviation.differing)
        return sorted(moved, key=lambda weight: (weight.deviation.size > 0, weight.deviation.severity), reverse=True)

    @property
    def basis(self) -> str:
        """What the figures were measured on."""
        if not self.calls:
            return "The models were not run"
        calls = counted(self.calls, "call")
        if self.seed is not None:
            return f"On {calls} with random inputs, seed {self.seed}"
        return f"On {counted(self.samples, 'sample')}" + (f", in {calls}" if self.calls != self.samples else "")

    def unpaired_groups(self) -> dict[str, list[str]]:
        """Returns the names under headings such as "2 layers of A"."""
        groups: dict[tuple[str, str], list[str]] = {}
        for each in self.unpaired:
            groups.setdefault((each.kind, each.model), []).append(each.name)
        return {f"{counted(len(names), kind)} of {model}": names for (kind, model), names in groups.items()}

    def __repr__(self) -> str:
        counts = f"{len(self.outputs)} outputs, {len(self.layers)} layers, {len(self.weights)} weights"
        return printable(f"<ComparisonResult of {self.a.name} and {self.b.name}: {counts}; {self.calls} calls>")

    def to_dict(self) -> dict[str, Any]:
        """Returns what `compare --json` prints."""
        return {name: as_json(value) for name, value in vars(self).items()}


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def as_json(value: Any) -> Any:
    """Returns results, and lists of them, as dicts and lists."""
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if hasattr(value, "_asdict"):
        return {name: as_json(each) for name, each in value._asdict().items()}
    return list(map(as_json, value)) if isinstance(value, list | tuple) else value
