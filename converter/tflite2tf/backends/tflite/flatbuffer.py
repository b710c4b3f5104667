"""A model's tables as bytes."""

import io
import struct
from copy import copy
from typing import Any, BinaryIO, NamedTuple

import flatbuffers

from tflite2tf.containers.mapping import release_pages_of
from tflite2tf.ir import Array
from tflite2tf_schema.tflite import FILE_IDENTIFIER, bindings
from tflite2tf_schema.unpacking import LimitError, Unpacker

_ALIGNMENT = 16
MOST_INLINE_BYTES = 2**31 - 2**27  # a flatbuffer's offsets are 32-bit, and its tables need room too


class _AlignedBuffer(NamedTuple):
    """The schema asks for aligned data, which its Python bindings do not provide."""

    data: Array

    def Pack(self, builder: Any) -> Any:
        builder.Prep(_ALIGNMENT, len(self.data))
        return bindings.BufferT(self.data).Pack(builder)


def _tables(root: Any, buffers: list[Any], size_hint: int = 0) -> Any:
    root = copy(root)
    root.buffers = buffers
    builder = flatbuffers.Builder(size_hint + 2**16)
    builder.Finish(root.Pack(builder), file_identifier=FILE_IDENTIFIER)
    return builder.Output()


def _blobs(root: Any) -> list[Array | None]:
    return [buffer.data if buffer.data is not None and len(buffer.data) else None for buffer in root.buffers]


def write(root: Any, stream: BinaryIO) -> None:
    """Data too large for a flatbuffer follows it in the file."""
    blobs = _blobs(root)
    total = sum(len(blob) for blob in blobs if blob is not None)
    if total > MOST_INLINE_BYTES:
        write_appended(root, stream)
    else:
        stream.write(_tables(root, [bindings.BufferT() if b is None else _AlignedBuffer(b) for b in blobs], total))


def write_appended(root: Any, stream: BinaryIO) -> None:
    """With the data after the flatbuffer, from where it needs no copy in memory."""
    blobs = _blobs(root)
    buffers = [bindings.BufferT() if blob is None else bindings.BufferT(None, 1, len(blob)) for blob in blobs]
    end = len(_tables(root, buffers))  # the real offsets take the same room as these placeholders
    for buffer in (buffer for buffer in buffers if buffer.size):
        buffer.offset = end + -end % _ALIGNMENT
        end = buffer.offset + buffer.size
    written = stream.write(_tables(root, buffers))
    for buffer, blob in zip(buffers, blobs):
        if blob is not None:
            written += stream.write(bytes(buffer.offset - written)) + stream.write(blob.data)
            release_pages_of(blob)


def pack(root: Any) -> bytes:
    stream = io.BytesIO()
    write(root, stream)
    return stream.getvalue()


def is_laid_out_by_us(data: Any) -> bool:
    """Whether writing the model again gives these very bytes. Other writers order or align theirs differently."""
    try:
        root = Unpacker(data, len(data) + 2**20, lambda kind: len(data)).root(bindings.ModelT)
    except (LimitError, struct.error, ValueError, IndexError):
        return False
    buffers = [b if b.data is None else _AlignedBuffer(b.data) for b in root.buffers or ()]
    tables = _tables(root, buffers, min(len(data), MOST_INLINE_BYTES))
    return bool(data[: len(tables)] == tables)
