"""What the sessions of all exports share."""

from abc import abstractmethod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tflite2tf.cards import Ports
from tflite2tf.errors import UsageError
from tflite2tf.ir import DType, Model, Signature
from tflite2tf.runtimes.export_file import ExportFile, ReadTflite
from tflite2tf.runtimes.kernels import REFERENCE
from tflite2tf.runtimes.session import Named, Session, Way
from tflite2tf.runtimes.worker import Worker
from tflite2tf.text.quoting import quoted


class Setting(NamedTuple):
    """What a session is told besides its export."""

    scratch: Path  # a folder that lasts as long as the session
    read_tflite: ReadTflite
    # The original, converted again with the export's options. The session then has taps for this op graph, and takes
    # the names of its signatures. Without it, the session goes by what the export says of itself.
    model: Model | None = None
    kernels: str = REFERENCE  # for an export that runs in LiteRT
    worker: Worker | None = None  # in place of the format's usual one, which holds only one model


class ExportSession(Session):
    can_round_trip = False  # it has `to_tflite`
    backend_format = ""  # if `--backend` says where it runs, the format of a temporary export for that

    def __init__(self, export: ExportFile, setting: Setting) -> None:
        """Leaves loading to the first call, so that an export which does not load is one that fails."""
        super().__init__()
        self._export = export
        self._setting = setting
        self._worker = setting.worker or self.worker_for(export)

    @staticmethod
    @abstractmethod
    def worker_for(export: ExportFile) -> Worker:
        """Returns the process in which the export runs."""

    @classmethod
    def named_weights(cls, export: ExportFile, setting: Setting) -> Named:
        """Returns the export's weights by its own names, in real numbers as far as it tells them."""
        return {}

    def to_tflite(self) -> bytes:
        """Returns the export after TFLiteConverter."""
        raise NotImplementedError

    def _first_state(self, way: Way, key: str, feeds: Named) -> Named:
        if self._setting.model is None:
            return _state_on_card(self.card[key], feeds)
        return _state_in_graph(self._setting.model.signatures[key], feeds)


def _state_in_graph(signature: Signature, feeds: Named) -> Named:
    """Returns the first state, with a copy for each row of the batch that is fed."""
    fed_sizes = {
        size: fed for name, value in signature.inputs.items() for size, fed in zip(value.shape or (), feeds[name].shape)
    }
    first = {}
    for state, value in zip(signature.state, signature.state_inputs.values()):
        array = state.initial.numpy()
        if value.shape and len(array):
            rows = value.shape[0] if isinstance(value.shape[0], int) else fed_sizes.get(value.shape[0], len(array))
            array = np.take(array, np.arange(rows) % len(array), axis=0)
        first[state.name] = array
    return first


def _state_on_card(ports: Ports, feeds: Named) -> Named:
    """Returns the first state that the export records, with a copy for each row of a free batch."""
    batched = [name for name, port in ports.inputs.items() if name in feeds and port.shape and port.shape[0] is None]
    rows = len(feeds[batched[0]]) if batched else 1
    first = {}
    for name, port in ports.inputs.items():
        if port.role != "state":
            continue
        if port.initial is None:
            raise UsageError(f"the export does not record what {quoted(name)} starts from; convert with --state reset")
        shape = [rows if size is None else size for size in port.shape or ()]
        first[name] = np.resize(np.array(port.initial, DType(port.dtype).numpy), shape)
    return first
