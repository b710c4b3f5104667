"""Runs a Keras export for the validator. A `.py` export is a program, and this runs it."""

from collections.abc import Mapping
from pathlib import Path

from tflite2tf.backends.keras.formats import PYTHON
from tflite2tf.backends.keras.opening import loadable_path
from tflite2tf.backends.keras.session import KerasSession
from tflite2tf.ir import Array, Value
from tflite2tf.options import KERAS_BACKENDS
from tflite2tf.runtimes.candidate import Candidate, Named, Runner, Setting
from tflite2tf.runtimes.carried_state import initial_state
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.session import Session
from tflite2tf.runtimes.worker import RuntimeFailure, Worker

WORKERS = {
    name: Worker("tflite2tf.backends.keras.child", f"Keras on {name}", KERAS_BACKEND=name) for name in KERAS_BACKENDS
}


class KerasRunner(Runner):
    worker = WORKERS[KERAS_BACKENDS[0]]

    def worker_for(self, export: ExportFile) -> Worker:
        return WORKERS[export.keras_backend or KERAS_BACKENDS[0]]

    def session(self, export: ExportFile, scratch: Path) -> Session:
        return KerasSession(export, self.worker_for(export), scratch)

    def candidate(self, export: ExportFile, setting: Setting) -> Candidate:
        return KerasCandidate(export, setting, self.worker_for(export))


class KerasCandidate(Candidate):
    narrows_64_bits = True

    def __init__(self, export: ExportFile, setting: Setting, worker: Worker) -> None:
        from tflite2tf.backends.keras.network import network_of
        from tflite2tf.backends.keras.wide_integers import wide_values
        from tflite2tf.backends.keras.writer import write_source

        (self._signature,) = setting.model.signatures.values()
        self._worker, self._states = worker, dict[str, list[Array]]()
        computed = [value for node in self._signature.graph.nodes if node.op != "Const" for value in node.outputs]
        wide = wide_values(self._signature)  # what is made of these is compared, and shows whether their low bits do
        self._values = [value for value in computed if value not in wide]
        fresh = network_of(setting.model, export.options, export.format == PYTHON.name, self._values)
        write_source(fresh, export.options, tapped_source := setting.scratch / "tapped.py")
        sums = {node.input(0) for node in fresh.fused_activations}
        before_activation = {tap for tap, value in enumerate(self._values) if value in sums}
        self._loading = (str(loadable_path(export.path, setting.scratch)), str(tapped_source), before_activation)
        self._taps: dict[Value, int] | None = None

    def _loaded_taps(self) -> dict[Value, int]:
        """The export is loaded by the first call, so that a failure to load is a failure of the export."""
        if self._taps is None:
            self.reachable = self._taps = {self._values[tap]: tap for tap in self._worker.call("load", *self._loading)}
        return self._taps

    def reset(self) -> None:
        self._states.clear()

    def outputs(self, key: str, feeds: Named) -> Named:
        self._loaded_taps()
        return self._named("plain", self._worker.call("call", self._ordered("plain", feeds)))

    def inner(
        self, key: str, feeds: Named, wanted: list[Value], pins: Mapping[Value, Array] | None
    ) -> tuple[dict[Value, Array], Named]:
        taps, slot = self._loaded_taps(), "inner" if pins is None else "pinned"
        pinned = {taps[value]: data for value, data in (pins or {}).items() if value in taps}
        found, results = self._worker.call(
            "call_with_taps", self._ordered(slot, feeds), {taps[v] for v in wanted}, pinned
        )
        return {value: found[taps[value]] for value in wanted if taps[value] in found}, self._named(slot, results)

    def _ordered(self, slot: str, feeds: Named) -> list[Array]:
        given = [feeds[name] for name in self._signature.inputs]
        if slot not in self._states:
            self._states[slot] = initial_state(self._signature, feeds)
        return [*given, *self._states[slot]]

    def _named(self, slot: str, results: list[Array]) -> Named:
        names, count = self._signature.outputs, len(self._signature.outputs) + len(self._signature.state)
        if len(results) != count:
            raise RuntimeFailure(f"it has {len(results)} outputs, not {count}")
        self._states[slot] = results[len(names) :]
        return dict(zip(names, results))
