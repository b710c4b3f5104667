"""The safetensors file beside a source, which is written and read without PyTorch.

Its last tensor holds the record. `build_model` makes that a buffer, so it is in every `state_dict` that is saved later.
The record ends in the seal of both files.
"""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tflite2tf.errors import UsageError
from tflite2tf.files.seals import BLANK_CHECKSUM, SEAL_NAME, is_seal_intact, seal
from tflite2tf.ir import Array, DType
from tflite2tf.ir.constant import Derivation
from tflite2tf.record.format import RECORD_NAME, Record, parse_record, reading_a_record
from tflite2tf.text.quoting import printable

_TYPES = {
    "BOOL": DType.BOOL, "U8": DType.UINT8, "U16": DType.UINT16, "U32": DType.UINT32, "U64": DType.UINT64,
    "I8": DType.INT8, "I16": DType.INT16, "I32": DType.INT32, "I64": DType.INT64, "F8_E4M3": DType.FLOAT8_E4M3FN,
    "F8_E5M2": DType.FLOAT8_E5M2, "BF16": DType.BFLOAT16, "F16": DType.FLOAT16, "F32": DType.FLOAT32,
    "F64": DType.FLOAT64,
}  # fmt: skip
_LENGTH_BYTES = 8  # of the header's length, which the file begins with


class _Entry(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    derivation: Derivation


def _entry(derivation: Derivation) -> _Entry:
    """Learns the shape from stand-ins, so that each weight is loaded only once."""
    blank = derivation.function(*(np.zeros(source.shape, source.dtype.numpy) for source in derivation.sources))
    return _Entry(blank.dtype, blank.shape, derivation)


def write_arrays(path: Path, arrays: Mapping[str, Derivation]) -> None:
    """Writes the wider types first, so that each tensor is aligned."""
    entries = sorted(((name, _entry(each)) for name, each in arrays.items()), key=lambda pair: -pair[1].dtype.itemsize)
    type_names = {dtype: name for name, dtype in _TYPES.items()}
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, (dtype, shape, _) in entries:
        start, end = end, end + math.prod(shape) * dtype.itemsize
        header[name] = {"dtype": type_names[DType(dtype.name)], "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % _LENGTH_BYTES)
    with path.open("wb") as stream:
        stream.write(len(text).to_bytes(_LENGTH_BYTES, "little") + text)
        for _, entry in entries:
            stream.write(np.ascontiguousarray(entry.derivation.load(), entry.dtype).reshape(-1).view(np.uint8).data)


def as_stored(array: Array) -> Derivation:
    return Derivation(lambda: array, ())


def write_weights(path: Path, arrays: Mapping[str, Derivation], record: Record, source: Path) -> None:
    text = b" ".join([record.packed().encode(), SEAL_NAME, BLANK_CHECKSUM])
    letters = np.frombuffer(text, np.int8)  # litert-torch fails on a module that has an unsigned buffer
    write_arrays(path, {**arrays, RECORD_NAME: as_stored(letters)})
    seal(path, [source])


def are_unedited(source: Path, weights: Path) -> bool:
    return source.is_file() and is_safetensors(weights) and is_seal_intact(weights, [source])


def is_safetensors(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        start = stream.read(_LENGTH_BYTES + 1)
    return start[_LENGTH_BYTES:] == b"{" and int.from_bytes(start[:_LENGTH_BYTES], "little") < path.stat().st_size


def read_arrays(path: Path) -> dict[str, Array]:
    """Returns the tensors of a file that `is_safetensors`, as views of it. Raises UsageError if it is damaged."""
    data = np.memmap(path, np.uint8, "r")
    start = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES].tobytes(), "little")
    try:
        header = json.loads(data[_LENGTH_BYTES:start].tobytes())
        header.pop("__metadata__", None)
        return {
            name: np.asarray(data[start:][slice(*entry["data_offsets"])])
            .view(_TYPES[entry["dtype"]].numpy)
            .reshape(entry["shape"])
            for name, entry in header.items()
        }
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise UsageError(f"{printable(str(path))} is damaged, or has a type that no export has") from error


def record_in(arrays: Mapping[str, Array]) -> Record | None:
    """Returns the record of a `state_dict`, if it still has it. Averaging the weights may have made floats of it."""
    if RECORD_NAME not in arrays:
        return None
    with reading_a_record():
        text = np.rint(arrays[RECORD_NAME].astype(np.float32)).astype(np.int8)
        return parse_record(text.tobytes().partition(b" ")[0])
