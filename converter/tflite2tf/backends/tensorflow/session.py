"""Runs a SavedModel or a GraphDef for `run`."""

import re
from collections.abc import Mapping
from typing import Any

from tflite2tf.backends.tensorflow.graph_def import read_graph_def
from tflite2tf.cards import Card, Port, Ports, annotated
from tflite2tf.ir import Array
from tflite2tf.lowering.builder.op_specs import dtype_codes
from tflite2tf.runtimes.candidate import Named
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.session import Session
from tflite2tf.runtimes.worker import Worker
from tflite2tf_schema.tensorflow import message

_SLOT = "run"
_WITHOUT_DATA = ("NoOp", "VarHandleOp", "AssignVariableOp", "Assert")


class TensorFlowSession(Session):
    runtime = "TensorFlow"

    def __init__(self, export: ExportFile, worker: Worker) -> None:
        self._path, self._worker, self._is_saved_model = export.path, worker, export.path.is_dir()
        self._loaded: set[str] = set()
        if self._is_saved_model:
            meta_graph = message("SavedModel").FromString((export.path / "saved_model.pb").read_bytes()).meta_graphs[0]
            nodes = meta_graph.graph_def.node
        else:
            read_graph_def(export.path, graph_def := message("GraphDef")())
            nodes = graph_def.node
        card = (
            annotated(_signatures(meta_graph), export.card)
            if self._is_saved_model
            else export.card or _loose_ends(nodes)
        )
        self._names = [node.name for node in nodes if node.op not in _WITHOUT_DATA and not export.options.trainable]
        self._init_op = next((n.name for n in nodes if n.op == "NoOp" and re.fullmatch(r"init(_\d+)?", n.name)), None)
        # The export has added this signature for its state.
        helpers = (key for key in card if re.fullmatch(r"(reset|initial)_state(_\d+)?", key) and not card[key].inputs)
        self._helper = max(helpers, default=None)
        self._signatures = card
        carried = card[self._helper].outputs if self._helper and export.options.state == "explicit" else {}
        self.card = {key: _with_state(ports, carried) for key, ports in card.items() if key != self._helper}

    def inner_tensors(self) -> Mapping[str, str]:
        return {name: f"{name}:0" for name in self._names}

    def start(self, key: str) -> Named:
        if self._helper is None:
            return {}
        outputs = self._signatures[self._helper].outputs
        return dict(zip(outputs, self.call(self._helper, {}, [port.tensor for port in outputs.values()])))

    def call(self, key: str, feeds: Named, fetches: list[str]) -> list[Array]:
        inputs, outputs = self._signatures[key]
        names = {port.tensor: name for name, port in outputs.items()}
        if self._is_saved_model and "load_session" not in self._loaded and names.keys() >= set(fetches):
            self._load("load_saved_model")
            named = {name: feeds[port.tensor] for name, port in inputs.items()}
            results = self._worker.call("call_signature", _SLOT, key, named)
            return [results[names[tensor]] for tensor in fetches]
        self._load("load_session", self._init_op, [], False)
        results = self._worker.call("run_session", _SLOT, feeds, {}, fetches)
        return [results[tensor] for tensor in fetches]

    def _load(self, how: str, *arguments: object) -> None:
        if how not in self._loaded:
            self._worker.call(how, _SLOT, str(self._path), *arguments)
            self._loaded.add(how)


def _port(tensor: str, dtype: int, shape: Any) -> Port:
    sizes = None if shape.unknown_rank else tuple(None if dim.size < 0 else dim.size for dim in shape.dim)
    return Port(next((str(name) for name, code in dtype_codes().items() if code == dtype), ""), sizes, tensor)


def _signatures(meta_graph: Any) -> Card:
    def ports(infos: Any) -> dict[str, Port]:
        return {name: _port(info.name, info.dtype, info.tensor_shape) for name, info in sorted(infos.items())}

    signatures = sorted(meta_graph.signature_def.items())
    return {key: Ports(ports(s.inputs), ports(s.outputs)) for key, s in signatures if not key.startswith("__")}


def _loose_ends(nodes: Any) -> Card:
    """For a GraphDef without a card: its placeholders, and the nodes that nothing reads."""
    read = {name.lstrip("^").partition(":")[0] for node in nodes for name in node.input}
    inputs = {
        node.name: _port(f"{node.name}:0", node.attr["dtype"].type, node.attr["shape"].shape)
        for node in nodes
        if node.op == "Placeholder"
    }
    unread = [node for node in nodes if node.name not in read and node.input and node.op not in _WITHOUT_DATA]
    outputs = {node.name: Port("", None, f"{node.name}:0") for node in unread if node.op != "ReadVariableOp"}
    helper = {"reset_state": Ports({}, {"done": outputs.pop("reset_state")})} if "reset_state" in outputs else {}
    return {"serving_default": Ports(inputs, outputs), **helper}


def _with_state(ports: Ports, carried: Mapping[str, Port]) -> Ports:
    return Ports(*({n: p._replace(role="state") if n in carried else p for n, p in side.items()} for side in ports))
