"""Validating."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tflite2tf.api.converting import convert
from tflite2tf.containers import ModelFile, Source, open_contents
from tflite2tf.errors import UsageError
from tflite2tf.files.destination import Destination
from tflite2tf.inputs import Data, Fitting
from tflite2tf.options import Options
from tflite2tf.validator.results import ValidationResult


def validate(
    source: Source,
    converted: str | os.PathLike[str] | None = None,
    *,
    member: str | None = None,
    data: Data | None = None,
    seed: int = 0,
    round_trip: bool = False,
    per_op: bool = False,
    report: str | os.PathLike[str] | None = None,
    backend: str | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    resize: str | None = None,
    sample_rate: int | None = None,
    **options: Any,
) -> ValidationResult:
    """Compares an export with LiteRT running `source`. Without `converted`, one is made with `convert`'s options.

    `backend` is where a Keras export runs. A difference is a result, not an exception: see `passed` and `verdict`.
    """
    # These load the machinery for child processes, which converting does not need.
    from tflite2tf.exports import on_keras_backend, open_export
    from tflite2tf.validator.html_report import REPORT, html_report
    from tflite2tf.validator.validation import Request, validate_export

    file, settings = _original(source, member, converted), Options.checked(options)
    fitting = Fitting.checked(mean, std, resize, sample_rate)
    if seed < 0:
        raise UsageError(f"the seed may not be negative, but is {seed}")
    page = None if report is None else Destination(Path(report), REPORT, force=True)
    with tempfile.TemporaryDirectory(prefix="tflite2tf-") as scratch:
        if converted is None:
            converted = convert(file, Path(scratch, "model.py" if backend else "model"), **options).destination
        export = open_export(Path(converted))
        if backend is not None:
            export = on_keras_backend(export, backend)
        export = export._replace(options=export.options._replace(**settings.changed()))
        result = validate_export(file, export, Request(data, seed, per_op or report is not None, round_trip, fitting))
    if page is not None:
        with page.staged() as staging:
            staging.write_text(html_report(result), encoding="utf-8")
    return result


def _original(source: Source, member: str | None, converted: str | os.PathLike[str] | None) -> ModelFile:
    """Converting all of a container names each export after its member, which then need not be named again."""
    contents = open_contents(source)
    if member is None and converted is not None and len(contents.members) > 1:
        namesakes = contents.matching(Path(converted).name) or contents.matching(Path(converted).stem)
        member = namesakes[0] if len(namesakes) == 1 else None
    return contents.open(member)
