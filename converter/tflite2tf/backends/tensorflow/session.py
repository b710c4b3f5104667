"""A SavedModel or a GraphDef in TensorFlow."""

import re
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from tflite2tf.backends.tensorflow.graph_def import read_graph_def
from tflite2tf.backends.tensorflow.opening import open_saved_model
from tflite2tf.backends.tensorflow.ports import float_nodes, gives_data, loose_ends, signature_ports
from tflite2tf.backends.tensorflow.program import Program, build_program
from tflite2tf.backends.tensorflow.saved_model import write_graph_style
from tflite2tf.backends.tensorflow.worker import TENSORFLOW
from tflite2tf.cards import Card, Port, Ports, annotated
from tflite2tf.errors import UnsupportedError, UsageError
from tflite2tf.ir import Model
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.export_session import ExportSession, Setting
from tflite2tf.runtimes.session import (
    Mode,
    Named,
    Query,
    Results,
    Tap,
    Tensor,
    Way,
    missing_signature,
    require_inputs,
)
from tflite2tf.runtimes.worker import Worker
from tflite2tf_schema.tensorflow import message

_STATE_SIGNATURE = re.compile(r"(reset|initial)_state(_\d+)?")  # which an export adds for its state
_INIT_OP = re.compile(r"init(_\d+)?")
_PLAIN_COPY = "plain copy"  # the slot of its signatures


