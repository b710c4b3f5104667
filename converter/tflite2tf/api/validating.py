"""Validating."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tflite2tf.api.arguments import checked_seed, file_of, path_of, shows_options
from tflite2tf.api.converting import convert
from tflite2tf.backends import DEFAULT_FORMAT, FORMATS, backend_of
from tflite2tf.backends.protocol import Format
from tflite2tf.containers import Contents, ModelFile, Source, open_contents
from tflite2tf.containers.kinds import PACKED_SUFFIXES
from tflite2tf.containers.mapping import chunks
from tflite2tf.containers.opening import NoModelError
from tflite2tf.errors import UsageError
from tflite2tf.files.destination import Destination
from tflite2tf.inputs import Data, Fitting
from tflite2tf.ir import Model
from tflite2tf.options import ConversionOptions, Options
from tflite2tf.validator.results import ValidationResult

if TYPE_CHECKING:
    from typing_extensions import Unpack


@shows_options
def validate(
    source: Source | Model,
    converted: str | os.PathLike[str] | None = None,
    *,
    member: str | None = None,
    format: str | None = None,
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
    **options: Unpack[ConversionOptions],
) -> ValidationResult:
    """Compares an export with LiteRT running `source`: a model, its bytes, or an op graph as it now is.

    Without `converted`, a temporary export is made, in `format` and with `convert`'s options. `backend` is where a
    Keras export runs. A difference is a result, not an exception: see `passed` and `verdict`.
    """
    # These load the machinery for child processes, which converting does not need.
    from tflite2tf.exports import on_keras_backend, open_export
    from tflite2tf.files.pages import REPORT
    from tflite2tf.validator.html_report import html_report
    from tflite2tf.validator.validation import Request, validate_export

    path = None if converted is None else path_of(converted, "the export")
    if path is not None and format is not None:
        raise UsageError("--format applies to the temporary export; one that is given is known by its contents")
    file = _original(source, member, path)
    overrides = Options.checked(options).changed()
    fitting = Fitting.checked(mean, std, resize, sample_rate)
    seed = checked_seed(seed)
    page = None if report is None else Destination(path_of(report, "the report"), REPORT, force=True)
    with tempfile.TemporaryDirectory(prefix="tflite2tf-") as scratch:
        if path is None:
            chosen = _temporary_format(format, backend)
            path = convert(file, Path(scratch, "model" + chosen.suffix), format=chosen.name, **options).destination
        export = open_export(_unpacked(path, file, Path(scratch)))
        if backend is not None:
            export = on_keras_backend(export, backend)
        export = export._replace(options=export.options._replace(**overrides))
        result = validate_export(file, export, Request(data, seed, per_op or report is not None, round_trip, fitting))
    if page is not None:
        with page.staged() as staging:
            staging.write_text(html_report(result), encoding="utf-8")
    return result


def _original(source: Source | Model, member: str | None, export: Path | None) -> ModelFile:
    """Opens the model. In a container, an export that is named after a member picks that one.

    So does a copy of the container in which one model differs.
    """
    if isinstance(source, Model) or member is not None or export is None:
        return file_of(source, member)
    contents = open_contents(source)
    if len(contents.members) == 1:
        return contents.open()
    copy = _container(export)
    meant = contents.changed_in(copy) if copy else contents.matching(export.name) or contents.matching(export.stem)
    return contents.open(meant[0] if len(meant) == 1 else None)


def _container(export: Path) -> Contents | None:
    """Returns the models of an export that is a bundle or C source."""
    if export.suffix.lower() in PACKED_SUFFIXES and export.is_file():
        with suppress(NoModelError):  # --format may have given another format that suffix
            return open_contents(export)
    return None


def _unpacked(export: Path, original: ModelFile, scratch: Path) -> Path:
    """Returns the export's path, or if it is a container, that of the model which stands for the original in it."""
    contents = _container(export)
    if contents is None:
        return export
    name = contents.counterpart(original.member.name) if original.member else None
    path = scratch / "unpacked.tflite"
    with path.open("wb") as stream:
        stream.writelines(chunks(memoryview(contents.open(name).data)))
    return path


def _temporary_format(name: str | None, backend: str | None) -> Format:
    if name is None and backend is None:
        return DEFAULT_FORMAT
    session_classes = {format.name: backend_of(format).session_class() for format in FORMATS.values()}
    runnable = [format for format, found in session_classes.items() if found]
    if name is None:
        return next(FORMATS[each.backend_format] for each in session_classes.values() if each and each.backend_format)
    if name not in runnable:
        raise UsageError(f"format must be one that can be run ({', '.join(runnable)}), not {name!r}")
    return FORMATS[name]
