"""Putting tuned weights back into the original file."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tflite2tf.api.arguments import checked_seed, file_of, path_of, shows_options
from tflite2tf.api.labels import Labels, labels_of
from tflite2tf.api.tflite_destination import TfliteDestination
from tflite2tf.containers import Source, open_source
from tflite2tf.errors import UnsupportedError, UsageError
from tflite2tf.inputs import Data, Fitting
from tflite2tf.ir import Model
from tflite2tf.options import ConversionOptions, Options
from tflite2tf.runtimes.worker import RuntimeFailure, RuntimeUnavailable, exclusive_use
from tflite2tf.text.quoting import printable
from tflite2tf.updating.accuracy import report_accuracy
from tflite2tf.updating.results import UpdateResult
from tflite2tf.updating.routes import Job, write_update
from tflite2tf.validator.validation import Request

if TYPE_CHECKING:
    from typing_extensions import Unpack


@shows_options
def update(
    source: Source | Model,
    tuned: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    *,
    member: str | None = None,
    force: bool = False,
    data: Data | None = None,
    seed: int = 0,
    backend: str | None = None,
    labels: Labels | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    resize: str | None = None,
    sample_rate: int | None = None,
    **options: Unpack[ConversionOptions],
) -> UpdateResult:
    """Writes a copy of `source` with the weights of `tuned`: a Keras export, a state_dict, a SavedModel or an .npz.

    A Keras model with other layers, or a float .tflite, takes the original's place, and is quantized as that was.
    `options` are those that `tuned` was converted with. It knows them itself, unless it has lost its record.
    `labels` go into the new file's metadata, and with them `mean`, `std` and `sample_rate`.
    """
    file = file_of(source, member)
    tuned_path = path_of(tuned, "tuned")
    path = path_of(destination, "destination")
    label = printable(str(tuned_path))
    checked = Options.checked(options)
    given = {name: getattr(checked, name) for name, value in options.items() if value not in (None, False)}
    seed = checked_seed(seed)
    if not tuned_path.exists():
        raise UsageError(f"{label} does not exist")
    fitting = Fitting.checked(mean, std, resize, sample_rate)
    request = Request(data, seed, fitting=fitting, tries_extremes=False)

    target = TfliteDestination(path, file, force, [tuned_path], command="update", may_be_unchanged=True)
    file = target.without_companions(file)
    with (
        exclusive_use(),
        tempfile.TemporaryDirectory(prefix="tflite2tf-") as scratch,
        target.staged(is_read_back=True) as staging,
    ):
        try:
            job = Job(file, tuned_path, given, backend, request, labels_of(labels), Path(scratch))
            result = write_update(job, staging)
            if data is not None:
                report_accuracy(result, file, open_source(staging), data, request.fitting, labels_of(labels))
        except RuntimeUnavailable as error:
            raise UnsupportedError(str(error)) from error
        except RuntimeFailure as error:
            raise UsageError(f"{label} cannot be loaded: {error}") from error
    result.destination = target.path
    result.notes += target.notes
    result.warnings += target.warnings
    return result
