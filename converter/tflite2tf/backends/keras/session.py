"""A Keras export in Keras. A `.py` export is a program, and this runs it."""

from collections.abc import Mapping
from functools import cached_property

from tflite2tf.backends.keras.formats import PYTHON
from tflite2tf.backends.keras.opening import loadable_path
from tflite2tf.backends.keras.workers import WORKERS
from tflite2tf.cards import Card, Port, Ports, annotated
from tflite2tf.ir import Model
from tflite2tf.options import KERAS_BACKENDS
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.export_session import ExportSession, Setting
from tflite2tf.runtimes.session import Mode, Named, Query, Results, Tap, Tensor
from tflite2tf.runtimes.worker import RuntimeFailure, Worker


class KerasSession(ExportSession):
    """Learns its taps only when the first call loads the export."""

    narrows_64_bits = True
    backend_format = PYTHON.name

    def __init__(self, export: ExportFile, setting: Setting) -> None:
        super().__init__(export, setting)
        self._path = str(loadable_path(export.path, setting.scratch))
        self._is_loaded = False
        if setting.model is not None:
            self._follow(setting.model)
        else:
            found, _ = self._description
            [ports] = self.card.values()
            self._inputs = _in_order(ports.inputs, found.inputs)
            self._outputs = _in_order(ports.outputs, found.outputs)

    def _follow(self, model: Model) -> None:
        """Writes a fresh conversion that lists its tensors, for the child to find them again in the export."""
        from tflite2tf.backends.keras.network import network_of
        from tflite2tf.backends.keras.wide_integers import wide_values
        from tflite2tf.backends.keras.writer import write_source

        [signature] = model.signatures.values()
        self._inputs = [*signature.inputs, *signature.state_inputs]
        self._outputs = [*signature.outputs, *signature.state_outputs]
        computed = [value for node in signature.graph.nodes if node.op != "Const" for value in node.outputs]
        wide = wide_values(signature)  # what is made of these is compared, and shows whether their low bits agree
        self._values = [value for value in computed if value not in wide]
        fresh = network_of(model, self._export.options, self._export.format == PYTHON.name, self._values)
        self._tapped_source = self._setting.scratch / "tapped.py"
        write_source(fresh, self._export.options, self._tapped_source)
        sums = {node.input(0) for node in fresh.fused_activations}
        self._before_activation = {tap for tap, value in enumerate(self._values) if value in sums}

    @staticmethod
    def worker_for(export: ExportFile) -> Worker:
        return WORKERS[export.keras_backend or KERAS_BACKENDS[0]]

    @property
    def runtime(self) -> str:
        return f"Keras on {self._export.keras_backend}"

    @cached_property
    def card(self) -> Card:
        found, _ = self._description
        return annotated({"serving_default": found}, self._export.card)

    def named_tensors(self) -> Mapping[str, Tensor]:
        _, layers = self._description
        return {name: name for name in layers}

    def float_tensors(self, key: str) -> Mapping[str, Tensor]:
        self._load()
        return {name: tap for tap, name in enumerate(self._worker.call("tap_layers"))}

    @classmethod
    def named_weights(cls, export: ExportFile, setting: Setting) -> Named:
        worker = setting.worker or cls.worker_for(export)
        return dict(worker.call("weights", str(loadable_path(export.path, setting.scratch))))

    @cached_property
    def _description(self) -> tuple[Ports, list[str]]:
        """The model's own inputs and outputs, and the names of its layers."""
        self._load()
        *sides, layers = self._worker.call("describe")
        return Ports(*({name: Port(dtype, shape, name) for name, dtype, shape in side} for side in sides)), layers

    def _load(self) -> None:
        if self._is_loaded:
            return
        if self._setting.model is None:
            self._worker.call("load", self._path)
        else:
            found = self._worker.call("load_with_taps", self._path, str(self._tapped_source), self._before_activation)
            if not self._export.has_unknown_layers:
                self.taps = {self._values[tap]: Tap(tap) for tap in found}
        self._is_loaded = True

    def _run(self, query: Query) -> Results:
        self._load()
        feeds = [query.feeds[name] for name in self._inputs]
        if query.way.mode is Mode.PLAIN:
            tensors, results = {}, self._worker.call("call", feeds)
        elif any(isinstance(tensor, str) for tensor in query.wanted):
            tensors, results = self._worker.call("call_with_layers", feeds, tuple(query.wanted))
        else:
            tensors, results = self._worker.call("call_with_taps", feeds, set(query.wanted), query.pins)
        if len(results) != len(self._outputs):
            raise RuntimeFailure(f"it has {len(results)} outputs, not {len(self._outputs)}")
        return Results(dict(zip(self._outputs, results)), tensors)


def _in_order(on_card: Mapping[str, Port], in_model: Mapping[str, Port]) -> list[str]:
    """Returns the card's names in the order of the model's list."""
    names = {port.tensor: name for name, port in on_card.items()}
    return [names[tensor] for tensor in in_model]
