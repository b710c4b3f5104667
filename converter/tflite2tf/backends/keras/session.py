"""Runs a Keras export for `run`."""

from collections.abc import Mapping
from pathlib import Path

from tflite2tf.backends.keras.opening import loadable_path
from tflite2tf.cards import Port, Ports, annotated
from tflite2tf.ir import Array
from tflite2tf.runtimes.candidate import Named
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.session import Session
from tflite2tf.runtimes.worker import Worker


class KerasSession(Session):
    def __init__(self, export: ExportFile, worker: Worker, scratch: Path) -> None:
        self._worker, self.runtime = worker, f"Keras on {export.keras_backend}"
        *ends, self._layers = worker.call("load_whole", str(loadable_path(export.path, scratch)))
        ports = Ports(*({name: Port(dtype, shape, name) for name, dtype, shape in side} for side in ends))
        self._inputs = list(ports.inputs)
        self.card = annotated({"serving_default": ports}, export.card)

    def inner_tensors(self) -> Mapping[str, str]:
        return {name: name for name in self._layers}

    def call(self, key: str, feeds: Named, fetches: list[str]) -> list[Array]:
        return list(self._worker.call("fetch", [feeds[name] for name in self._inputs], tuple(fetches)))
