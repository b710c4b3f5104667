"""Running a model or an export."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral, Real
from pathlib import Path

from tflite2tf.api.arguments import path_of
from tflite2tf.api.converting import convert
from tflite2tf.api.labels import Labels, labels_of
from tflite2tf.api.runnables import runnable_of
from tflite2tf.backends import FORMATS
from tflite2tf.backends.tflite.original import Original
from tflite2tf.containers import ModelFile, Source
from tflite2tf.errors import UnsupportedError, UsageError
from tflite2tf.exports import on_keras_backend, open_export, read_tflite, session_class_of
from tflite2tf.files.destination import Destination
from tflite2tf.inputs import Data, Fitting
from tflite2tf.ir import Model
from tflite2tf.ir.copying import copy_model
from tflite2tf.options import KERNELS, Options
from tflite2tf.planning import cut_down, typed_model
from tflite2tf.running.driving import Request, run_samples
from tflite2tf.running.reading import Reading
from tflite2tf.running.results import RunResult
from tflite2tf.running.saving import destination_for_outputs, write_outputs
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.export_session import Setting
from tflite2tf.runtimes.kernels import REFERENCE, XNNPACK
from tflite2tf.runtimes.litert import NoKernels
from tflite2tf.runtimes.worker import LITERT, RuntimeFailure, RuntimeUnavailable, started
from tflite2tf.text.quoting import printable, quoted


def run(
    source: Source | Model,
    data: Data | None = None,
    *,
    member: str | None = None,
    signature: str | Sequence[str] | None = None,
    outputs: str | Sequence[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    labels: Labels | None = None,
    top: int = 5,
    threshold: float | None = None,
    kernels: str | None = None,
    backend: str | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    resize: str | None = None,
    sample_rate: int | None = None,
) -> RunResult:
    """Runs a model, its bytes, an op graph as it now is, or an export, in a child process.

    `output` is an .npz file for the outputs, a .png file for the photo with the answer drawn on it, or a folder for
    the pictures of several photos. Raises NoPictureError, which has the result, if there is nothing to draw.
    """
    if not isinstance(top, Integral) or top < 1:
        raise UsageError(f"--top must be 1 or more, not {top!r}")
    if threshold is not None and not isinstance(threshold, Real):
        raise UsageError(f"--threshold must be a number, not {threshold!r}")
    if kernels not in (None, *KERNELS):
        raise UsageError(f"kernels must be one of {', '.join(KERNELS)}, not {kernels!r}")
    options = Options.checked({"signature": signature, "outputs": outputs})
    fitting = Fitting.checked(mean, std, resize, sample_rate)
    request = Request(
        [] if data is None else data, fitting, Reading(top, threshold), labels_of(labels), options.signature
    )
    save = None
    if output is not None:
        save, most_samples = _saving(output)
        request = request._replace(most_samples=most_samples)
    model = runnable_of(source, member)
    try:
        if isinstance(model, ModelFile):
            if backend is not None:
                raise UsageError("--backend applies to Keras exports, not to a .tflite")
            result = _run_original(model, options, request, is_exact=kernels == "reference")
        else:
            if kernels is not None:
                raise UsageError("--kernels applies to a .tflite, not to an export")
            export = model if backend is None else on_keras_backend(model, backend)
            result = _run_export(export, printable(str(source)), request._replace(outputs=options.outputs))
    except RuntimeUnavailable as error:
        raise UnsupportedError(str(error)) from error
    except RuntimeFailure as error:
        raise UsageError(f"the model cannot be run on this data: {error}") from error
    return save(result) if save else result


def _saving(output: str | os.PathLike[str]) -> tuple[Callable[[RunResult], RunResult], int | None]:
    """Returns what saves a result there, and after how many samples it is clear that it will refuse."""
    path = path_of(output, "the output")
    suffix = path.suffix.lower()
    is_folder = os.fspath(output).endswith(("/", os.sep)) or not suffix
    if suffix == ".npz" and not is_folder:
        return partial(_save_outputs, destination_for_outputs(path)), None
    is_folder = is_folder or (suffix != ".png" and os.path.isdir(path))
    if not os.fspath(output) or (suffix != ".png" and not is_folder):
        raise UsageError(
            f"{quoted(os.fspath(output))} needs the suffix .npz for the outputs, .png for a picture,"
            " or none for a folder of pictures"
        )
    from tflite2tf.running.pictures import PictureDestination  # Pillow takes a while to load

    return PictureDestination(path, is_folder).save, None if is_folder else 2


def _save_outputs(destination: Destination, result: RunResult) -> RunResult:
    with destination.staged() as staging:
        write_outputs(staging, result.outputs)
    return result


def _run_original(file: ModelFile, options: Options, request: Request, is_exact: bool) -> RunResult:
    try:
        with started(LITERT):
            whole = typed_model(file)
            part = cut_down(copy_model(whole), options) if options.changed() else None
            session = Original(file, whole, part).session(is_exact=is_exact)
            samples, notes, accuracy = run_samples(session, request)  # which chooses the kernels
            asked_for = REFERENCE if is_exact else XNNPACK
            if session.kernels != asked_for:
                notes.insert(0, f"LiteRT's {'reference' if is_exact else 'default'} kernels cannot run this model.")
            return RunResult(file.label, session.runtime, samples, notes, accuracy)
    except NoKernels as error:
        refusal = printable(str(error))
    # LiteRT's wheel lacks MediaPipe's operators, among others, but an export has them.
    with tempfile.TemporaryDirectory(prefix="tflite2tf-") as scratch:
        export = open_export(convert(file, Path(scratch, "model"), **options.changed()).destination)
        try:
            result = _run_export(export, file.label, request._replace(signatures=()))
        except RuntimeUnavailable as error:
            raise RuntimeUnavailable(f"LiteRT cannot run it ({refusal}), and {error}") from error
    result.notes.insert(0, f"It ran as a {FORMATS[export.format].title}, because LiteRT cannot run it: {refusal}")
    return result


def _run_export(export: ExportFile, label: str, request: Request) -> RunResult:
    session_class = session_class_of(export)
    with started(session_class.worker_for(export)) as scratch:
        session = session_class(export, Setting(scratch, read_tflite))
        return RunResult(label, session.runtime, *run_samples(session, request))
