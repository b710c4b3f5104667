"""A Keras export that the user has trained: a saved `.keras` file, a source with its weights, or those alone."""

import json
import re
import zipfile
from pathlib import Path

import numpy as np

from tflite2tf.backends.keras.archives import recorded_options
from tflite2tf.backends.keras.formats import PYTHON, weights_path
from tflite2tf.backends.keras.model_name import DEFAULTS, options_in
from tflite2tf.backends.keras.network import Network, network_of
from tflite2tf.backends.keras.opening import loadable_path, open_keras
from tflite2tf.backends.keras.runner import KerasRunner
from tflite2tf.backends.keras.source import source_text
from tflite2tf.backends.keras.writer import write_source
from tflite2tf.errors import UnsupportedError, UsageError, ValidationError
from tflite2tf.files.archives import member_names
from tflite2tf.files.arrays import read_arrays
from tflite2tf.ir import Array, Model
from tflite2tf.options import KERAS_BACKENDS, RECORD_NAME
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.tuning import ChangedArchitecture, Tuned, TunedReader, TunedWeight, paired
from tflite2tf.text.quoting import printable, quoted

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
        return ExportFile(path, PYTHON.name, recorded_options(path) or options_in(name, original), {}, arrays)

    def read(self, export: ExportFile, model: Model, scratch: Path) -> Tuned:
        network = network_of(model, export.options, allows_classes=export.format == PYTHON.name)
        if export.contents is None:
            return _from_model(export, network, scratch)
        source = _source_beside(export.path)
        if source is None or source.read_bytes() == source_text(network).encode():
            return _from_arrays(export, network)
        # The source may have been edited, and then the weights mean something else than they do in the original.
        with_source = export._replace(path=source.resolve(), contents=None, keras_backend=KERAS_BACKENDS[0])
        try:
            return _from_model(with_source, network, scratch)
        except ChangedArchitecture as error:
            raise ValidationError(
                f"the new file would not follow the model that {printable(export.path.name)} belongs to, so nothing"
                f" was written: {error}"
            ) from error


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


def _from_model(export: ExportFile, network: Network, scratch: Path) -> Tuned:
    write_source(network, export.options, fresh := scratch / "fresh.py")
    worker = KerasRunner().worker_for(export)
    difference, found = worker.call("tuned_weights", str(loadable_path(export.path, scratch)), str(fresh))
    if difference:
        raise ChangedArchitecture.of(export, difference)
    return Tuned(_weights(export, network, found), export)


def _from_arrays(export: ExportFile, network: Network) -> Tuned:
    found = dict(export.contents)
    tables = [table.load() for table in network.arrays.tables.values()]
    for name in [name for name in found if "/" not in name and tables]:
        table = found.pop(name)
        if not any(np.array_equal(table, other, equal_nan=True) for other in tables):
            raise UnsupportedError(f"{quoted(name)} is a table and no weight, and it has changed")
    return Tuned(_weights(export, network, found), None)


def _weights(export: ExportFile, network: Network, found: dict[str, Array]) -> list[TunedWeight]:
    weights = paired(export, network.arrays.weights, found)
    return [weight for weight in weights if weight.name not in network.arrays.idle]
