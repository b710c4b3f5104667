"""A PyTorch export in PyTorch. It is a program, and this runs it."""

from collections.abc import Mapping
from functools import cached_property, partial

import numpy as np

from tflite2tf.backends.torch.formats import weights_path
from tflite2tf.backends.torch.weights import is_safetensors, read_arrays, write_arrays
from tflite2tf.cards import Card
from tflite2tf.errors import UsageError
from tflite2tf.ir import Array, DType, Model
from tflite2tf.ir.axis_orders import inverse
from tflite2tf.record.format import RECORD_NAME
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.export_session import ExportSession, Setting
from tflite2tf.runtimes.session import Mode, Named, Query, Results, Tap, Tensor
from tflite2tf.runtimes.worker import RuntimeFailure, Worker
from tflite2tf.text.quoting import printable

PYTORCH = Worker("tflite2tf.backends.torch.child", "PyTorch")


class TorchSession(ExportSession):
    """Learns its taps in the first call, since it finds them by running the module."""

    runtime = "PyTorch"

    def __init__(self, export: ExportFile, setting: Setting) -> None:
        super().__init__(export, setting)
        self._is_loaded = False
        self._lacks_taps = setting.model is not None and not export.has_unknown_layers
        if setting.model is not None:
            [signature] = setting.model.signatures.values()
            self._inputs = [*signature.inputs, *signature.state_inputs]
            self._outputs = [*signature.outputs, *signature.state_outputs]
        else:
            [ports] = self.card.values()
            self._inputs = list(ports.inputs)
            self._outputs = list(ports.outputs)

    @staticmethod
    def worker_for(export: ExportFile) -> Worker:
        return PYTORCH

    @cached_property
    def card(self) -> Card:
        if not self._export.card:
            raise UsageError(
                f"{printable(weights_path(self._export.path).name)} is missing, or lacks the {RECORD_NAME} that says"
                " what the model takes; save the whole state_dict() of what build_model() returns"
            )
        return self._export.card

    def named_tensors(self) -> Mapping[str, Tensor]:
        return {name: name for name in self._layers}

    def float_tensors(self, key: str) -> Mapping[str, Tensor]:
        return {name: name for name, gives_floats in self._layers.items() if gives_floats}

    @classmethod
    def named_weights(cls, export: ExportFile, setting: Setting) -> Named:
        path = weights_path(export.path)
        arrays = read_arrays(path) if is_safetensors(path) else {}
        return {name: array for name, array in arrays.items() if name != RECORD_NAME}

    @cached_property
    def _layers(self) -> dict[str, bool]:
        """The modules' names, which a call on zeros shows."""
        [ports] = self.card.values()
        feeds = []
        for port in ports.inputs.values():
            sizes = port.default_shape or [1 if size is None else size for size in port.shape or ()]
            feeds.append(np.zeros(sizes, DType(port.dtype).numpy))
        self._load()
        return dict(self._worker.call("tap_layers", feeds))

    def _load(self) -> None:
        if not self._is_loaded:
            self._worker.call("load", str(self._export.path))
            self._is_loaded = True

    def _find_taps(self, model: Model, feeds: list[Array]) -> None:
        """Writes a fresh conversion that also returns its tensors, for the child to find them again in the export."""
        from tflite2tf.backends.torch.network import network_of
        from tflite2tf.backends.torch.source import tapped_source_of

        network = network_of(model)
        source = tapped_source_of(network)
        path = self._setting.scratch / f"tapped_{id(self)}.py"
        path.write_bytes(source.text)
        write_arrays(weights_path(path), source.weights | source.tables)
        held = list(network.held.items())
        taps = {}
        for tap in self._worker.call("find_taps", str(path), feeds, len(self._outputs)):
            value, (_, order) = held[tap]
            taps[value] = Tap(tap)
            if list(order) != sorted(order):
                taps[value] = Tap(tap, partial(np.transpose, axes=order), partial(np.transpose, axes=inverse(order)))
        self.taps = taps

    def _run(self, query: Query) -> Results:
        self._load()
        feeds = [query.feeds[name] for name in self._inputs]
        if self._lacks_taps and self._setting.model is not None:
            self._lacks_taps = False
            self._find_taps(self._setting.model, feeds)
        if query.way.mode is Mode.PLAIN:
            tensors, results = {}, self._worker.call("call", feeds)
        else:
            tensors, results = self._worker.call("call_with_taps", feeds, query.wanted, query.pins)
        if len(results) != len(self._outputs):
            raise RuntimeFailure(f"it has {len(results)} outputs, not {len(self._outputs)}")
        return Results(dict(zip(self._outputs, results)), tensors)
