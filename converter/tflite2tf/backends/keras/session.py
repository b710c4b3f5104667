"""Runs a Keras export for `run`."""

import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

from tflite2tf.backends.keras import KERAS, PYTHON, weights_path
from tflite2tf.backends.keras.archives import member_names
from tflite2tf.cards import CARD_NAME, Port, Ports, annotated, card_from_json
from tflite2tf.ir import Array
from tflite2tf.runtimes.candidate import ExportFile, Named
from tflite2tf.runtimes.session import Session
from tflite2tf.runtimes.worker import Worker


class KerasSession(Session):
    def __init__(self, export: ExportFile, worker: Worker, scratch: Path) -> None:
        self._worker, self.runtime = worker, f"Keras on {export.keras_backend}"
        is_source, path = export.format == PYTHON.name, export.path
        recorded = _recorded_card(weights_path(path) if is_source else path)
        if not is_source and path.suffix != KERAS.suffix:  # which Keras insists on
            path = Path(shutil.copy(path, scratch / "export.keras"))
        *ends, self._layers = worker.call("load_whole", str(path), is_source)
        ports = Ports(*({name: Port(dtype, shape, name) for name, dtype, shape in side} for side in ends))
        self._inputs = list(ports.inputs)
        self.card = annotated({"serving_default": ports}, card_from_json(recorded))

    def inner_tensors(self) -> Mapping[str, str]:
        return {name: name for name in self._layers}

    def call(self, key: str, feeds: Named, fetches: list[str]) -> list[Array]:
        return list(self._worker.call("fetch", [feeds[name] for name in self._inputs], tuple(fetches)))


def _recorded_card(path: Path) -> bytes:
    if CARD_NAME not in member_names(path):
        return b""
    with zipfile.ZipFile(path) as archive:
        return archive.read(CARD_NAME)
