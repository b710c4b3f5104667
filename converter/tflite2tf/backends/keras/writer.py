"""Writes the source and its weights; or has Keras, in a child process, save the model that they build."""

import tempfile
from importlib.util import find_spec
from pathlib import Path

from tflite2tf.backends.interfaces import model_signatures
from tflite2tf.backends.keras.archives import write_keras_file, write_weights
from tflite2tf.backends.keras.formats import weights_path
from tflite2tf.backends.keras.network import Network, network_of
from tflite2tf.backends.keras.source import source_text
from tflite2tf.backends.keras.stored_arrays import keras_type
from tflite2tf.backends.keras.versions import version_warnings
from tflite2tf.backends.keras.wide_integers import require_32_bits
from tflite2tf.backends.protocol import Written
from tflite2tf.backends.source.origins import with_source
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Model
from tflite2tf.options import KERAS_BACKENDS, Options
from tflite2tf.record.describing import origins_of
from tflite2tf.record.format import Json, Record
from tflite2tf.record.steps import checksum


def write(model: Model, options: Options, path: Path, as_source: bool) -> Written:
    network = network_of(model, options, allows_classes=as_source)
    assumptions = require_32_bits(network.signature)
    model.warnings += version_warnings()
    if as_source:
        write_source(network, options, path)
    else:
        _save_with_keras(network, options, path)
    signatures = model_signatures(model)
    for ends in signatures.values():
        for infos, names in zip(ends, (network.input_names, network.output_names)):
            for (key, info), name in zip(infos.items(), names):
                infos[key] = info._replace(tensor=name, dtype=keras_type(DType(info.dtype)))
    state = [state.name for state in network.signature.state]
    return Written(signatures, state=state, notes=[*_notes(network, as_source), *assumptions])


def try_out(model: Model, options: Options, as_source: bool) -> None:
    require_32_bits(network_of(model, options, allows_classes=as_source).signature)


def write_source(network: Network, options: Options, path: Path) -> Record:
    """Writes the source and its weights, and returns the record that those have."""
    source = source_text(network).encode()
    record = Record(options, network.card, _origins(network, source))
    path.write_bytes(source)
    write_weights(weights_path(path), network.arrays.weights | network.arrays.tables, record, path)
    return record


def _save_with_keras(network: Network, options: Options, path: Path) -> None:
    from tflite2tf.backends.keras.workers import WORKERS
    from tflite2tf.runtimes.worker import RuntimeFailure, RuntimeUnavailable, exclusive_use

    with exclusive_use(), tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        source, saved = Path(scratch, "model.py"), Path(scratch, "model.keras")
        record = write_source(network, options, source)
        try:
            WORKERS[next(filter(find_spec, KERAS_BACKENDS), KERAS_BACKENDS[0])].call("save", str(source), str(saved))
        except (RuntimeFailure, RuntimeUnavailable) as error:
            raise UnsupportedError(
                f"Keras could not save it: {error}; writing a .py file does not need Keras"
            ) from error
        write_keras_file(path, saved, record)


def _notes(network: Network, as_source: bool) -> list[str]:
    inputs = network.signature.inputs.values()
    notes = ["Its weights are beside it, in a .weights.npz file of the same name."] if as_source else []
    if all(not value.shape or isinstance(value.shape[0], int) for value in inputs):
        notes.append("Its inputs have no free batch axis; --batch dynamic gives them one, or says why it cannot.")
    if any(value.dtype is DType.INT64 for value in inputs):
        notes.append("Keras computes int64 in 32 bits, so those inputs are int32 now.")
    if not as_source and any(state.initial.numpy().any() for state in network.signature.state):
        notes.append("Its state does not start at zero; a .py export has initial_state(), which gives the first.")
    if not as_source:  # a source refuses those releases itself
        notes += [f"{fault.note}; do not run it there." for fault in network.faults]
    notes += network.parameters.notes()
    if network.classes.needs_eager:
        notes.append("Some of its sizes depend on the data: compile it with run_eagerly=True.")
    return notes


def _origins(network: Network, source: bytes) -> Json:
    arrays = network.arrays
    nodes = (node for graph in network.signature.graph.reachable() for node in graph.nodes)
    origins = origins_of(arrays.weights, nodes, arrays.idle)
    origins["tables"] = [checksum(table.load()) for table in arrays.tables.values()]
    return with_source(origins, source)
