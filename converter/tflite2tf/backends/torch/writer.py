"""Writes the source and its weights."""

from pathlib import Path

from tflite2tf.analyses.model_card import card_of
from tflite2tf.backends.interfaces import model_signatures
from tflite2tf.backends.protocol import Written
from tflite2tf.backends.source.origins import with_source
from tflite2tf.backends.torch.formats import weights_path
from tflite2tf.backends.torch.network import Network, network_of
from tflite2tf.backends.torch.source import Source, source_of
from tflite2tf.backends.torch.vocabulary import type_name
from tflite2tf.backends.torch.weights import write_weights
from tflite2tf.errors import UsageError
from tflite2tf.ir import DType, Model
from tflite2tf.options import Options
from tflite2tf.record.describing import origins_of
from tflite2tf.record.format import Json, Record
from tflite2tf.record.steps import checksum
from tflite2tf.text.quoting import printable

_SUFFIXES_OF_WEIGHTS = (".ckpt", ".pt", ".pt2", ".pte", ".pth", ".safetensors")
_MOST_SPELLED_OUT = 8  # inputs


def write(model: Model, options: Options, path: Path) -> Written:
    if path.suffix.lower() in _SUFFIXES_OF_WEIGHTS:
        raise UsageError(
            f"{printable(path.name)} would hold source, and no weights; write a .py file, which gets a .safetensors"
            " file beside it"
        )
    network = network_of(model)
    source = source_of(network)
    path.write_bytes(source.text)
    record = Record(options, card_of(model), origins_for(network, source))
    write_weights(weights_path(path), source.weights | source.tables, record, path)
    signatures = model_signatures(model)
    for infos in (infos for ends in signatures.values() for infos in ends):
        infos.update(
            {name: info._replace(tensor=name, dtype=type_name(DType(info.dtype))) for name, info in infos.items()}
        )
    return Written(signatures, state=[state.name for state in network.signature.state], notes=_notes(network))


def origins_for(network: Network, source: Source) -> Json:
    nodes = (node for graph in network.signature.graph.reachable() for node in graph.nodes)
    origins = origins_of(source.weights, nodes)
    origins["tables"] = {name: checksum(table.load()) for name, table in source.tables.items()}
    return with_source(origins, source.text)


def _notes(network: Network) -> list[str]:
    notes = ["Its weights are beside it, in a .safetensors file of the same name."]
    inputs = network.signature.inputs.values()
    if inputs and all(not value.shape or isinstance(value.shape[0], int) for value in inputs):
        notes.append("Its inputs have no free batch axis; --batch dynamic gives them one, or says why it cannot.")
    if network.needs_eager:
        notes.append(
            "A loop or a size in it depends on the data, so torch.fx, torch.export and fullgraph may refuse it."
        )
    return notes


def snippet(path: Path, written: Written) -> list[str]:
    [ends] = written.signatures.values()
    inputs = [info for name, info in ends.inputs.items() if name not in written.state]
    kinds = [([size or 1 for size in info.shape or ()], info.dtype) for info in inputs]
    lines = ["import runpy, torch", f"model = runpy.run_path({str(path)!r})['build_model']()"]
    examples = [f"torch.ones({shape}, dtype=torch.{dtype})" for shape, dtype in kinds]
    if len(examples) > _MOST_SPELLED_OUT:
        lines.append(f"kinds = {kinds}")
        examples = ["*(torch.ones(shape, dtype=getattr(torch, dtype)) for shape, dtype in kinds)"]
    if written.state:
        examples.append("*model.initial_state()")
    return [*lines, f"outputs = model({', '.join(examples)})"]
