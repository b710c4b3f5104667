"""Runs an ONNX export for `run`."""

from collections.abc import Iterable, Mapping

from onnx import ValueInfoProto, helper

from tflite2tf.backends.onnx.files import read_model
from tflite2tf.cards import Port, Ports, annotated
from tflite2tf.ir import Array
from tflite2tf.runtimes.candidate import Named
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.session import Session
from tflite2tf.runtimes.worker import Worker


class OnnxSession(Session):
    runtime = "ONNX Runtime"

    def __init__(self, export: ExportFile, worker: Worker) -> None:
        model = read_model(export.path)
        assert model is not None
        self._path, self._worker = str(export.path), worker
        ports = Ports(_ports(model.graph.input), _ports(model.graph.output))
        self._outputs, self._names = set(ports.outputs), [name for node in model.graph.node for name in node.output]
        self.card = annotated({"serving_default": ports}, export.card)

    def inner_tensors(self) -> Mapping[str, str]:
        return {name: name for name in self._names}

    def call(self, key: str, feeds: Named, fetches: list[str]) -> list[Array]:
        inner = [name for name in fetches if name not in self._outputs]
        _, results = self._worker.call("run", "run", self._path, True, feeds, {}, inner)
        return [results[name] for name in fetches]


def _ports(infos: Iterable[ValueInfoProto]) -> dict[str, Port]:
    ports = {}
    for info in infos:
        kind = info.type.tensor_type
        dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type).name.replace("object", "string")
        sizes = tuple(size.dim_value if size.HasField("dim_value") else None for size in kind.shape.dim)
        ports[info.name] = Port(dtype, sizes if kind.HasField("shape") else None, info.name)
    return ports
