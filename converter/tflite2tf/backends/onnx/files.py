"""An export on disk: the model, and its weights beside it if they are too many for one file."""

from collections.abc import Sequence
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto

from tflite2tf.backends.onnx import data_path
from tflite2tf.backends.onnx.graph.protos import fill_data, stored_bytes
from tflite2tf.ir import Constant, DType

PRODUCER = "tflite2tf"
MOST_INLINE_BYTES = 2**31 - 2**27  # a protobuf message ends at 2 GiB, and the nodes need room too
_LEAST_EXTERNAL_BYTES = 1024  # shape inference reads only the constants that are in the model itself
_ALIGNMENT = 4096  # lets a runtime map the weights
_MOST_MESSAGE_BYTES = 2**31


def save(model: ModelProto, weights: Sequence[tuple[TensorProto, Constant, DType]], path: Path) -> None:
    """Fills the model's initializers from `weights`."""
    sizes = [constant.stored_bytes * min(dtype.bits, 8) // 8 for _, constant, dtype in weights]
    external = []
    for (tensor, constant, dtype), size in zip(weights, sizes):
        if size >= _LEAST_EXTERNAL_BYTES and dtype is not DType.STRING and sum(sizes) > MOST_INLINE_BYTES:
            external.append((tensor, constant, dtype))
        else:
            fill_data(tensor, constant, dtype)
    if external:
        _write_data(external, data_path(path))
    path.write_bytes(model.SerializeToString(deterministic=True))


def _write_data(weights: Sequence[tuple[TensorProto, Constant, DType]], path: Path) -> None:
    with path.open("wb") as file:
        for tensor, constant, dtype in weights:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            offset = file.tell()
            length = file.write(stored_bytes(constant, dtype))
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in (("location", path.name), ("offset", offset), ("length", length)):
                tensor.external_data.add(key=key, value=str(value))


def read_model(path: Path) -> ModelProto | None:
    """Without its external data. None if it is no ONNX model."""
    if not path.is_file() or path.stat().st_size >= _MOST_MESSAGE_BYTES:
        return None
    try:
        model = ModelProto.FromString(path.read_bytes())
    except DecodeError:
        return None
    return model if model.ir_version and model.opset_import and model.graph.output else None


def is_export(path: Path) -> bool:
    model = read_model(path)
    return model is not None and model.producer_name == PRODUCER


def is_data_of(export: Path, entry: Path) -> bool:
    """Whether the export points into this file, and up to its very end."""
    model = read_model(export)
    places = [{e.key: e.value for e in tensor.external_data} for tensor in (model.graph.initializer if model else ())]
    ends = [int(p.get("offset", 0)) + int(p.get("length", 0)) for p in places if p.get("location") == entry.name]
    return max(ends, default=-1) == entry.stat().st_size
