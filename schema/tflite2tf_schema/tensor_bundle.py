"""TensorFlow's checkpoint: a file of the tensors' bytes, and an index in LevelDB's table format."""

import struct
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c

from tflite2tf_schema.tensorflow import message
from tflite2tf_schema.wire import varint

_TABLE_MAGIC = 0xDB4775248B80FB57
_HANDLES_BYTES = 40


class BundledTensor(NamedTuple):
    key: bytes
    dtype: int  # TensorFlow's code, of any type but strings
    shape: Sequence[int]
    chunks: Iterable[bytes]


def write_bundle(prefix: Path, tensors: Iterable[BundledTensor]) -> None:
    entries: dict[bytes, Any] = {b"": message("BundleHeaderProto")(num_shards=1, version={"producer": 1})}
    with Path(f"{prefix}.data-00000-of-00001").open("wb") as stream:
        for key, dtype, shape, chunks in tensors:
            offset, checksum = stream.tell(), 0
            for chunk in chunks:
                stream.write(chunk)
                checksum = google_crc32c.extend(checksum, chunk)
            entries[key] = message("BundleEntryProto")(
                dtype=dtype,
                shape={"dim": [{"size": size} for size in shape]},
                offset=offset,
                size=stream.tell() - offset,
                crc32c=_masked(checksum),
            )
    Path(f"{prefix}.index").write_bytes(_table({key: entries[key].SerializeToString() for key in sorted(entries)}))


def _masked(checksum: int) -> int:
    return ((checksum >> 15 | checksum << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _block(entries: dict[bytes, bytes]) -> bytes:
    """Each key is stored whole, and so is a place at which a search may start."""
    body, starts = bytearray(), []
    for key, value in entries.items():
        starts.append(len(body))
        body += varint(0) + varint(len(key)) + varint(len(value)) + key + value
    starts = starts or [0]
    return bytes(body) + struct.pack(f"<{len(starts) + 1}I", *starts, len(starts))


def _table(entries: dict[bytes, bytes]) -> bytes:
    """One block of the entries, an empty one of metadata, one that points to the first, and a footer."""
    table = bytearray()

    def append(block: bytes) -> bytes:
        handle, uncompressed = varint(len(table)) + varint(len(block)), block + b"\0"
        table.extend(uncompressed + struct.pack("<I", _masked(google_crc32c.value(uncompressed))))
        return handle

    data = append(_block(entries))
    handles = append(_block({})) + append(_block({max(entries): data}))
    return bytes(table) + handles.ljust(_HANDLES_BYTES, b"\0") + struct.pack("<Q", _TABLE_MAGIC)