class TensorFlowSession(ExportSession):
    optimizer = runtime = "TensorFlow"
    can_round_trip = True

    def __init__(self, export: ExportFile, setting: Setting) -> None:
        super().__init__(export, setting)
        self._is_saved_model = export.contents.signatures is not None
        self._program: Program | None = None
        # A trainable export hides its nodes in functions, so they are read from a plain copy that must agree with it.
        self._plain_copy: ExportFile | None = None
        self._signatures: Card = {}
        self._init_op: str | None = None
        self._starter: str | None = None  # the signature that clears the state, or gives the first
        self._state_names: Collection[str] = ()  # of the state that is carried
        self._reloads = False  # to clear the state; a validation does not rely on the export's own way to do that
        self._slots: dict[str, None] = {}  # what the child has loaded, in the order of the last use
        if setting.model is None:
            self._read_export()
        else:
            self._follow(setting.model)

    def _read_export(self) -> None:
        export = self._export
        if self._is_saved_model:
            found = signature_ports(export.contents.signatures)
            self._signatures = annotated({key: found[key] for key in found if not key.startswith("__")}, export.card)
        else:
            self._signatures = export.card or loose_ends(self._nodes)
        self._init_op = next((n.name for n in self._nodes if n.op == "NoOp" and _INIT_OP.fullmatch(n.name)), None)
        without_inputs = (key for key, ports in self._signatures.items() if not ports.inputs)
        self._starter = max(filter(_STATE_SIGNATURE.fullmatch, without_inputs), default=None)
        if self._starter and export.options.state == "explicit":
            self._state_names = self._signatures[self._starter].outputs
        self.runs_in_parts = self._starter is None

    def _follow(self, model: Model) -> None:
        """Learns from a fresh conversion which node holds which value."""
        contents = self._export.contents
        try:
            program = self._program = build_program(model, self._export.options, frozen=not contents.has_checkpoint)
        except UnsupportedError:
            if not self._is_saved_model:  # nothing else could say which nodes are its inputs and outputs
                raise
            self._signatures = signature_ports(contents.signatures)  # another tool may have made the export
            self._reloads = True
            return
        if self._export.options.trainable:
            self._plain_copy = self._write_plain_copy()
            contents = self._plain_copy.contents
        self._signatures = signature_ports(contents.signatures) if self._is_saved_model else _program_ports(program)
        self._init_op = program.init_op.name if program.init_op else None
        self._reloads = bool(program.state.names)
        self.runs_in_parts = not program.state.names
        if program.state.names and program.state.mode == "explicit":
            self._state_names = list(program.state.names.values())
            self._starter = list(program.signatures)[-1]
        self.taps = {
            value: Tap(tensor.name)
            for ends in program.signatures.values()
            for value, tensor in ends.inner.items()
            if tensor.node.name in contents.nodes and tensor.node.op != "Placeholder"
        }

    @staticmethod
    def worker_for(export: ExportFile) -> Worker:
        return TENSORFLOW

    @cached_property
    def card(self) -> Card:
        def with_roles(ports: dict[str, Port]) -> dict[str, Port]:
            return ports | {name: ports[name]._replace(role="state") for name in self._state_names if name in ports}

        return {key: Ports(*map(with_roles, ports)) for key, ports in self._signatures.items() if key != self._starter}

    def named_tensors(self) -> Mapping[str, Tensor]:
        if self._export.options.trainable:
            return {}
        return {node.name: f"{node.name}:0" for node in self._nodes if gives_data(node)}

    def float_tensors(self, key: str) -> Mapping[str, Tensor]:
        names = [] if self._export.options.trainable else float_nodes(self._nodes, self._signatures[key])
        return {name: f"{name}:0" for name in names}

    @classmethod
    def named_weights(cls, export: ExportFile, setting: Setting) -> Named:
        worker = setting.worker or cls.worker_for(export)
        return dict(worker.call("weights", str(export.path), export.contents.has_checkpoint))

    @cached_property
    def _nodes(self) -> Any:
        if self._is_saved_model:
            saved_model = message("SavedModel").FromString((self._export.path / "saved_model.pb").read_bytes())
            return saved_model.meta_graphs[0].graph_def.node
        graph_def = message("GraphDef")()
        read_graph_def(self._export.path, graph_def)
        return graph_def.node

    def to_tflite(self) -> bytes:
        assert self._setting.model is not None
        if self._state_names:
            raise UsageError("--round-trip cannot compare a model whose state is explicit")
        folder = self._export.path if self._is_saved_model else self._write_plain_copy().path
        keys = list(self._setting.model.signatures)
        quantize = self._export.options.quantization == "fake-quant"
        return bytes(self._worker.call("convert_to_tflite", str(folder), keys, quantize))

    def _write_plain_copy(self) -> ExportFile:
        assert self._program is not None
        folder = self._setting.scratch / "graph_style"
        write_graph_style(self._program, folder)
        return open_saved_model(folder)

    def reset(self) -> None:
        super().reset()
        if self._reloads:
            self._slots.clear()

    def _first_state(self, way: Way, key: str, feeds: Named) -> Named:
        if self._starter is None:
            return {}
        outputs = self._run(Query(way, self._starter, {}, [], {}, None)).outputs
        return {name: outputs[name] for name in self._state_names if name in outputs}

    def _run(self, query: Query) -> Results:
        if query.key not in self._signatures:
            raise missing_signature(query.key)
        inputs, outputs = self._signatures[query.key]
        # A signature takes only the state that it uses.
        feeds = {name: x for name, x in query.feeds.items() if name in inputs or name not in self._state_names}
        require_inputs(inputs, feeds)
        if self._is_saved_model and query.way.mode is Mode.PLAIN:
            return Results(self._call_signature(query.key, feeds), {})
        if self.runs_in_parts and query.outputs is not None:
            outputs = {name: outputs[name] for name in query.outputs}
        fed = {inputs[name].tensor: array for name, array in feeds.items()}
        fetches = [*(port.tensor for port in outputs.values()), *query.wanted]
        tensors = self._worker.call("run_session", self._graph_slot(query.way), fed, query.pins, fetches)
        return Results({name: tensors[port.tensor] for name, port in outputs.items()}, tensors)

    def _call_signature(self, key: str, feeds: Named) -> Named:
        def call(slot: str, export: ExportFile) -> Named:
            self._use(slot, "load_saved_model", str(export.path))
            return dict(self._worker.call("call_signature", slot, key, feeds))

        outputs = call(Mode.PLAIN.value, self._export)
        if self._plain_copy:
            for name, array in call(_PLAIN_COPY, self._plain_copy).items():
                if name not in outputs or not np.array_equal(outputs[name], array, equal_nan=array.dtype.kind == "f"):
                    self.taps = {}  # the copy's inner tensors say nothing of this export
        return outputs

    def _graph_slot(self, way: Way) -> str:
        """Returns the slot that has the graph for this way of running it."""
        pinnable = [tap.tensor for tap in self.taps.values()] if way.mode is Mode.PINNED else list(way.cuts)
        # A graph that is run by itself is called too seldom to repay Grappler's time.
        optimized = way.mode in (Mode.PLAIN, Mode.OPTIMIZED) and self._setting.model is not None
        path = str((self._plain_copy or self._export).path)
        self._use(way.mode.value, "load_session", path, self._init_op, pinnable, optimized)
        return way.mode.value

    def _use(self, slot: str, loader: str, *arguments: object) -> None:
        """Has the child load the slot, unless it has."""
        if slot not in self._slots:
            if self._export.contents.has_checkpoint:
                # Two slots are used side by side, and a trainable export's plain copy. Those of the graph share the
                # weights of a SavedModel that was loaded before them, so that one starts alone.
                starts_alone = slot == Mode.PLAIN.value and self.runs_in_parts
                self._keep_slots([] if starts_alone else list(self._slots)[-2 if self._plain_copy else -1 :])
            self._worker.call(loader, slot, *arguments)
        self._slots.pop(slot, None)
        self._slots[slot] = None

    def _keep_slots(self, kept: list[str]) -> None:
        self._slots = dict.fromkeys(kept)
        self._worker.call("unload", kept)

    def make_room(self) -> None:
        if self._export.contents.has_checkpoint:
            self._keep_slots([])


def _program_ports(program: Program) -> Card:
    def ports(tensors: Mapping[str, Any]) -> dict[str, Port]:
        return {name: Port(str(tensor.dtype), None, tensor.name) for name, tensor in tensors.items()}

    return {key: Ports(ports(ends.inputs), ports(ends.outputs)) for key, ends in program.signatures.items()}
