"""A Keras export that the user has trained: a saved `.keras` file, a source with its weights, or those alone."""

import json
import re
import zipfile
from pathlib import Path

import numpy as np

from tflite2tf.backends.keras import PYTHON, weights_path
from tflite2tf.backends.keras.archives import recorded_options
from tflite2tf.backends.keras.model_name import DEFAULTS, options_in
from tflite2tf.backends.keras.network import Network, network_of
from tflite2tf.backends.keras.opening import loadable_path, open_keras
from tflite2tf.backends.keras.runner import KerasRunner
from tflite2tf.backends.keras.source import source_text
from tflite2tf.backends.keras.writer import write_source
from tflite2tf.errors import UnsupportedError, UsageError, printable, quoted
from tflite2tf.files.archives import member_names
from tflite2tf.files.arrays import read_arrays
from tflite2tf.ir import Array, Model
from tflite2tf.options import RECORD_NAME
from tflite2tf.runtimes.candidate import ExportFile
from tflite2tf.runtimes.tuning import Tuned, TunedReader, changed_architecture, paired

_MODEL_NAME = re.compile(r'name="([\w-]+)",?\s*\)\s*if weights is not None')


class KerasReader(TunedReader):
    unties_gates = True

    def open(self, path: Path, original: Model) -> ExportFile | None:
        if path.name.endswith(".weights.h5"):
            raise UsageError(f"{printable(str(path))} does not say what model it is of; save it as a .keras file")
        if export := open_keras(path):
            name = _name_in_archive(path) if zipfile.is_zipfile(path) else _name_in_source(path)
            return export._replace(options=options_in(name, original)) if export.options == DEFAULTS else export
        if not any(name.endswith(".npy") for name in member_names(path)):
            return None
        arrays = read_arrays(path)
        name = next((name for name in arrays if name.startswith(RECORD_NAME)), "")
        arrays.pop(name, None)
        return ExportFile(path, PYTHON.name, recorded_options(path) or options_in(name, original), arrays)

    def read(self, export: ExportFile, model: Model, scratch: Path) -> Tuned:
        network = network_of(model, export.options, allows_classes=export.format == PYTHON.name)
        if export.contents is not None:
            return _from_arrays(export, network)
        write_source(network, export.options, fresh := scratch / "fresh.py")
        worker = KerasRunner().worker_for(export)
        difference, found = worker.call("tuned_weights", str(loadable_path(export.path, scratch)), str(fresh))
        if difference:
            raise changed_architecture(export, difference)
        return _from_weights(export, network, found)


def _name_in_archive(path: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            return str(json.loads(archive.read("config.json"))["config"]["name"])
    except (ValueError, LookupError, TypeError, zipfile.BadZipFile) as error:
        raise UsageError(f"{printable(str(path))} is damaged: its config.json cannot be read") from error


def _name_in_source(path: Path) -> str:
    return "".join(_MODEL_NAME.findall(path.read_text(encoding="utf-8", errors="replace"))[:1])


def _source_beside(weights: Path) -> Path | None:
    source = weights.with_name(weights.name.removesuffix(".weights.npz") + PYTHON.suffix)
    return source if weights_path(source) == weights and source.is_file() else None


def _from_weights(export: ExportFile, network: Network, found: dict[str, Array]) -> Tuned:
    weights = paired(export, network.arrays.weights, found)
    return Tuned([weight for weight in weights if weight.name not in network.arrays.idle])


def _from_arrays(export: ExportFile, network: Network) -> Tuned:
    found = dict(export.contents)
    tables = [table.load() for table in network.arrays.tables.values()]
    for name in [name for name in found if "/" not in name and tables]:
        table = found.pop(name)
        if not any(np.array_equal(table, other, equal_nan=True) for other in tables):
            raise UnsupportedError(f"{quoted(name)} is a table and no weight, and it has changed")
    source, warnings = _source_beside(export.path), []
    if source and source.read_bytes() != source_text(network).encode():
        warnings = [f"{printable(source.name)} has been edited; pass it, and not its weights, to have that checked"]
    return _from_weights(export, network, found)._replace(can_run=False, warnings=warnings)
