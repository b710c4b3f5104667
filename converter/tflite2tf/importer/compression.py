"""TFLite Micro's compressed tensors, whose buffers hold indices into a table of values.

The metadata entry is a flatbuffer of its own, which lists them:

    Metadata(schema_version, [Subgraph([LutTensor(tensor, value_buffer, index_bitwidth)])])
"""

import math
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from flatbuffers import number_types
from flatbuffers.table import Table

from tflite2tf.errors import InvalidModelError, UnsupportedError
from tflite2tf.importer.buffers import buffer_bytes
from tflite2tf.importer.options import read_dtype
from tflite2tf.ir import Array, DType
from tflite2tf.limits import DATA_BYTES, Budget, check_shape
from tflite2tf_schema.tflite import bindings, items, text

METADATA_NAME = "COMPRESSION_METADATA"
_SCHEMA_VERSION = 1
_MOST_INDEX_BITS = 7
_TYPES = (DType.BOOL, DType.INT8, DType.INT16, DType.INT32, DType.INT64, DType.FLOAT32)


def decompress(root: Any, file_bytes: int) -> bool:
    """Undoes the compression, so that LiteRT can run the model too. Returns whether there was any."""
    entries = [entry for entry in items(root.metadata) if text(entry.name) == METADATA_NAME]
    if not entries:
        return False
    budget, done, replaced = DATA_BYTES.budget(file_bytes), set(), {entries[0].buffer}
    listing = buffer_bytes(root, entries[0].buffer)
    for subgraph, index, value_buffer, bits in _listed_tensors(listing, len(root.subgraphs)):
        tensors, place = items(root.subgraphs[subgraph].tensors), f"subgraph {subgraph}, compressed tensor {index}"
        if not 0 <= index < len(tensors) or (subgraph, index) in done:
            raise InvalidModelError(f"{place} is out of range, or is listed twice")
        tensor = tensors[index]
        try:
            packed, values = buffer_bytes(root, tensor.buffer), buffer_bytes(root, value_buffer)
            data = _decoded(tensor, packed, values, bits, budget)
        except (InvalidModelError, UnsupportedError) as error:
            raise type(error)(f"{place}: {error}") from error
        done.add((subgraph, index))
        replaced |= {tensor.buffer, value_buffer}
        tensor.buffer = len(root.buffers)
        root.buffers.append(bindings.BufferT(data))
    root.metadata = [entry for entry in root.metadata if entry not in entries]
    users = [*root.metadata, *(tensor for graph in root.subgraphs for tensor in items(graph.tensors))]
    for buffer in replaced - {user.buffer for user in users}:
        root.buffers[buffer] = bindings.BufferT()
    return True


def _field(table: Table, position: int, flags: Any, default: int = 0) -> int:
    return int(table.GetSlot(4 + 2 * position, default, flags))


def _children(table: Table, position: int) -> Iterator[Table]:
    if offset := table.Offset(4 + 2 * position):
        start = table.Vector(offset)
        for index in range(table.VectorLen(offset)):
            yield Table(table.Bytes, table.Indirect(start + 4 * index))


def _listed_tensors(listing: Array | None, subgraphs: int) -> Iterator[tuple[int, int, int, int]]:
    """The subgraph, tensor, buffer of values and bits of an index."""
    data = b"" if listing is None else listing.tobytes()
    try:
        root = Table(data, struct.unpack_from("<I", data)[0])
        if (version := _field(root, 0, number_types.Uint32Flags, _SCHEMA_VERSION)) > _SCHEMA_VERSION:
            raise UnsupportedError(f"version {version} of TFLite Micro's {METADATA_NAME} is not supported")
        for subgraph, entry in enumerate(_children(root, 1)):
            if subgraph >= subgraphs:
                raise InvalidModelError(f"its {METADATA_NAME} lists more than its {subgraphs} subgraphs")
            for table in _children(entry, 0):
                index, buffer = _field(table, 0, number_types.Int32Flags), _field(table, 1, number_types.Uint32Flags)
                yield subgraph, index, buffer, _field(table, 2, number_types.Uint8Flags)
    except (struct.error, TypeError) as error:  # the library raises the latter for a negative offset
        raise InvalidModelError(f"its {METADATA_NAME} cannot be read") from error


def _decoded(tensor: Any, packed: Array | None, values: Array | None, bits: int, budget: Budget) -> Array:
    """The tensor's bytes. With a scale for each channel, each channel has its own stretch of the table."""
    dtype, shape = read_dtype(tensor.type), tuple(items(tensor.shape))
    check_shape(shape)
    channels = max(len(items(tensor.quantization and tensor.quantization.scale)), 1)
    axis = tensor.quantization.quantizedDimension if channels > 1 else 0
    if dtype not in _TYPES or not 1 <= bits <= _MOST_INDEX_BITS or tensor.sparsity is not None:
        raise UnsupportedError(f"TFLite Micro's lookup-table compression has no form for {dtype} in {bits} bits")
    tables_fit = channels == 1 or (axis in (0, len(shape) - 1) and shape[axis:][:1] == (channels,))
    if min(shape, default=0) < 0 or not tables_fit:
        raise InvalidModelError(f"{channels} tables along axis {axis} do not fit the shape {list(shape)}")
    count, width = math.prod(shape), dtype.numpy.itemsize
    if packed is None or values is None or len(packed) * 8 < count * bits:
        raise InvalidModelError(f"it needs a table, and {count} indices of {bits} bits")
    budget.spend(count * max(width, 4))
    # Unlike those of int4 tensors, these bits come high ones first.
    indices = np.packbits(np.unpackbits(packed, count=count * bits).reshape(count, bits), 1) >> (8 - bits)
    length = len(values) // width // channels
    if indices.max(initial=0) >= length:
        raise InvalidModelError(f"an index is past the end of its table of {length} values")
    tables = values[: channels * length * width].reshape(channels, length, width)
    channel = np.arange(channels).reshape([-1 if i == axis else 1 for i in range(len(shape))])
    return np.asarray(tables[channel, indices.reshape(shape)]).ravel()
