"""Putting tuned weights back into the original file."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tflite2tf.backends import backend_of, format_of
from tflite2tf.backends.suffixes import refuse_foreign_suffix
from tflite2tf.backends.tflite.formats import TFLITE
from tflite2tf.containers import Source, open_source
from tflite2tf.errors import UnsupportedError, UsageError
from tflite2tf.files.contents import mapped
from tflite2tf.files.destination import Destination, Kind
from tflite2tf.inputs import Data, Fitting
from tflite2tf.options import Options
from tflite2tf.runtimes.worker import RuntimeFailure, RuntimeUnavailable, exclusive_use
from tflite2tf.text.quoting import printable
from tflite2tf.updating.results import UpdateResult
from tflite2tf.updating.update import Update
from tflite2tf.validator.validation import Request


def update(
    source: Source,
    tuned: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    *,
    member: str | None = None,
    force: bool = False,
    data: Data | None = None,
    seed: int = 0,
    backend: str | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    resize: str | None = None,
    sample_rate: int | None = None,
    **options: Any,
) -> UpdateResult:
    """Writes a copy of `source` with the weights of `tuned`: a Keras export, a trainable SavedModel or an .npz.

    `options` are those that `tuned` was converted with, which it knows itself unless it is a bare archive of arrays.
    """
    file, tuned_path, label = open_source(source, member), Path(tuned), printable(str(tuned))
    checked = Options.checked(options)
    given = {name: getattr(checked, name) for name, value in options.items() if value not in (None, False)}
    if seed < 0:
        raise UsageError(f"the seed may not be negative, but is {seed}")
    if not tuned_path.exists():
        raise UsageError(f"{label} does not exist")
    refuse_foreign_suffix(Path(destination))
    if (promised := format_of(Path(destination))).suffix not in ("", TFLITE.suffix):
        raise UsageError(f"update writes a .tflite; for the {promised.title}, run `convert` on that")
    request = Request(data, seed, fitting=Fitting.checked(mean, std, resize, sample_rate), tries_extremes=False)

    def is_earlier(path: Path) -> bool:
        return backend_of(TFLITE).wrote(path, TFLITE) or memoryview(mapped(path)) == memoryview(file.data)

    sources = [path for path in (file.source_path, tuned_path) if path]
    target = Destination(Path(destination), Kind(".tflite file of ours", is_earlier), force, sources)
    with (
        exclusive_use(),
        tempfile.TemporaryDirectory(prefix="tflite2tf-") as scratch,
        target.staged(is_read_back=True) as staging,
    ):
        try:
            result = Update(file, tuned_path, given, backend, Path(scratch)).write(staging, request)
        except RuntimeUnavailable as error:
            raise UnsupportedError(str(error)) from error
        except RuntimeFailure as error:
            raise UsageError(f"{label} cannot be loaded: {error}") from error
    result.destination = target.path
    if file.member and file.source_path:
        result.notes.append(f"It is the model alone; put it in the place of {file.label}.")
    return result
