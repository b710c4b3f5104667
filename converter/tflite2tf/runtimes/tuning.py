"""How `update` reads an export whose weights the user has changed, whatever its format."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Array, Model
from tflite2tf.ir.constant import Derivation
from tflite2tf.ir.dims import format_shape
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.text.quoting import printable, quoted


class TunedWeight(NamedTuple):
    name: str  # in the export
    exported: Derivation  # how a conversion makes it
    data: Array  # what it is now


class Tuned(NamedTuple):
    weights: list[TunedWeight]
    runnable: ExportFile | None  # the model that has them; None if they come alone


class TunedReader(ABC):
    # A converter stores equal tensors once. These say which tensors of zeros the export has as separate weights.
    unties_biases = True  # of different layers
    unties_gates = False  # of a recurrent layer
    goes_by_names = False  # it has a weight for each name in the file, whatever the operators do with it

    @abstractmethod
    def open(self, path: Path, original: Model) -> ExportFile | None:
        """With the options that it was converted with, as far as it tells. None if it is another back end's."""

    @abstractmethod
    def read(self, export: ExportFile, model: Model, scratch: Path) -> Tuned:
        """`model` is the original, converted again with those options. Raises UnsupportedError if they differ."""


class ChangedArchitecture(UnsupportedError):
    """The tuned model differs from the original by more than its weights."""

    @staticmethod
    def of(export: ExportFile, difference: str) -> "ChangedArchitecture":
        return ChangedArchitecture(
            [
                f"{printable(export.path.name)} has another architecture than the original: {difference}",
                "only weights can go back into a file; a changed model goes through TFLiteConverter."
                " If it is unchanged, pass the options that it was converted with",
            ]
        )


def paired(export: ExportFile, exported: dict[str, Derivation], found: dict[str, Array]) -> list[TunedWeight]:
    """Both must have the same names and shapes."""
    for name, derivation in exported.items():
        if name not in found:
            raise ChangedArchitecture.of(export, f"it lacks the weight {quoted(name)}")
        if (shape := derivation.load().shape) != found[name].shape:
            sizes = f"{format_shape(found[name].shape)}, not {format_shape(shape)}"
            raise ChangedArchitecture.of(export, f"its weight {quoted(name)} is {sizes}")
    if added := [name for name in found if name not in exported]:
        raise ChangedArchitecture.of(export, f"the original has no weight {quoted(added[0])}")
    return [TunedWeight(name, derivation, found[name]) for name, derivation in exported.items()]
