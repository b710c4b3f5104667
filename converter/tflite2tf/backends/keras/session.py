"""Runs a Keras export for `run`."""

from collections.abc import Mapping
from pathlib import Path

from tflite2tf.backends.keras import weights_path
from tflite2tf.backends.keras.archives import record_in
from tflite2tf.backends.keras.opening import is_source, loadable_path
from tflite2tf.cards import CARD_NAME, Port, Ports, annotated, card_from_json
from tflite2tf.ir import Array
from tflite2tf.runtimes.candidate import ExportFile, Named
from tflite2tf.runtimes.session import Session
from tflite2tf.runtimes.worker import Worker


class KerasSession(Session):
    def __init__(self, export: ExportFile, worker: Worker, scratch: Path) -> None:
        self._worker, self.runtime = worker, f"Keras on {export.keras_backend}"
        recorded = record_in(weights_path(export.path) if is_source(export.path) else export.path, CARD_NAME)
        *ends, self._layers = worker.call("load_whole", str(loadable_path(export.path, scratch)))
        ports = Ports(*({name: Port(dtype, shape, name) for name, dtype, shape in side} for side in ends))
        self._inputs = list(ports.inputs)
        self.card = annotated({"serving_default": ports}, card_from_json(recorded or ""))

    def inner_tensors(self) -> Mapping[str, str]:
        return {name: name for name in self._layers}

    def call(self, key: str, feeds: Named, fetches: list[str]) -> list[Array]:
        return list(self._worker.call("fetch", [feeds[name] for name in self._inputs], tuple(fetches)))
