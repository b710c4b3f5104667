"""How often a classifier is right, on data that lies in a folder for each class.

tally = Tally(card)
for sample in read_samples(...):
    tally.add(sample, [session.call(sample.signature, feeds).outputs for feeds in sample.calls])
accuracy, notes = tally.result()
"""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tflite2tf.analyses.model_card import with_labels
from tflite2tf.cards import Card, Port
from tflite2tf.comparison.class_names import ClassNames
from tflite2tf.comparison.scores import highest, real_values, sample_scores
from tflite2tf.inputs import Sample
from tflite2tf.ir import Array
from tflite2tf.text.quoting import listed

_MOST_CONFUSIONS = 10


class Confusion(NamedTuple):
    folder: str
    label: str  # what the model took its samples for; empty if the class has no label
    number: int
    samples: int


class Accuracy(NamedTuple):
    output: str
    right: int
    samples: int  # in the folders that name a class
    confusions: list[Confusion]  # the most common first

    @staticmethod
    def of(output: str, samples: int, wrong: list[Confusion]) -> "Accuracy":
        """Takes all confusions, and keeps the most common ones."""
        right = samples - sum(confusion.samples for confusion in wrong)
        commonest = sorted(wrong, key=lambda confusion: -confusion.samples)[:_MOST_CONFUSIONS]
        return Accuracy(output, right, samples, commonest)

    @property
    def share(self) -> float:
        return self.right / self.samples

    def __str__(self) -> str:
        return f"{self.share:.1%} ({self.right} of {self.samples})"

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"share": self.share, "confusions": [each._asdict() for each in self.confusions]}


class _Answers:
    """What one output has said of the files in each folder."""

    def __init__(self, name: str, port: Port) -> None:
        self.name = name
        self.port = port
        self.class_count = len(port.labels)
        self.by_folder = defaultdict[Path, Counter[int]](Counter)


class Tally:
    """Counts one model's answers. It keeps no sample, and finds out at the end which folders name the classes."""

    def __init__(self, card: Card, labels: tuple[str, ...] | None = None) -> None:
        """`labels` take the place of the model's own, at each output that has as many classes."""
        self._answers = {
            (key, name): _Answers(name, with_labels(port, labels) or port if labels else port)
            for key, ports in card.items()
            for name, port in ports.outputs.items()
            if not port.role
        }

    def add(self, sample: Sample, calls: Sequence[Mapping[str, Array]]) -> None:
        """`calls` are the outputs of each of the sample's calls, as the model gives them."""
        if not sample.title or not calls:
            return
        folder = Path(os.path.abspath(sample.title)).parent
        for name in calls[0]:
            answers = self._answers.get((sample.signature, name))
            if answers is None or any(name not in outputs for outputs in calls):
                continue
            series = [outputs[name] for outputs in calls]
            if (number := top_class(series, answers.port, sample)) is not None:
                answers.by_folder[folder][number] += 1
                answers.class_count = max(answers.class_count, series[0].shape[-1] if series[0].ndim else 0)

    def result(self) -> tuple[Accuracy | None, list[str]]:
        """Returns the accuracy of the output that the folders fit best, if any; and notes on those that do not."""
        readings = [reading for answers in self._answers.values() for reading in _readings(answers)]
        if not readings:
            return None, []
        best = max(readings, key=_Reading.fit)
        return (best.accuracy() if best.samples else None), best.notes()


def top_class(calls: Sequence[Array], port: Port, sample: Sample) -> int | None:
    """Returns the class that an output gives a sample; or None unless it is one class, or one row of scores."""
    first = calls[0]
    if first.dtype.kind not in "iuf" or not first.size or any(call.shape != first.shape for call in calls):
        return None
    series = np.stack(calls)
    if first.ndim and any(fitted.is_repeated for fitted in sample.fitted.values()):
        series = series[:, :1]
    if series.size == 1:
        is_class = first.dtype.kind in "iu" and port.codes is None and len(port.labels) > 1
        return int(series.item()) if is_class else None
    if port.channels_first and series.ndim == 5:
        series = np.moveaxis(series, 2, -1)
    classes = series.shape[-1]
    is_recording = any(fitted.is_windowed for fitted in sample.fitted.values())
    if not first.ndim or classes < 2 or len(port.labels) not in (0, classes):
        return None
    if series.size > classes and not is_recording:
        return None
    return int(highest(sample_scores(real_values(series, port), port, sample)).item())


class _Reading(NamedTuple):
    """One output's answers, with the folders of one depth taken for the classes."""

    answers: _Answers
    by_name: Mapping[str, Counter[int]]  # files that lie in no such folder have an empty name
    classes: Mapping[str, list[int]]  # of the names that stand for any

    @property
    def samples(self) -> int:
        return sum(self.by_name[name].total() for name in self.classes)

    def fit(self) -> tuple[int, bool, int]:
        """Returns a key to sort by. Numbered folders also match an output of features, which is wider."""
        return self.samples, bool(self.answers.port.labels), -self.answers.class_count

    def accuracy(self) -> Accuracy:
        labels = dict(enumerate(self.answers.port.labels))
        wrong = [
            Confusion(name, labels.get(number, ""), number, count)
            for name, right in self.classes.items()
            for number, count in sorted(self.by_name[name].items())
            if number not in right
        ]
        return Accuracy.of(self.answers.name, self.samples, wrong)

    def notes(self) -> list[str]:
        unknown = [name for name in self.by_name if name and name not in self.classes]
        if not self.classes:
            if len(unknown) < 2:
                return []
            if self.answers.port.labels:
                return [f"There is no accuracy: the folders {listed(unknown)} match none of the model's labels."]
            return [f"For the accuracy on the folders {listed(unknown)}, pass --labels: the model has none."]
        notes = []
        if unknown:
            count = _files(sum(self.by_name[name].total() for name in unknown))
            notes.append(f"The accuracy leaves out {count} in folders that match no label: {listed(unknown)}.")
        if "" in self.by_name:
            notes.append(f"The accuracy leaves out {_files(self.by_name[''].total())} outside the class folders.")
        return notes


def _readings(answers: _Answers) -> list[_Reading]:
    """Returns one for each depth at which the files' folders differ, the outermost first."""
    folders = list(answers.by_folder)
    if sum(counts.total() for counts in answers.by_folder.values()) < 2:
        return []
    names = ClassNames(answers.port.labels, answers.class_count)
    if len(folders) == 1:  # a lone folder that is called "2" is hardly meant as a class
        name = folders[0].name
        classes = {name: found} if (found := names.by_name(name)) else {}
        return [_Reading(answers, {name: answers.by_folder[folders[0]]}, classes)]
    shared = sum(all(folder.is_relative_to(above) for folder in folders) for above in (folders[0], *folders[0].parents))
    readings = []
    for depth in range(shared, max(len(folder.parts) for folder in folders)):
        by_name = defaultdict[str, Counter[int]](Counter)
        for folder, counts in answers.by_folder.items():
            by_name[folder.parts[depth] if depth < len(folder.parts) else ""] += counts
        classes = {name: found for name in by_name if (found := names.by_name_or_number(name))}
        readings.append(_Reading(answers, by_name, classes))
    return readings


def _files(count: int) -> str:
    return "1 file" if count == 1 else f"{count} files"
