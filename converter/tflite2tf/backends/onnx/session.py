"""An ONNX export in ONNX Runtime."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from tflite2tf.cards import Card, Port, Ports, annotated
from tflite2tf.ir import Model
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.export_session import ExportSession, Setting
from tflite2tf.runtimes.session import Mode, Named, Query, Results, Tensor
from tflite2tf.runtimes.worker import RuntimeFailure, Worker

ONNX_RUNTIME = Worker("tflite2tf.backends.onnx.child", "ONNX Runtime")


class OnnxSession(ExportSession):
    """`onnx` is optional, so this module imports what needs it only once an export is opened."""

    optimizer = runtime = "ONNX Runtime"

    def __init__(self, export: ExportFile, setting: Setting) -> None:
        super().__init__(export, setting)
        self._has_qdq = False
        if setting.model is not None:
            self._follow(setting.model)
        else:
            [ports] = self.card.values()
            self._inputs = {name: port.tensor for name, port in ports.inputs.items()}
            self._outputs = {name: port.tensor for name, port in ports.outputs.items()}

    def _follow(self, model: Model) -> None:
        """Learns from a fresh conversion which tensor holds which value."""
        from onnx import GraphProto

        from tflite2tf.backends.onnx.native.dynamic_range import stays_quantized
        from tflite2tf.backends.onnx.program import build_program
        from tflite2tf.backends.onnx.serializing import Serialized
        from tflite2tf.backends.onnx.taps import find_taps

        [signature] = model.signatures.values()
        is_older = self._export.has_unknown_layers
        program = build_program(model, self._export.options, as_in_format_2=is_older)
        names = Serialized(program, signature, GraphProto()).names
        self._inputs = {name: names[x] for name, x in program.inputs.items()}
        self._outputs = {name: names[x] for name, x in program.outputs.items()}
        self.taps = find_taps(program.inner, {x: name for x, name in names.items() if name in self._export.contents})
        self._has_qdq = any(x.node.op == "QuantizeLinear" for x in names)
        if not is_older:
            kept = filter(stays_quantized, signature.graph.values())
            self.rounded_by_optimizer = {layer for weights in kept for layer in weights.readers}

    @staticmethod
    def worker_for(export: ExportFile) -> Worker:
        return ONNX_RUNTIME

    @cached_property
    def card(self) -> Card:
        graph = self._read_graph()
        return annotated({"serving_default": Ports(_ports(graph.input), _ports(graph.output))}, self._export.card)

    def named_tensors(self) -> Mapping[str, Tensor]:
        return {name: name for node in self._read_graph().node for name in node.output}

    def float_tensors(self, key: str) -> Mapping[str, Tensor]:
        from tflite2tf.backends.onnx.contents import float_tensors

        return float_tensors(self._export.path)

    @classmethod
    def named_weights(cls, export: ExportFile, setting: Setting) -> Named:
        from tflite2tf.backends.onnx.contents import named_weights

        return named_weights(export.path)

    def _read_graph(self) -> Any:
        from tflite2tf.backends.onnx.files import read_model

        model = read_model(self._export.path)
        assert model is not None
        return model.graph

    def _run(self, query: Query) -> Results:
        feeds = {tensor: query.feeds[name] for name, tensor in self._inputs.items()}
        slot, path = query.way.mode.value, str(self._export.path)
        found, results = self._worker.call("run", slot, path, self._optimizes(query), feeds, query.pins, query.wanted)
        if missing := [tensor for tensor in self._outputs.values() if tensor not in results]:
            raise RuntimeFailure(f"it has no output {missing[0]!r}")
        outputs = {name: results[tensor] for name, tensor in self._outputs.items()}
        return Results(outputs, dict(zip(query.wanted, found)))

    def _optimizes(self, query: Query) -> bool:
        if query.way.mode is Mode.INNER:
            return self._setting.model is None  # the optimizer spares a fetched tensor; only a comparison needs it off
        if query.way.mode is Mode.PINNED:
            # It is the optimizer that makes integer kernels of QDQ groups, and those are what users run.
            return self._has_qdq and all(tensor in query.pins for tensor in query.wanted)
        return True


def _ports(infos: Iterable[Any]) -> dict[str, Port]:
    from onnx import helper

    ports = {}
    for info in infos:
        kind = info.type.tensor_type
        dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type).name.replace("object", "string")
        sizes = tuple(size.dim_value if size.HasField("dim_value") else None for size in kind.shape.dim)
        ports[info.name] = Port(dtype, sizes if kind.HasField("shape") else None, info.name)
    return ports
