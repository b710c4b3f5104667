"""Loading and converting."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tflite2tf.analyses.meanings import metadata_lines
from tflite2tf.api.arguments import file_of, model_of, path_of, shows_options
from tflite2tf.api.results import ConversionResult
from tflite2tf.api.summary import notes
from tflite2tf.backends import backend_of, format_of, options_for
from tflite2tf.backends.protocol import Format
from tflite2tf.backends.suffixes import refuse_foreign_suffix
from tflite2tf.backends.tflite.formats import TFLITE
from tflite2tf.containers import ModelFile, Source
from tflite2tf.errors import UsageError, ValidationError, not_installed
from tflite2tf.files.destination import Destination, Kind
from tflite2tf.ir import Model
from tflite2tf.options import ConversionOptions, Options
from tflite2tf.planning import naming_sound_signatures, prepare, typed_model

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tflite2tf.api.labels import Labels
    from tflite2tf.validator.results import ValidationResult


def load(source: Source | Model, *, member: str | None = None) -> Model:
    """Returns the op graph of a model, with types and shapes inferred. Any operator loads."""
    return model_of(source, member)


@shows_options
def convert(
    source: Source | ModelFile | Model,
    destination: str | os.PathLike[str],
    *,
    member: str | None = None,
    format: str | None = None,
    force: bool = False,
    validate: bool = False,
    labels: Labels | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    sample_rate: int | None = None,
    **options: Unpack[ConversionOptions],
) -> ConversionResult:
    """Converts a model or container, its bytes, or an op graph. The options are those of `tflite2tf convert`.

    With `validate`, an export that differs from the original raises ValidationError and is not written.
    `labels`, `mean`, `std` and `sample_rate` go into the metadata of a .tflite.
    """
    path = path_of(destination, "the destination")
    chosen = format_of(path, format)
    if format is None:
        refuse_foreign_suffix(path)
    backend = backend_of(chosen)
    settings = options_for(chosen, options)
    if validate and backend.session_class() is None:
        raise UsageError(f"validation needs a format that can be run, which {chosen.name} is not")
    is_described = any(given is not None for given in (labels, mean, std, sample_rate))
    if is_described and chosen is not TFLITE:
        raise UsageError("--labels, --mean, --std and --sample-rate write metadata, which only a TFLite model has")
    original = model_of(source, member) if isinstance(source, Model) and not validate else file_of(source, member)

    file = None if isinstance(source, Model) or isinstance(original, Model) else original
    target: Destination | TfliteDestination
    if chosen is TFLITE:
        from tflite2tf.api.tflite_destination import TfliteDestination

        target = TfliteDestination(path, file, force, takes_any_suffix=True)
        original = target.without_companions(file) if file else original
    else:
        is_earlier = partial(backend.wrote, format=chosen)
        kind = Kind("export in this format", is_earlier, not chosen.suffix, backend.owns, chosen.companion)
        target = Destination(path, kind, force, filter(None, [file and file.source_path]))
    model = prepare(original if isinstance(original, Model) else typed_model(original), settings, chosen)
    if is_described:
        from tflite2tf.api.labels import labels_of
        from tflite2tf.backends.tflite.metadata import set_metadata

        set_metadata(model, labels=labels_of(labels), mean=mean, std=std, sample_rate=sample_rate)
    with target.staged(is_read_back=validate) as staging:
        result = _write(model, settings, chosen, staging)
        if validate and isinstance(original, ModelFile):
            result = result._replace(validation=_validated(original, staging))
    return result._replace(
        destination=target.path, notes=result.notes + target.notes, warnings=result.warnings + target.warnings
    )


@shows_options
def to_graph_def(model: Model | Source, *, member: str | None = None, **options: Unpack[ConversionOptions]) -> Any:
    """Returns the model as a `tf.compat.v1.GraphDef`. This imports TensorFlow, and leaves the op graph as it is."""
    from tflite2tf.backends.tensorflow.formats import GRAPH_DEF
    from tflite2tf.backends.tensorflow.graph_def import frozen_program, graph_def_message

    if find_spec("tensorflow") is None:
        raise UsageError(f"to_graph_def needs TensorFlow, but {not_installed('tensorflow')}")
    settings = options_for(GRAPH_DEF, options)
    prepared = prepare(model_of(model, member), settings, GRAPH_DEF)
    graph_def = graph_def_message(frozen_program(prepared, settings))

    from tensorflow.core.framework.graph_pb2 import GraphDef

    return GraphDef.FromString(graph_def.SerializeToString())


def _write(model: Model, options: Options, format: Format, path: Path) -> ConversionResult:
    with naming_sound_signatures(model):
        signatures, init_op, state, own_notes = backend_of(format).write(model, options, format, path)
    all_notes = [*metadata_lines(model), *own_notes, *notes(model, options, format)]
    return ConversionResult(path, format.name, signatures, init_op, list(state), all_notes, model.warnings)


def _validated(file: ModelFile, export: Path) -> ValidationResult:
    from tflite2tf.exports import open_export
    from tflite2tf.validator.validation import Request, validate_export

    result = validate_export(file, open_export(export), Request())
    if result.verdict == "differs":
        raise ValidationError(f"the export differs from {file.label}, and was not written: {result.reason}", result)
    return result
