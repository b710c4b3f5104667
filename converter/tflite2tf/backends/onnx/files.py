"""An export on disk: the model, and its weights beside it if they are too many for one file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, TensorProto

from tflite2tf.backends.onnx.formats import data_path
from tflite2tf.backends.onnx.graph.protos import fill_data, stored_bytes
from tflite2tf.files.seals import BLANK_CHECKSUM, SEAL_NAME, is_seal_intact, seal
from tflite2tf.ir import Constant, DType
from tflite2tf_schema.wire import field

PRODUCER = "tflite2tf"
MOST_INLINE_BYTES = 2**31 - 2**27  # a protobuf message ends at 2 GiB, and the nodes need room too
_LEAST_EXTERNAL_BYTES = 1024  # shape inference reads only the constants that are in the model itself
_ALIGNMENT = 4096  # lets a runtime map the weights
_MOST_MESSAGE_BYTES = 2**31


@dataclass
class Weight:
    """An initializer. Its data is loaded only while it is written."""

    tensor: TensorProto  # with its name, shape and type
    constant: Constant
    dtype: DType  # to store it in

    def __len__(self) -> int:
        return -(-self.constant.stored_bytes * min(self.dtype.bits, 8) // 8)


def save(model: ModelProto, weights: Sequence[Weight], path: Path) -> None:
    """Writes the model, with the weights as its initializers."""
    large = [w for w in weights if len(w) >= _LEAST_EXTERNAL_BYTES and w.dtype is not DType.STRING]
    has_data_file = sum(map(len, weights)) > MOST_INLINE_BYTES
    if has_data_file:
        _write_data(large, data_path(path))
    graph: list[bytes | Weight] = [model.graph.SerializeToString()]
    for weight in weights:
        graph += field(GraphProto.INITIALIZER_FIELD_NUMBER, _parts(weight))
    model.ClearField("graph")
    with path.open("wb") as file:
        for part in (model.SerializeToString(), *field(ModelProto.GRAPH_FIELD_NUMBER, graph)):
            file.write(stored_bytes(part.constant, part.dtype) if isinstance(part, Weight) else part)
        file.write(ModelProto(metadata_props=[{"key": SEAL_NAME, "value": BLANK_CHECKSUM}]).SerializeToString())
    seal(path, [data_path(path)] if has_data_file else [])


def _parts(weight: Weight) -> list[bytes | Weight]:
    if weight.dtype is DType.STRING:
        return [fill_data(weight.tensor, weight.constant, weight.dtype).SerializeToString()]
    data = [] if weight.tensor.external_data else field(TensorProto.RAW_DATA_FIELD_NUMBER, [weight])
    return [weight.tensor.SerializeToString(), *data]


def _write_data(weights: Sequence[Weight], path: Path) -> None:
    with path.open("wb") as file:
        for weight in weights:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            weight.tensor.data_location = TensorProto.EXTERNAL
            for key, value in (("location", path.name), ("offset", file.tell()), ("length", len(weight))):
                weight.tensor.external_data.add(key=key, value=str(value))
            file.write(stored_bytes(weight.constant, weight.dtype))


def read_model(path: Path) -> ModelProto | None:
    """Reads the model without its external data. None if it is no ONNX model."""
    if not path.is_file() or path.stat().st_size >= _MOST_MESSAGE_BYTES:
        return None
    try:
        model = ModelProto.FromString(path.read_bytes())
    except DecodeError:
        return None
    return model if model.ir_version and model.opset_import and model.graph.output else None


def is_export(path: Path) -> bool:
    """Returns whether we wrote it, and it has not been edited since."""
    model = read_model(path)
    if model is None or model.producer_name != PRODUCER:
        return False
    if any(entry.key == SEAL_NAME.decode() for entry in model.metadata_props):
        has_data_file = any(tensor.external_data for tensor in model.graph.initializer)
        return is_seal_intact(path, [data_path(path)] if has_data_file else [])
    # Format version 2 has no seal. Its graph comes last, and any other program puts that before the metadata.
    model.ClearField("graph")
    start = model.SerializeToString()
    with path.open("rb") as stream:
        return stream.read(len(start)) == start


def is_data_of(export: Path, entry: Path) -> bool:
    """Returns whether the export points into this file, and up to its very end."""
    model = read_model(export)
    places = [{e.key: e.value for e in tensor.external_data} for tensor in (model.graph.initializer if model else ())]
    ends = [int(p.get("offset", 0)) + int(p.get("length", 0)) for p in places if p.get("location") == entry.name]
    return max(ends, default=-1) == entry.stat().st_size
