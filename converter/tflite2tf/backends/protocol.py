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
    from tflite2tf.runtimes.candidate import Runner
    from tflite2tf.runtimes.export_file import ExportFile, ReadTflite
    from tflite2tf.runtimes.tuning import TunedReader


class Format(NamedTuple):
    name: str  # as --format takes it
    suffix: str  # none for a folder
    title: str  # completes "Wrote the ..."
    # The values that it takes for `quantization`, `state`, `weights_dtype`, `trainable` and `qdq_types`, the default
    # first. Without an entry, it takes only the default of `Options`.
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
        """Its own passes that run after dequantizing, and before the batch or the layout is changed."""
        return model

    def prepare(self, model: Model, options: Options) -> Model:
        """Its own passes, which run after those that the options ask for."""
        return model

    @abstractmethod
    def write(self, model: Model, options: Options, format: Format, path: Path) -> Written:
        """`path` is in a staging folder, and has the final name. The format's companion goes beside it."""

    @abstractmethod
    def wrote(self, path: Path, format: Format) -> bool:
        """Whether this is an earlier export, which --force may replace."""

    def owns(self, export: Path, entry: Path) -> bool:
        """Whether an earlier export has this file from us: an entry of its folder, or its companion. Others stay."""
        return False

    @abstractmethod
    def snippet(self, format: Format, path: Path, written: Written) -> list[str]:
        """Lines of Python that load the export and call it. Names from the model appear only as string literals."""

    def open(self, path: Path, read_tflite: ReadTflite) -> ExportFile | None:
        """Reads what an export says of itself. None if the file is in no format that this back end can run."""
        return None

    def runner(self) -> Runner | None:
        """For the validator, if the export can be run."""
        return None

    def tuned_reader(self) -> TunedReader | None:
        """For `update`, if users can change the export's weights."""
        return None
