"""Creates or changes the metadata, in the form that MediaPipe's tasks accept."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from tflite2tf.analyses.described_ends import main_first
from tflite2tf.backends.tflite.metadata.detections import with_detection_entries
from tflite2tf.backends.tflite.metadata.following import follow_edits, followed_tables
from tflite2tf.backends.tflite.metadata.storing import store, stored_root
from tflite2tf.errors import InvalidModelError
from tflite2tf.ir import Model, Value
from tflite2tf_schema import metadata_tables as tables
from tflite2tf_schema.fields import Fields
from tflite2tf_schema.metadata import NAME
from tflite2tf_schema.tables import DamageError

if TYPE_CHECKING:
    from tflite2tf.inputs.fitting import Fitting

_FIRST_VERSION = "1.0.0"
_VERSION_WITH_AUDIO = "1.3.0"


def set_metadata(
    model: Model,
    *,
    labels: Sequence[str] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    resize: str | None = None,
    sample_rate: int | None = None,
    retrained: bool = False,
    outputs: Collection[Value] = (),
) -> None:
    """Records what is given for the main graph of a typed model, after following its edits. The rest stays.

    New labels replace the old ones and their translations. With `retrained`, the classes are other ones even if they
    are as many, so a score calibration goes too. With `outputs`, those get the labels, and no others do. Raises
    UsageError for what does not fit the model.
    """
    from tflite2tf.inputs.fitting import Fitting  # a plain conversion loads this file too

    fitting = Fitting.checked(mean, std, resize, sample_rate)
    follow_edits(model)
    if labels is None and fitting == Fitting():
        return
    try:
        _describe(model, labels, fitting._replace(resize=resize or ""), retrained, outputs)  # "" if it is not given
    except DamageError as error:
        raise InvalidModelError(f"its {NAME} is damaged, so it cannot be changed: {error}") from error


def _describe(
    model: Model, labels: Sequence[str] | None, fitting: Fitting, retrained: bool, labelled: Collection[Value]
) -> None:
    from tflite2tf.backends.tflite.metadata.feeding import with_described_inputs
    from tflite2tf.backends.tflite.metadata.labels import with_new_labels

    old_root = stored_root(model)
    root = old_root or Fields(tables.MODEL)
    graphs = main_first(model)
    (table, *others), _ = followed_tables(model, root)
    table = with_detection_entries(table, graphs[0])
    outputs = [  # MediaPipe crashes on an output without a name
        entry if "name" in entry else entry.replace(name=value.name)
        for entry, value in zip(table["output_tensor_metadata"], graphs[0].outputs)
    ]
    table = with_described_inputs(model, graphs[0], table.replace(output_tensor_metadata=outputs), fitting)
    if labels is not None:
        described = root.replace(subgraph_metadata=[table, *others])
        table = with_new_labels(model, graphs[0], described, labels, retrained, labelled)
    root = root.replace(subgraph_metadata=[table, *others], min_parser_version=_parser_version(root, table))
    store(model, root, graphs[: 1 + len(others)], old_root)


def _parser_version(root: Fields, table: Fields) -> str:
    """Returns the version that the metadata asks for, or the one that knows all that was added to it."""
    has_audio = any(entry["content"]["type"] == tables.AUDIO for entry in table["input_tensor_metadata"])
    needed = _VERSION_WITH_AUDIO if has_audio else _FIRST_VERSION
    versions: list[str] = [root["min_parser_version"], needed]
    return max(versions, key=lambda version: [part.zfill(9) for part in version.split(".")])
