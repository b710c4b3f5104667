"""gzip and tar, alone or as a .tar.gz."""

import gzip
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from tflite2tf.containers.entries import Entry, part
from tflite2tf.containers.kinds import HEAD_BYTES
from tflite2tf.containers.mapping import CHUNK_BYTES, DataStream
from tflite2tf.errors import InvalidModelError
from tflite2tf.limits import Budget


def gzip_entries(data: memoryview, budget: Budget) -> Iterator[Entry]:
    def head() -> bytes:
        with _gunzipped(data) as stream:
            return stream.read(HEAD_BYTES)

    def read() -> memoryview:
        unpacked = bytearray()
        with _gunzipped(data) as stream:
            while chunk := stream.read(CHUNK_BYTES):
                budget.spend(len(chunk))
                unpacked += chunk
        return memoryview(unpacked).toreadonly()

    yield Entry("", int.from_bytes(data[-4:], "little"), head, read)


@contextmanager
def _gunzipped(data: memoryview) -> Iterator[gzip.GzipFile]:
    try:
        with gzip.GzipFile(fileobj=DataStream(data)) as stream:
            yield stream
    except EOFError as error:
        raise InvalidModelError("its gzip data is cut short; download it again") from error
    except (OSError, zlib.error) as error:
        raise InvalidModelError("its gzip data is broken; download it again") from error


def tar_entries(data: memoryview, budget: Budget) -> Iterator[Entry]:
    """Links are passed over, and so are files that are stored with holes."""
    broken = InvalidModelError("its tar data is broken or cut short; download it again")
    try:
        with tarfile.TarFile(fileobj=DataStream(data)) as archive:
            for info in archive:
                stored = part(data, info.offset_data, info.offset_data + info.size * info.isreg(), "a file")
                if info.isreg() and not info.issparse():
                    yield Entry.stored(info.name.removeprefix("./"), stored)
            end = archive.offset
    except (tarfile.TarError, ValueError, IndexError, OSError, OverflowError, RecursionError) as error:
        raise broken from error
    if data[end : end + tarfile.BLOCKSIZE] != bytes(tarfile.BLOCKSIZE):  # tarfile takes any bad header for the end
        raise broken
