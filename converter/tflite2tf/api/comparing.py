"""Comparing any two models."""

from __future__ import annotations

import os
from collections.abc import Sequence

from tflite2tf.api.arguments import checked_seed, path_of
from tflite2tf.api.labels import Labels, labels_of
from tflite2tf.api.runnables import runnable_of
from tflite2tf.comparing.comparer import Request, compare_models
from tflite2tf.comparing.html_report import html_report
from tflite2tf.comparing.opening import Subject
from tflite2tf.comparing.results import ComparisonResult
from tflite2tf.containers import ModelFile, Source, open_contents
from tflite2tf.errors import InvalidModelError, UnsupportedError, UsageError
from tflite2tf.exports import on_keras_backend
from tflite2tf.files.destination import Destination
from tflite2tf.files.pages import REPORT
from tflite2tf.inputs import Data, Fitting
from tflite2tf.ir import Model
from tflite2tf.options import Options
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.worker import RuntimeFailure, RuntimeUnavailable
from tflite2tf.text.quoting import printable


def compare(
    a: Source | Model,
    b: Source | Model,
    *,
    member: str | None = None,
    member_b: str | None = None,
    data: Data | None = None,
    seed: int = 0,
    signature: str | Sequence[str] | None = None,
    labels: Labels | None = None,
    report: str | os.PathLike[str] | None = None,
    backend: str | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    resize: str | None = None,
    sample_rate: int | None = None,
) -> ComparisonResult:
    """Measures how far `b` is from `a`. Each is a model, its bytes, an op graph as it now is, or an export.

    `member` picks a model in each that is a container, and `member_b` another one in `b`. A difference is no error.
    """
    fitting = Fitting.checked(mean, std, resize, sample_rate)
    signatures = Options.checked({"signature": signature}).signature
    request = Request(data, fitting, checked_seed(seed), signatures, labels_of(labels))
    page = None if report is None else Destination(path_of(report, "the report"), REPORT, force=True)
    members = _members(a, b, member, member_b)
    files = _on_backend([runnable_of(a, members[0]), runnable_of(b, members[1])], backend)
    first, second = (
        Subject.of(file.label if isinstance(file, ModelFile) else printable(str(source)), file)
        for source, file in zip((a, b), files)
    )
    try:
        result = compare_models(first, second, request)
    except RuntimeUnavailable as error:
        raise UnsupportedError(str(error)) from error
    except RuntimeFailure as error:
        exports = [each.label for each in (first, second) if each.model is None]
        raise UsageError(f"{' or '.join(exports)} cannot be loaded: {error}") from error
    if page is not None:
        with page.staged() as staging:
            staging.write_text(html_report(result), encoding="utf-8")
    return result


def _members(
    a: Source | Model, b: Source | Model, member: str | None, member_b: str | None
) -> tuple[str | None, str | None]:
    """Returns the member of each. A name that is for both passes over the one that is no container."""
    if member is None or member_b is not None:
        return member, member_b
    if not _is_container(b):
        return member, None
    return (member if _is_container(a) else None), member


def _is_container(source: Source | Model) -> bool:
    try:
        return not isinstance(source, Model) and open_contents(source).is_container
    except InvalidModelError:  # it may be an export
        return False


def _on_backend(files: list[ModelFile | ExportFile], backend: str | None) -> list[ModelFile | ExportFile]:
    if backend is None:
        return files
    chosen = [
        on_keras_backend(file, backend) if isinstance(file, ExportFile) and file.keras_backend else file
        for file in files
    ]
    if not any(isinstance(file, ExportFile) and file.keras_backend for file in chosen):
        raise UsageError("--backend applies to Keras exports, and neither model is one")
    return chosen
