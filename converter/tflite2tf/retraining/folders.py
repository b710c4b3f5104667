"""The classes that a folder's subfolders name, and their files."""

import unicodedata
from pathlib import Path
from typing import NamedTuple

from tflite2tf.errors import UsageError
from tflite2tf.inputs.data_files import files_in
from tflite2tf.text.quoting import listed, printable, quoted

FEWEST_FILES = 3  # one to hold back, and two so that cross-validation can leave out either
_NO_CLASSES = ("__MACOSX", "__pycache__", "@eaDir")  # which archivers and file servers leave behind
_SPLITS = {"train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing"}


class ClassFolder(NamedTuple):
    label: str
    files: list[Path]


def class_folders(folder: Path) -> tuple[list[ClassFolder], list[str]]:
    """Returns the classes in sorted order, and notes. Raises UsageError if they or their files are too few."""
    shown = printable(str(folder))
    try:
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", *_NO_CLASSES))]
    except OSError as error:
        raise UsageError(f"cannot read the folder {shown}: {error.strerror}") from error
    subfolders = sorted((entry for entry in entries if entry.is_dir()), key=lambda entry: (_label(entry), entry))
    _refuse_splits(subfolders)
    if len(subfolders) < 2:
        found = f"only {quoted(subfolders[0].name)}" if subfolders else "none"
        raise UsageError(f"{shown} needs a subfolder for each of two or more classes, and has {found}")

    classes = []
    passed_over = sorted(entry for entry in entries if not entry.is_dir())
    for subfolder in subfolders:
        files, others = files_in(subfolder)
        classes.append(ClassFolder(_label(subfolder), files))
        passed_over += others
    if small := [each for each in classes if len(each.files) < FEWEST_FILES]:
        raise UsageError("\n".join(too_few(each.label, len(each.files)) for each in small))
    names = listed(str(path.relative_to(folder)) for path in passed_over)
    return classes, [f"Passed over what is no image, sound or array of a class: {names}."] if passed_over else []


def too_few(label: str, count: int, kind: str = "file") -> str:
    files = f"{count} {kind}" if count == 1 else f"{count} {kind}s"
    return f"the class {quoted(label)} has {files}, and needs {FEWEST_FILES} or more, as whole files are held back"


def _label(subfolder: Path) -> str:
    return unicodedata.normalize("NFC", subfolder.name)  # macOS may store an accent apart from its letter


def _refuse_splits(subfolders: list[Path]) -> None:
    if not all(each.name.lower() in _SPLITS for each in subfolders):
        return
    for each in subfolders:
        if each.name.lower().startswith("train") and any(inner.is_dir() for inner in each.iterdir()):
            names = listed(each.name for each in subfolders)
            raise UsageError(f"{names} are parts of a data set, not classes; pass --data {printable(str(each))}")
