"""How `update` reads an export whose weights the user has changed, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Array, Constant, Model
from tflite2tf.ir.constant import Derivation
from tflite2tf.ir.dims import format_shape
from tflite2tf.record.file_tensors import Untying
from tflite2tf.record.format import Json
from tflite2tf.record.rebuilding import rebuilt
from tflite2tf.record.steps import checksum
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.text.quoting import printable, quoted


class Original(NamedTuple):
    """The part of the original file that the tuned export's options select."""

    structure: str  # its fingerprint
    tensors: Mapping[tuple[int, int], Constant]  # its real numbers, by the operator's number and the operand's position
    convert: Callable[[], Model]  # prepares it for the export's format again

    def origins_in(self, export: ExportFile) -> Json | None:
        """Returns what the export records of its weights, if it was made from a model with these operators."""
        is_of_this_model = export.origins is not None and export.origins.get("structure") == self.structure
        return export.origins if is_of_this_model else None


class TunedWeight(NamedTuple):
    name: str  # in the export
    exported: Derivation  # how the conversion made it
    data: Array  # what it is now


class Clamps(Enum):
    """Whether the tuned model clamps each activation to the range that it has in a quantized original."""

    KEPT = "kept"
    DROPPED = "dropped"  # it was trained without those that only mark a range
    UNKNOWN = "unknown"  # the weights belong to no model


class Tuned(NamedTuple):
    weights: list[TunedWeight]
    runnable: ExportFile | None  # the model that has them; None if they come alone
    fake_quantized: Sequence[Constant] = ()  # what training has kept on its codes
    is_vouched_for: bool = True  # if not, only running it shows whether its layers and its record are as they were
    clamps: Clamps = Clamps.KEPT


class Converted(NamedTuple):
    """A tuned model of any architecture, as a float .tflite whose signature numbers the ends."""

    path: Path
    inputs: list[str]  # the model's own names for them
    outputs: list[str]
    call: Callable[[list[Array]], list[Array]]  # runs the model itself


class TunedReader(ABC):
    untying = Untying()

    @abstractmethod
    def open(self, path: Path, original: Model) -> ExportFile | None:
        """Returns the export, with its options as far as it tells them. None if it is another back end's."""

    @abstractmethod
    def read(self, export: ExportFile, original: Original, scratch: Path) -> Tuned:
        """Pairs its weights with the original's tensors. Raises UnsupportedError if the two models differ."""

    def can_convert(self, export: ExportFile) -> bool:
        """Tells whether `convert` takes the export, which is the way back for one with a changed architecture."""
        return False

    def convert(
        self, export: ExportFile, fresh: Callable[[], Model], shapes: list[tuple[int | None, ...]], scratch: Path
    ) -> Converted:
        """`fresh` prepares the original for the export's format again, and `shapes` are those of its inputs."""
        raise NotImplementedError


class ChangedArchitecture(UnsupportedError):
    """The tuned model differs from the original by more than its weights."""

    @staticmethod
    def of(export: ExportFile, difference: str) -> "ChangedArchitecture":
        return ChangedArchitecture(
            [
                f"{printable(export.path.name)} has another architecture than the original: {difference}",
                "pass a changed model as a .keras file, a .py source or a float .tflite."
                " If it is unchanged, pass the options that it was converted with",
            ]
        )


def traced(export: ExportFile, origins: Json, original: Original, found: Mapping[str, Array]) -> Tuned:
    """Pairs the arrays that were `found` in a tuned export with the original's tensors, as `origins` say."""
    exported, fake_quantized = rebuilt(origins, original.tensors)
    require_shapes(export, {name: weight.shape for name, weight in exported.items()}, found)
    unstored = {name: weight.checksum for name, weight in exported.items() if weight.checksum is not None}
    if changed := [name for name in unstored if checksum(found[name]) != unstored[name]]:
        raise UnsupportedError(map(unstored_weight, changed))
    weights = [TunedWeight(name, each.derivation, found[name]) for name, each in exported.items() if each.derivation]
    return Tuned(weights, export, fake_quantized)


def unstored_weight(name: str) -> str:
    return f"{quoted(name)} has changed, but the file does not store it; keep it frozen in training"


def require_shapes(export: ExportFile, shapes: Mapping[str, tuple[int, ...]], found: Mapping[str, Array]) -> None:
    """Raises ChangedArchitecture unless the arrays have just these names and shapes."""
    for name, shape in shapes.items():
        if name not in found:
            raise ChangedArchitecture.of(export, f"it lacks the weight {quoted(name)}")
        if shape != found[name].shape:
            sizes = f"{format_shape(found[name].shape)}, not {format_shape(shape)}"
            raise ChangedArchitecture.of(export, f"its weight {quoted(name)} is {sizes}")
    if added := [name for name in found if name not in shapes]:
        raise ChangedArchitecture.of(export, f"the original has no weight {quoted(added[0])}")
