"""The labels that a caller passes: a file, or the names themselves."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

from tflite2tf.errors import UsageError
from tflite2tf.text.quoting import printable

Labels: TypeAlias = str | os.PathLike[str] | Sequence[str]


def labels_of(labels: Labels | None) -> tuple[str, ...] | None:
    """Returns the label of each class, or None if none were passed."""
    if labels is None:
        return None
    if isinstance(labels, str | os.PathLike):
        from tflite2tf.analyses.label_files import parse_labels

        try:
            return parse_labels(Path(labels).read_bytes(), str(labels))
        except OSError as error:
            raise UsageError(f"cannot read {printable(str(labels))}: {error.strerror}") from error
    if not isinstance(labels, Iterable) or isinstance(labels, bytes | set | frozenset | dict):
        raise UsageError(f"labels must be a path or a list of names, not {type(labels).__name__}")
    return tuple(labels)
