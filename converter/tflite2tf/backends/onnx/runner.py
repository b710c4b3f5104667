"""Runs an ONNX export for the validator."""

from collections.abc import Mapping
from pathlib import Path

from tflite2tf.ir import Array, Value
from tflite2tf.runtimes.candidate import Candidate, Named, Runner, Setting
from tflite2tf.runtimes.carried_state import initial_state
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.session import Session
from tflite2tf.runtimes.worker import RuntimeFailure, Worker

ONNX_RUNTIME = Worker("tflite2tf.backends.onnx.child", "ONNX Runtime")


class OnnxRunner(Runner):
    worker = ONNX_RUNTIME

    def session(self, export: ExportFile, scratch: Path) -> Session:
        from tflite2tf.backends.onnx.session import OnnxSession

        return OnnxSession(export, self.worker)

    def candidate(self, export: ExportFile, setting: Setting) -> Candidate:
        return OnnxCandidate(export, setting)


class OnnxCandidate(Candidate):
    optimizer = "ONNX Runtime"

    def __init__(self, export: ExportFile, setting: Setting) -> None:
        """A fresh conversion with the export's options says which tensor holds which value."""
        from onnx import GraphProto

        from tflite2tf.backends.onnx.program import build_program
        from tflite2tf.backends.onnx.serializing import Serialized
        from tflite2tf.backends.onnx.taps import find_taps

        (self._signature,) = setting.model.signatures.values()
        program = build_program(setting.model, export.options)
        self._names = names = Serialized(program, self._signature, GraphProto()).names
        self._inputs = {name: names[x] for name, x in program.inputs.items()}
        self._outputs = {name: names[x] for name, x in program.outputs.items()}
        self.reachable = self._taps = find_taps(program.inner, {x for x in names if names[x] in export.contents})
        self._path, self._states = str(export.path), dict[str, list[Array]]()
        self._has_qdq = any(x.node.op == "QuantizeLinear" for x in names)

    def reset(self) -> None:
        self._states.clear()

    def outputs(self, key: str, feeds: Named) -> Named:
        return self._run("plain", feeds, [], {}, optimizes=True)[1]

    def inner(
        self, key: str, feeds: Named, wanted: list[Value], pins: Mapping[Value, Array] | None
    ) -> tuple[dict[Value, Array], Named]:
        # It is the optimizer that makes integer kernels of QDQ groups, and those are what users run.
        optimizes = self._has_qdq and pins is not None and all(value in pins for value in wanted)
        return self._run("inner" if pins is None else "pinned", feeds, wanted, pins or {}, optimizes)

    def optimized(
        self, key: str, feeds: Named, wanted: list[Value], pins: Mapping[Value, Array], cuts: list[Value]
    ) -> tuple[dict[Value, Array], Named]:
        return self._run("optimized", feeds, wanted, pins, optimizes=True)

    def _run(
        self, slot: str, feeds: Named, wanted: list[Value], pins: Mapping[Value, Array], optimizes: bool
    ) -> tuple[dict[Value, Array], Named]:
        signature, taps = self._signature, self._taps
        if slot not in self._states:
            self._states[slot] = initial_state(signature, feeds)
        given = feeds | dict(zip(signature.state_inputs, self._states[slot]))
        fed = {tensor: given[name] for name, tensor in self._inputs.items()}
        pinned = {self._names[taps[v].tensor]: taps[v].pin(array) for v, array in pins.items() if v in taps}
        tapped = [self._names[taps[value].tensor] for value in wanted]
        found, results = ONNX_RUNTIME.call("run", slot, self._path, optimizes, fed, pinned, tapped)
        if missing := [tensor for tensor in self._outputs.values() if tensor not in results]:
            raise RuntimeFailure(f"it has no output {missing[0]!r}")
        self._states[slot] = [results[self._outputs[name]] for name in signature.state_outputs]
        try:
            inner = {value: taps[value].read(array) for value, array in zip(wanted, found)}
        except ValueError as error:
            raise RuntimeFailure(f"an inner tensor has another shape than it should: {error}") from error
        return inner, {name: results[self._outputs[name]] for name in signature.outputs}
