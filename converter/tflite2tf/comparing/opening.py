"""Loads two models for a comparison.

An export has no op graph of its own. If the other model is a .tflite that converts to the same layers, that conversion
tells where the export holds each of the file's tensors.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tflite2tf.analyses.model_card import card_of
from tflite2tf.backends import FORMATS, backend_of
from tflite2tf.backends.tflite.app_session import AppSession
from tflite2tf.comparing.sides import Side
from tflite2tf.containers import ModelFile
from tflite2tf.exports import open_export, read_tflite, session_class_of
from tflite2tf.ir import Model
from tflite2tf.ir.copying import copy_model
from tflite2tf.planning import cut_down, prepare, typed_model
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.export_session import Setting
from tflite2tf.runtimes.session import Session
from tflite2tf.runtimes.worker import LITERT, Worker, started


class Subject(NamedTuple):
    """A model that is to be compared."""

    label: str
    file: ModelFile | ExportFile
    model: Model | None  # a .tflite's typed op graph

    @staticmethod
    def of(label: str, file: ModelFile | ExportFile) -> "Subject":
        return Subject(label, file, typed_model(file) if isinstance(file, ModelFile) else None)


@contextmanager
def settings_for(a: Subject, b: Subject) -> Iterator[list[Setting]]:
    """Starts the runtimes, and yields a setting for each model. Two exports of one format get a process each."""
    workers = [_worker_for(a), _worker_for(b)]
    if workers[0] is workers[1] is not LITERT:
        workers[1] = workers[0].twin
    with started(*dict.fromkeys(workers)) as scratch:
        folders = [Path(scratch, "a"), Path(scratch, "b")]
        for folder in folders:
            folder.mkdir()
        yield [Setting(folder, read_tflite, worker=worker) for folder, worker in zip(folders, workers)]


def _worker_for(subject: Subject) -> Worker:
    return LITERT if isinstance(subject.file, ModelFile) else session_class_of(subject.file).worker_for(subject.file)


def as_exports(a: Subject, b: Subject, settings: list[Setting]) -> list[ExportFile]:
    """Returns both as exports: a .tflite is converted as the export beside it was. Raises what converting does."""
    like = next(subject.file for subject in (a, b) if isinstance(subject.file, ExportFile))
    format = FORMATS[like.format]
    exports = []
    for subject, setting in zip((a, b), settings):
        if isinstance(subject.file, ExportFile):
            exports.append(subject.file)
            continue
        path = setting.scratch / f"converted{format.suffix}"
        backend_of(format).write(_prepared(subject, like), like.options, format, path)
        exports.append(open_export(path)._replace(keras_backend=like.keras_backend))
    return exports


def _prepared(subject: Subject, like: ExportFile) -> Model:
    assert subject.model is not None
    return prepare(copy_model(subject.model), like.options, FORMATS[like.format])


def open_sides(subjects: Sequence[Subject], settings: list[Setting], exports: list[ExportFile]) -> list[Side]:
    """`exports` are from `as_exports`, if there are any."""
    sides: dict[int, Side] = {}
    followed = None
    for side, subject in enumerate(subjects):
        if isinstance(subject.file, ExportFile):
            other = subjects[1 - side]
            original = _Original(other, exports[1 - side]) if other.model and exports else None
            sides[side] = _export_side(subject.label, subject.file, settings[side], original)
            followed = subject.file if sides[side].model else None
    return [sides.get(side) or _file_side("AB"[side], subject, followed) for side, subject in enumerate(subjects)]


def _file_side(name: str, subject: Subject, export: ExportFile | None) -> Side:
    """Beside an `export` of a part of the file, it is that part."""
    assert isinstance(subject.file, ModelFile) and subject.model is not None
    part = None
    if export and (export.options.inputs or export.options.outputs):
        part = cut_down(copy_model(subject.model), export.options)
    session = AppSession(name, subject.file, subject.model, part)
    return Side(subject.label, session, session.card, part or subject.model, is_file=True)


class _Original(NamedTuple):
    """A .tflite that an export may have been made from, and what it converts to today."""

    subject: Subject
    converted: ExportFile


def _export_side(label: str, export: ExportFile, setting: Setting, original: _Original | None) -> Side:
    session_class = session_class_of(export)
    # The export is loaded last, since it takes the other's place in the runtime.
    expected = original and _outline(session_class(original.converted, setting))
    session = session_class(export, setting)
    if original is None or expected != _outline(session):
        return Side(label, session, session.card, None, is_file=False)
    prepared = _prepared(original.subject, export)
    return Side(label, session_class(export, setting._replace(model=prepared)), card_of(prepared), prepared, False)


def _outline(session: Session) -> object:
    """Returns what two exports share if they differ only in their numbers. A name alone may mean other tensors."""
    ends = [
        (key, name, port.dtype, port.shape, port.codes)
        for key, sides in session.card.items()
        for ports in sides
        for name, port in ports.items()
    ]
    return set(ends), set(session.named_tensors())
