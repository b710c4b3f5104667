"""An export on disk, as its back end has recognized it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from tflite2tf.cards import Card
from tflite2tf.ir import Model
from tflite2tf.options import Options
from tflite2tf.record.format import Json, Record

# The importer, for a back end whose exports are TFLite models themselves.
ReadTflite: TypeAlias = Callable[[Path | bytes], Model]


class ExportFile(NamedTuple):
    """What can be learnt of an export without running it."""

    path: Path
    format: str
    options: Options
    card: Card  # empty if the export has lost it
    contents: Any = None  # whatever its session has read, and will need again
    keras_backend: str | None = None  # where it is to run, if it is a Keras model
    origins: Json | None = None  # of its weights, if its record has them
    has_unknown_layers: bool = False  # another release generated them, so a name may mean another tensor than today

    @staticmethod
    def of(path: Path, format: str, record: Record, contents: Any = None) -> "ExportFile":
        return ExportFile(path.resolve(), format, record.options, record.card, contents, origins=record.origins)
