"""How the validator runs an export, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from tflite2tf.errors import UsageError
from tflite2tf.ir import Array, Model, Value
from tflite2tf.runtimes.export_file import ExportFile, ReadTflite
from tflite2tf.runtimes.worker import Worker

if TYPE_CHECKING:
    from tflite2tf.runtimes.session import Session

Named: TypeAlias = dict[str, Array]


class Setting(NamedTuple):
    """What a runner is told of one validation."""

    model: Model  # converted again with the export's options, which tells where each tensor lies in the export
    scratch: Path  # a folder that lasts as long as the validation
    resolver: str  # which of LiteRT's kernels are the reference
    read_tflite: ReadTflite


class Candidate(ABC):
    """The export under test. It is run in three ways, each with its own state: as users do, with inner tensors, and
    operator by operator. For the last, each tensor is pinned: its readers get LiteRT's value in place of the export's.
    """

    reachable: Collection[Value] = ()  # the inner tensors that it can give, and pin; known before its first call
    optimizer = ""  # the runtime's name, if `inner` turns off rewrites that `outputs` has on
    runs_in_parts = False  # it has no state, and `part` computes no more than it is asked for
    narrows_64_bits = False  # its runtime holds int64 in int32 and float64 in float32, and may give results so

    @abstractmethod
    def reset(self) -> None:
        """The next calls start from fresh state."""

    @abstractmethod
    def outputs(self, key: str, feeds: Named) -> Named: ...

    @abstractmethod
    def inner(
        self, key: str, feeds: Named, wanted: list[Value], pins: Mapping[Value, Array] | None
    ) -> tuple[dict[Value, Array], Named]:
        """The wanted tensors and the outputs. With `pins`, operators read those in place of what was computed.

        State counts as a reader: where a pinned tensor is stored, the next call gets the pin. But a recurrence's own
        state must not get the pin of its result.
        """

    def part(
        self, key: str, feeds: Named, wanted: list[Value], pins: Mapping[Value, Array] | None
    ) -> dict[Value, Array]:
        """Like `inner`, without the outputs. `pins` has only those that the wanted tensors are computed from."""
        return self.inner(key, feeds, wanted, pins)[0]

    def optimized(
        self, key: str, feeds: Named, wanted: list[Value], pins: Mapping[Value, Array], cuts: list[Value]
    ) -> tuple[dict[Value, Array], Named]:
        """Like `inner`, with the optimizers on. `cuts` are all that any call pins; no rewrite crosses them."""
        return self.inner(key, feeds, wanted, pins)

    def to_tflite(self) -> bytes:
        """The export after TFLiteConverter, if its runner `can_round_trip`."""
        raise NotImplementedError


class Runner(ABC):
    """A back end's part in a validation, and in `run`."""

    worker: Worker
    can_round_trip = False

    def worker_for(self, export: ExportFile) -> Worker:
        return self.worker

    @abstractmethod
    def candidate(self, export: ExportFile, setting: Setting) -> Candidate: ...

    def session(self, export: ExportFile, scratch: Path) -> "Session":
        """Loads the export by itself. `scratch` is a folder that lasts as long as the session."""
        raise UsageError(f"{export.format} files cannot be run")
