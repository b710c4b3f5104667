"""gzip and tar, alone or as a .tar.gz."""

import re
import tarfile
import zlib
from collections.abc import Iterator

from tflite2tf.containers import costs
from tflite2tf.containers.entries import Entry, part
from tflite2tf.containers.kinds import HEAD_BYTES
from tflite2tf.containers.mapping import DataStream
from tflite2tf.errors import InvalidModelError
from tflite2tf.limits import Budget

_GZIP_WINDOW = 16 + zlib.MAX_WBITS
_PADDING = re.compile(rb"\0*")


def gzip_entries(data: memoryview, budget: Budget) -> Iterator[Entry]:
    def head() -> bytes:
        start = b""
        for chunk in _gunzipped(data, budget, step=2**9):
            start += chunk
            if len(start) >= HEAD_BYTES:
                break
        return start[:HEAD_BYTES]

    def read() -> memoryview:
        unpacked = bytearray()
        for chunk in _gunzipped(data, budget, step=2**14):
            unpacked += chunk
        return memoryview(unpacked).toreadonly()

    yield Entry("", int.from_bytes(data[-4:], "little"), head, read)


def _gunzipped(data: memoryview, budget: Budget, step: int) -> Iterator[bytes]:
    """Yields what each `step` bytes unpack to. The module `gzip` would read names and padding a byte at a time."""
    position = 0
    while position < len(data):
        budget.spend(costs.STREAM)
        inflater = zlib.decompressobj(_GZIP_WINDOW)
        while not inflater.eof:
            if not (packed := data[position : position + step]):
                raise InvalidModelError("its gzip data is cut short; download it again")
            try:
                chunk = inflater.decompress(packed)
            except zlib.error as error:
                raise InvalidModelError("its gzip data is broken; download it again") from error
            used = len(packed) - len(inflater.unused_data)
            budget.spend(max(len(chunk), costs.PACKED_BYTE * used))
            position += used
            yield chunk
        padding = _PADDING.match(data, position)
        assert padding is not None
        position = padding.end()


def tar_entries(data: memoryview, budget: Budget) -> Iterator[Entry]:
    """Links are passed over, and so are files that are stored with holes."""
    broken = InvalidModelError("its tar data is broken or cut short; download it again")

    def charge(header: bytes) -> None:
        # Some releases of tarfile take quadratic time over an extended header.
        budget.spend(costs.TAR_HEADER_BYTE * len(header) + max(len(header) - tarfile.BLOCKSIZE, 0) ** 2 // 4)

    try:
        with tarfile.TarFile(fileobj=DataStream(data, charge)) as archive:
            for info in archive:
                budget.spend(costs.TAR_ATTRIBUTE * len(info.pax_headers))
                stored = part(data, info.offset_data, info.offset_data + info.size * info.isreg(), "a file")
                if info.isreg() and not info.issparse():
                    yield Entry.stored(info.name.removeprefix("./"), stored)
            end = archive.offset
    except (tarfile.TarError, ValueError, IndexError, OSError, OverflowError, RecursionError) as error:
        raise broken from error
    if data[end : end + tarfile.BLOCKSIZE] != bytes(tarfile.BLOCKSIZE):  # tarfile takes any bad header for the end
        raise broken
