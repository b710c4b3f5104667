"""Running a model or an export."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tflite2tf.analyses.label_files import parse_labels
from tflite2tf.api.converting import convert
from tflite2tf.backends import FORMATS, backend_of
from tflite2tf.containers import ModelFile, Source, open_source
from tflite2tf.errors import InvalidModelError, UnsupportedError, UsageError
from tflite2tf.exports import find_export, on_keras_backend
from tflite2tf.files.destination import Destination
from tflite2tf.inputs import Data, Fitting
from tflite2tf.options import Options
from tflite2tf.planning import typed_model
from tflite2tf.running.driving import Request, run_samples
from tflite2tf.running.original import NoKernels, OriginalSession
from tflite2tf.running.reading import Reading
from tflite2tf.running.results import RunResult
from tflite2tf.running.saving import RESULTS, write_outputs
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.worker import LITERT, RuntimeFailure, RuntimeUnavailable, exclusive_use
from tflite2tf.text.quoting import printable


def run(
    source: Source,
    data: Data | None = None,
    *,
    member: str | None = None,
    signature: str | Sequence[str] | None = None,
    outputs: str | Sequence[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    labels: str | os.PathLike[str] | Sequence[str] | None = None,
    top: int = 5,
    threshold: float | None = None,
    backend: str | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    resize: str | None = None,
    sample_rate: int | None = None,
) -> RunResult:
    """Runs a .tflite, a model in a container, or an export, in a child process. `output` is an .npz file to write."""
    if top < 1:
        raise UsageError(f"--top must be 1 or more, not {top}")
    options = Options.checked({"signature": signature, "outputs": outputs})
    fitting, reading = Fitting.checked(mean, std, resize, sample_rate), Reading(top, threshold)
    request = Request([] if data is None else data, fitting, reading, _labels(labels))
    if output is not None and Path(output).suffix.lower() != ".npz":
        raise UsageError(f"the outputs are saved as an .npz file, so {printable(str(output))} needs that suffix")
    target = None if output is None else Destination(Path(output), RESULTS, force=True)
    model = _opened(source, member)
    with exclusive_use(), tempfile.TemporaryDirectory(prefix="tflite2tf-") as scratch:
        try:
            if isinstance(model, ModelFile):
                if backend is not None:
                    raise UsageError("--backend applies to Keras exports, not to a .tflite")
                result = _run_original(model, options, request, Path(scratch))
            else:
                export = model if backend is None else on_keras_backend(model, backend)
                request = request._replace(signatures=options.signature, outputs=options.outputs)
                result = _run_export(export, request, Path(scratch))._replace(model=printable(str(source)))
        except RuntimeUnavailable as error:
            raise UnsupportedError(str(error)) from error
        except RuntimeFailure as error:
            raise UsageError(f"the model cannot be run on this data: {error}") from error
    if target is not None:
        with target.staged() as staging:
            write_outputs(staging, result.outputs)
    return result


def _labels(labels: str | os.PathLike[str] | Sequence[str] | None) -> tuple[str, ...] | None:
    if not isinstance(labels, str | os.PathLike):
        return None if labels is None else tuple(labels)
    try:
        return parse_labels(Path(labels).read_bytes(), str(labels))
    except OSError as error:
        raise UsageError(f"cannot read {printable(str(labels))}: {error.strerror}") from error


def _opened(source: Source, member: str | None) -> ModelFile | ExportFile:
    """A .tflite that we wrote is a model like any other."""
    try:
        return open_source(source, member)
    except InvalidModelError:
        path = Path(source) if isinstance(source, str | os.PathLike) else None
        export = find_export(path) if path and (path.is_file() or (path / "saved_model.pb").exists()) else None
        if export is None or FORMATS[export.format].suffix == ".tflite":
            raise
    if member is not None:
        raise UsageError("--member applies to containers, not to an export")
    return export


def _run_original(file: ModelFile, options: Options, request: Request, scratch: Path) -> RunResult:
    LITERT.start()
    session = OriginalSession(file, typed_model(file), options)
    try:
        samples, notes = run_samples(session, request._replace(signatures=options.signature))
        return RunResult(file.label, session.runtime, samples, notes)
    except NoKernels as error:
        refusal = str(error)
    finally:
        LITERT.release()
    # LiteRT's wheel lacks MediaPipe's operators, among others, but an export has them.
    export = find_export(convert(file, scratch / "model", **options.changed()).destination)
    assert export is not None
    try:
        result = _run_export(export, request, scratch)
    except RuntimeUnavailable as error:
        raise RuntimeUnavailable(f"LiteRT cannot run it ({printable(refusal)}), and {error}") from error
    result.notes.insert(0, f"It ran as a SavedModel, because LiteRT cannot run it: {printable(refusal)}")
    return result._replace(model=file.label)


def _run_export(export: ExportFile, request: Request, scratch: Path) -> RunResult:
    runner = backend_of(FORMATS[export.format]).runner()
    assert runner is not None
    worker = runner.worker_for(export)
    worker.start()
    try:
        session = runner.session(export, scratch)
        return RunResult(str(export.path), session.runtime, *run_samples(session, request))
    finally:
        worker.release()
