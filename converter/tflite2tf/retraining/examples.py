"""Runs the backbone on each file, and chooses the files to hold back."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tflite2tf.cards import Port
from tflite2tf.comparison.scores import real_values
from tflite2tf.errors import UsageError
from tflite2tf.inputs import Fitting, Sample, read_samples
from tflite2tf.inputs.ahead import read_ahead
from tflite2tf.ir import Array
from tflite2tf.retraining.folders import FEWEST_FILES, ClassFolder, too_few
from tflite2tf.runtimes.session import Session
from tflite2tf.text.quoting import listed, printable, quoted

_HELD_BACK_SHARE = 0.15


class Example(NamedTuple):
    """One file."""

    path: Path
    number: int  # of its class
    digest: bytes  # of what the model is fed
    features: Array  # a row for a photo, and one for each window of a recording
    shares: Array  # of the rows; they add up to 1, so a long recording counts as much as a short one


class Reader:
    """Feeds files to a model. One that cannot be read is left out, with a warning."""

    def __init__(self, inputs: Mapping[str, Mapping[str, Port]], fitting: Fitting) -> None:
        self._inputs = inputs
        self._fitting = fitting
        self._notes = Counter[tuple[str, ...]]()
        self._remarks: dict[str, None] = {}
        self.problems: dict[Path, str] = {}

    @property
    def notes(self) -> list[str]:
        """What was done to most of the files."""
        return list(self._notes.most_common(1)[0][0])

    @property
    def warnings(self) -> list[str]:
        return [*(f"left out a file: {problem}" for problem in self.problems.values()), *self._remarks]

    def outputs(self, session: Session, name: str, paths: Sequence[Path]) -> Iterator[tuple[Sample, list[Array]]]:
        """Yields each file's sample, whose title is its path, and one output for each of its calls."""
        for sample in read_ahead(self._samples(paths)):
            self._notes[tuple(sample.notes)] += 1
            self._remarks |= dict.fromkeys(_remarks(sample))
            if session.has_state:
                session.reset()
            yield sample, [session.call(sample.signature, feeds).outputs[name] for feeds in sample.calls]

    def _samples(self, paths: Sequence[Path]) -> Iterator[Sample]:
        for path in paths:
            try:
                yield next(read_samples([path], self._inputs, self._fitting))
            except UsageError as error:
                shown = printable(str(path))
                self.problems[path] = str(error) if shown in str(error) else f"{shown}: {error}"


def _remarks(sample: Sample) -> list[str]:
    """Returns the steps that name the file, as the one for a recording that is cut short does."""
    name = printable(Path(sample.title).name)
    return [step for fitted in sample.fitted.values() for step in fitted.steps if step.startswith(f"{name} ")]


def read_examples(
    classes: Sequence[ClassFolder], reader: Reader, backbone: Session, depth: int, progress: Callable[[str], None]
) -> list[list[Example]]:
    """Returns those of each class. Raises UsageError as soon as a class turns out to have too few."""
    ((_, ports),) = backbone.card.items()
    ((name, port),) = ports.outputs.items()
    total = sum(len(each.files) for each in classes)
    found: list[list[Example]] = []
    done = 0
    for number, (label, paths) in enumerate(classes):
        examples = []
        for sample, calls in reader.outputs(backbone, name, paths):
            rows = [real_values(call, port).astype(np.float32).reshape(-1, depth) for call in calls]
            example = _example(sample, number, rows)
            if example.features.size and np.isfinite(example.features).all():
                examples.append(example)
            else:
                reader.problems[example.path] = f"{printable(sample.title)} gives the model no finite features"
            done += 1
            progress(f"Read {done:,} of {total:,} files")
        if len(examples) < FEWEST_FILES:
            cause = next(reader.problems[path] for path in paths if path in reader.problems)
            raise UsageError(f"{cause}\n{too_few(label, len(examples), 'usable file')}")
        found.append(examples)
    return found


def _example(sample: Sample, number: int, rows: list[Array]) -> Example:
    digest = hashlib.sha256()
    for feeds in sample.calls:
        for array in feeds.values():
            digest.update(repr(array.tolist()).encode() if array.dtype == object else array.tobytes())
    shares = [np.ones(len(each)) for each in rows]
    shares[-1] *= min(fitted.last_window_share for fitted in sample.fitted.values())
    joined = np.concatenate(shares)
    return Example(Path(sample.title), number, digest.digest(), np.concatenate(rows), joined / (joined.sum() or 1))


class Split(NamedTuple):
    training: list[Example]  # class by class
    held_back: list[Example]
    warnings: list[str]


def split(by_class: Sequence[Sequence[Example]], labels: Sequence[str], seed: int) -> Split:
    """Holds back a share of each class. A file's contents decide, so that neither its name nor a copy of it matters."""
    result = Split([], [], [])
    owners: dict[bytes, Example] = {}
    for label, examples in zip(labels, by_class):
        distinct = list({example.digest: example for example in reversed(examples)}.values())
        for example in distinct:
            if (twin := owners.setdefault(example.digest, example)) is not example:
                result.warnings.append(f"{listed([str(twin.path), str(example.path)])} are the same, in two classes")
        if len(distinct) < FEWEST_FILES:
            distinct = list(examples)
            result.warnings.append(
                f"the files of {quoted(label)} are copies of each other, so its accuracy says little"
            )
        elif copies := len(examples) - len(distinct):
            result.warnings.append(f"{quoted(label)} has the same data more than once; copies left out: {copies}")
        distinct.sort(key=lambda example: hashlib.sha256(b"%d " % seed + example.digest).digest())
        count = max(round(_HELD_BACK_SHARE * len(distinct)), 1)
        result.held_back.extend(distinct[:count])
        result.training.extend(distinct[count:])
    return result
