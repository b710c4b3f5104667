"""Writes the model with its metadata, and says what users need to know of the result."""

import base64
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from onnx import GraphProto, ModelProto, helper

from tflite2tf.analyses.meanings import metadata_lines
from tflite2tf.analyses.model_card import card_of
from tflite2tf.backends.interfaces import TensorInfo, model_signatures
from tflite2tf.backends.onnx.files import PRODUCER, save
from tflite2tf.backends.onnx.formats import data_path
from tflite2tf.backends.onnx.half_floats import had_float16
from tflite2tf.backends.onnx.program import build_program
from tflite2tf.backends.onnx.serializing import Serialized
from tflite2tf.backends.protocol import Written
from tflite2tf.ir import Constant, DType, Model, Node
from tflite2tf.limits import DATA_BYTES
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Values
from tflite2tf.options import Options
from tflite2tf.record.format import RECORD_NAME, Record
from tflite2tf.text.quoting import quoted


def write(model: Model, options: Options, path: Path) -> Written:
    (signature,) = model.signatures.values()
    program = build_program(model, options)
    proto = ModelProto(producer_name=PRODUCER)
    serialized = Serialized(program, signature, proto.graph, options.quantization != "float" and had_float16(model))
    budget = DATA_BYTES.budget(model.file_bytes)
    budget.spend(sum(weight.constant.stored_bytes for weight in serialized.weights))
    proto.opset_import.add(domain="", version=serialized.opset)
    proto.ir_version = helper.find_min_ir_version_for(list(proto.opset_import))
    signatures = model_signatures(model)
    ends = signatures[signature.key]
    for infos, tensors in zip(ends, (program.inputs, program.outputs)):
        for name, x in tensors.items():
            infos[name] = infos[name]._replace(tensor=serialized.names[x], dtype=str(x.dtype))
    metadata = {RECORD_NAME: Record(options, card_of(model)).to_json(), **dict(_packed_files(model))}
    metadata |= {f"quantization/{i.tensor}": _quantization(i) for side in ends for i in side.values() if i.scale}
    metadata |= {f"initial_state/{ends.inputs[s.name].tensor}": _initial(s.initial) for s in signature.state}
    helper.set_model_props(proto, metadata)
    proto.doc_string = "\n".join(metadata_lines(model))
    save(proto, serialized.weights, path)
    return Written(
        signatures, state=[state.name for state in signature.state], notes=list(_notes(model, options, path))
    )


def try_out(model: Model, options: Options) -> None:
    (signature,) = model.signatures.values()
    Serialized(build_program(model, options), signature, GraphProto())


def _packed_files(model: Model) -> Iterator[tuple[str, str]]:
    for name, contents in model.packed_files.items():
        data = contents.numpy().tobytes()
        try:
            yield f"file/{name}", data.decode()
        except UnicodeDecodeError:
            yield f"file_base64/{name}", base64.b64encode(data).decode()


def _quantization(info: TensorInfo) -> str:
    return json.dumps({"scale": info.scale, "zero_point": info.zero_point})


def _initial(state: Constant) -> str:
    """Returns a state's first value as JSON. The data is one number if that fills the whole."""
    data = state.numpy()
    data = data.astype(str) if state.dtype is DType.STRING else data
    data = np.asarray(data.flat[0]) if data.size and (data == data.flat[0]).all() else data
    return json.dumps({"shape": state.shape, "data": data.tolist()})


def _is_exact(node: Node) -> bool:
    """Returns whether it still computes with codes, after the QDQ pairs were made."""
    computes = node.op not in ("Const", "QUANTIZE", "DEQUANTIZE") and traits_of(node).values is Values.CONTINUOUS
    return computes and any(value.is_quantized for value in node.operands)


def _notes(model: Model, options: Options, path: Path) -> Iterator[str]:
    if options.qdq_types != "uint8" and options.quantization == "qdq":
        yield "With int8 weights, ONNX Runtime's sums can saturate on x86 without VNNI: validate it where it will run."
    if options.quantization == "exact" and any(v.is_quantized for graph in model.graphs for v in graph.values()):
        yield "It is exact in ONNX Runtime. For another runtime use --quantization qdq: OpenVINO runs this one wrongly."
    if options.quantization == "qdq" and (kept := sorted({node.op for node in model.nodes() if _is_exact(node)})):
        yield (
            f"It keeps exact integer arithmetic for {', '.join(kept)}, which OpenVINO can run wrongly."
            " Outside ONNX Runtime, use --quantization float."
        )
    if data_path(path).exists():
        yield f"Its weights are beside it, in {quoted(data_path(path).name)}; keep that name."
    if model.packed_files:
        yield f"The packed files {', '.join(map(quoted, model.packed_files))} are in its metadata."
    if any(state.initial.numpy().any() for signature in model.signatures.values() for state in signature.state):
        yield "Not all of its state starts from zeros: the metadata has the first values, under initial_state/."
