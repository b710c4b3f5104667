"""What a back end is. Nothing outside its folder tests a format's name."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tflite2tf.backends.interfaces import SignatureInfo
from tflite2tf.ir import Model
from tflite2tf.options import Options

if TYPE_CHECKING:
    from tflite2tf.runtimes.export_file import ExportFile, ReadTflite
    from tflite2tf.runtimes.export_session import ExportSession
    from tflite2tf.runtimes.tuning import TunedReader


class Format(NamedTuple):
    name: str  # as --format takes it
    suffix: str  # none for a folder
    title: str  # completes "Wrote the ..."
    # The values that it takes for `quantization`, `state`, `weights_dtype`, `trainable`, `qdq_types` and
    # `builtins_only`, the default first. Without an entry, it takes only the default of `Options`. An entry for
    # `channels_first` only sets its default.
    choices: Mapping[str, tuple[Any, ...]]
    keeps_packed_files: bool = False
    has_one_signature: bool = False
    companion: Callable[[Path], Path] | None = None  # from an export's path, that of a file which may lie beside it


class Written(NamedTuple):
    """What a writer reports."""

    signatures: dict[str, SignatureInfo]
    init_op: str | None = None
    state: Collection[str] = ()
    notes: Collection[str] = ()


class Backend(ABC):
    """Every command imports each back end, so its methods import the rest of their folder only when they are called."""

    formats: tuple[Format, ...]
    keeps_operators = False  # it writes TFLite's own operators, so composites stay unless an option must see inside
    raises_layers = False  # its `restructure` does, after which a batch is put first in the outputs

    def mark_weights(self, model: Model, options: Options) -> Model:
        """Runs on the selected part, before any pass changes it. A format that can be tuned marks its tensors here."""
        return model

    def restructure(self, model: Model, options: Options, format: Format) -> Model:
        """Runs its own passes that come after dequantizing, and before the batch or the layout is changed."""
        return model

    def prepare(self, model: Model, options: Options) -> Model:
        """Runs its own passes that come after those that the options ask for."""
        return model

    @abstractmethod
    def write(self, model: Model, options: Options, format: Format, path: Path) -> Written:
        """Writes the export at `path`, which is in a staging folder but has the final name, and its companion."""

    def try_out(self, model: Model, options: Options, format: Format) -> None:  # noqa: B027
        """Raises what `write` would raise for this model, but writes nothing and starts no runtime."""

    @abstractmethod
    def wrote(self, path: Path, format: Format) -> bool:
        """Returns whether this is an earlier export, which --force may replace."""

    def owns(self, export: Path, entry: Path) -> bool:
        """Returns whether we wrote this file of an earlier export: an entry of its folder, or its companion."""
        return False

    @abstractmethod
    def snippet(self, format: Format, path: Path, written: Written) -> list[str]:
        """Returns lines of Python that load and call the export. The model's names appear only as string literals."""

    def open(self, path: Path, read_tflite: ReadTflite) -> ExportFile | None:
        """Reads what an export says of itself. None if the file is in no format that this back end can run."""
        return None

    def session_class(self) -> type[ExportSession] | None:
        """Returns the class of session that runs its exports, if they can be run."""
        return None

    def tuned_reader(self) -> TunedReader | None:
        """Returns what `update` reads the export with, if users can change its weights."""
        return None
