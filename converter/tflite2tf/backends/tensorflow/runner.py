"""Runs a SavedModel or a GraphDef for the validator."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from tflite2tf.backends.tensorflow.formats import SAVED_MODEL
from tflite2tf.backends.tensorflow.opening import GraphContents, open_saved_model
from tflite2tf.backends.tensorflow.program import Program, build_program
from tflite2tf.backends.tensorflow.saved_model import write_graph_style
from tflite2tf.backends.tensorflow.session import TensorFlowSession
from tflite2tf.backends.tensorflow.worker import TENSORFLOW
from tflite2tf.errors import UnsupportedError, UsageError
from tflite2tf.ir import Array, Value
from tflite2tf.runtimes.candidate import Candidate, Named, Runner, Setting
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.session import Session
from tflite2tf.runtimes.worker import RuntimeFailure


class TensorFlowRunner(Runner):
    worker = TENSORFLOW
    can_round_trip = True

    def session(self, export: ExportFile, scratch: Path) -> Session:
        return TensorFlowSession(export, self.worker)

    def candidate(self, export: ExportFile, setting: Setting) -> Candidate:
        try:
            program = build_program(setting.model, export.options, frozen=not export.contents.has_checkpoint)
        except UnsupportedError:
            if export.contents.signatures is None:  # nothing else could say which nodes are its inputs and outputs
                raise
            program = None  # another tool may have made the export
        return TensorFlowCandidate(export, program, setting)


class TensorFlowCandidate(Candidate):
    optimizer = "TensorFlow"

    def __init__(self, export: ExportFile, program: Program | None, setting: Setting) -> None:
        """`program` is a fresh conversion with the export's options, and says which node holds which tensor."""
        self._export, self._program, self._setting = export, program, setting
        # A trainable export hides its nodes in functions, so they are read from a plain copy that must agree with it.
        self._graph_style = self._write_graph_style() if program and export.options.trainable else None
        contents: GraphContents = (self._graph_style or export).contents
        self._is_stateful = program is None or bool(program.state.names)
        self.runs_in_parts = not self._is_stateful
        self._init_op = program.init_op.name if program and program.init_op else None
        self._carried = list(program.state.names.values()) if program and program.state.mode == "explicit" else []
        self._initial_state = list(program.signatures)[-1] if program and self._carried else ""
        self._states: dict[str, Named] = {}
        signatures = program.signatures if program else {}
        self._tensors = {
            value: tensor.name
            for ends in signatures.values()
            for value, tensor in ends.inner.items()
            if tensor.node.name in contents.nodes and tensor.node.op != "Placeholder"
        }
        self.reachable = self._tensors
        self._ends = {
            key: ({name: t.name for name, t in ends.inputs.items()}, {name: t.name for name, t in ends.outputs.items()})
            for key, ends in (signatures if contents.signatures is None else contents.signatures).items()
        }

    def reset(self) -> None:
        if self._is_stateful:
            self._states.clear()

    def outputs(self, key: str, feeds: Named) -> Named:
        if self._export.format != SAVED_MODEL.name:
            return self._run("plain", key, feeds, [], None)[1]
        results = self._run("signatures", key, feeds, [], None)[1]
        if self._graph_style:
            for name, data in self._run("graph-style signatures", key, feeds, [], None)[1].items():
                if name not in results or not np.array_equal(results[name], data, equal_nan=data.dtype.kind == "f"):
                    self.reachable = ()
        return results

    def inner(
        self, key: str, feeds: Named, wanted: list[Value], pins: Mapping[Value, Array] | None
    ) -> tuple[dict[Value, Array], Named]:
        return self._run("inner" if pins is None else "pinned", key, feeds, wanted, pins)

    def part(
        self, key: str, feeds: Named, wanted: list[Value], pins: Mapping[Value, Array] | None
    ) -> dict[Value, Array]:
        return self._run("inner" if pins is None else "pinned", key, feeds, wanted, pins, with_outputs=False)[0]

    def optimized(
        self, key: str, feeds: Named, wanted: list[Value], pins: Mapping[Value, Array], cuts: list[Value]
    ) -> tuple[dict[Value, Array], Named]:
        if not cuts and not wanted:
            return {}, self.outputs(key, feeds)
        if "optimized" not in self._states:
            self._load("optimized", cuts)
        return self._run("optimized", key, feeds, wanted, pins)

    def to_tflite(self) -> bytes:
        options = self._export.options
        if options.state == "explicit" and self._carried:
            raise UsageError("--round-trip cannot compare a model whose state is explicit")
        folder = self._export.path if self._export.format == SAVED_MODEL.name else self._write_graph_style().path
        keys, quantize = list(self._setting.model.signatures), options.quantization == "fake-quant"
        return bytes(TENSORFLOW.call("convert_to_tflite", str(folder), keys, quantize))

    def _write_graph_style(self) -> ExportFile:
        assert self._program is not None
        write_graph_style(self._program, self._setting.scratch / "graph_style")
        return open_saved_model(self._setting.scratch / "graph_style")

    def _run(
        self,
        slot: str,
        key: str,
        feeds: Named,
        wanted: list[Value],
        pins: Mapping[Value, Array] | None,
        with_outputs: bool = True,
    ) -> tuple[dict[Value, Array], Named]:
        if slot not in self._states:
            self._load(slot, self._tensors if slot == "pinned" else ())
        if key not in self._ends:
            raise RuntimeFailure(f"it has no signature {key!r}")
        self._states[slot] = self._states.pop(slot)  # they stand in the order of their last use
        inputs, outputs = self._ends[key][0], self._ends[key][1] if with_outputs else {}
        feeds = feeds | {name: data for name, data in self._states[slot].items() if name in inputs}
        if feeds.keys() != inputs.keys():
            raise RuntimeFailure(f"its inputs are {sorted(inputs)}, not {sorted(feeds)}")
        tensors: Named = {}
        if slot.endswith("signatures"):
            results: Named = TENSORFLOW.call("call_signature", slot, key, feeds)
        else:
            fed = {inputs[name]: data for name, data in feeds.items()}
            pinned = {self._tensors[value]: data for value, data in (pins or {}).items() if value in self._tensors}
            fetches = [*outputs.values(), *(self._tensors[value] for value in wanted)]
            tensors = TENSORFLOW.call("run_session", slot, fed, pinned, fetches)
            results = {name: tensors[tensor] for name, tensor in outputs.items()}
        self._states[slot].update((name, results[name]) for name in self._carried if name in results)
        return {value: tensors[self._tensors[value]] for value in wanted}, results

    def _load(self, slot: str, pinnable: Collection[Value]) -> None:
        path = str((self._export if slot == "signatures" else self._graph_style or self._export).path)
        if self._export.contents.has_checkpoint:
            # Each way of running holds the weights. Two are used side by side, and a trainable export's plain copy.
            for idle in list(self._states)[: -2 if self._graph_style else -1]:
                del self._states[idle]
            TENSORFLOW.call("unload", list(self._states))
        if slot.endswith("signatures"):
            TENSORFLOW.call("load_saved_model", slot, path)
        else:
            pinned = [self._tensors[value] for value in pinnable]
            TENSORFLOW.call("load_session", slot, path, self._init_op, pinned, slot in ("plain", "optimized"))
        self._states[slot] = {}
        if self._carried:
            self._run(slot, self._initial_state, {}, [], None)
