"""What a run reports."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tflite2tf.comparison.accuracy import Accuracy
from tflite2tf.ir import Array
from tflite2tf.running.answers import SampleResult
from tflite2tf.running.notebook import picture_html, small_picture
from tflite2tf.running.report import sample_lines
from tflite2tf.text.markup import for_notebook, preformatted
from tflite2tf.text.quoting import listed, printable

_MOST_IN_A_NOTEBOOK = 8  # samples


class RunResult(NamedTuple):
    model: str
    runtime: str
    samples: list[SampleResult]
    notes: list[str]
    accuracy: Accuracy | None = None  # if the data is class folders
    pictures: Sequence[Path] = ()  # that were written

    @property
    def heading(self) -> list[str]:
        return [f"Ran {self.model} in {self.runtime}", *self.notes]

    @property
    def has_several_signatures(self) -> bool:
        return len({sample.signature for sample in self.samples}) > 1

    @property
    def outputs(self) -> dict[str, Array]:
        """What `-o` saves. Several files are stacked along a new first axis, or numbered if their shapes differ."""
        has_several = self.has_several_signatures
        series: dict[str, list[Array]] = {}
        for sample in self.samples:
            for name, output in sample.outputs.items():
                series.setdefault(f"{sample.signature}/{name}" if has_several else name, []).append(output.data)
        return {key: array for name, arrays in series.items() for key, array in _joined(name, arrays).items()}

    def __repr__(self) -> str:
        samples = "1 sample" if len(self.samples) == 1 else f"{len(self.samples)} samples"
        names = dict.fromkeys(name for sample in self.samples for name in sample.outputs)
        return f"<RunResult of {printable(self.model)} in {self.runtime}: {samples}; outputs {listed(names)}>"

    def _repr_html_(self) -> str:
        parts = [preformatted(self.heading)]
        for sample in self.samples[:_MOST_IN_A_NOTEBOOK]:
            parts += [picture_html(sample), preformatted(sample_lines(sample, self.has_several_signatures))]
        if len(self.samples) > _MOST_IN_A_NOTEBOOK:
            parts.append(preformatted([f"and {len(self.samples) - _MOST_IN_A_NOTEBOOK} more in .samples"]))
        if self.accuracy:
            parts.append(preformatted([f"Accuracy {self.accuracy}"]))
        return for_notebook(parts)

    def _repr_png_(self) -> bytes | None:
        """Returns the only sample's picture, for a console that shows no HTML."""
        return small_picture(self.samples[0], "png") if len(self.samples) == 1 else None

    def to_dict(self) -> dict[str, Any]:
        """Returns what `run --json` prints."""
        samples = [sample.to_dict() for sample in self.samples]
        accuracy = self.accuracy and self.accuracy.to_dict()
        return self._asdict() | {"samples": samples, "accuracy": accuracy, "pictures": list(map(str, self.pictures))}


def _joined(name: str, arrays: list[Array]) -> dict[str, Array]:
    if len({array.shape for array in arrays}) > 1:
        return {f"{name}/{number}": array for number, array in enumerate(arrays)}
    return {name: np.stack(arrays) if len(arrays) > 1 else arrays[0]}
