"""A checksum at the very end of a file that we wrote. It tells --force whether the user has edited the file since."""

import os
import zlib
from collections.abc import Sequence
from pathlib import Path

from tflite2tf.files.contents import ends_with, mapped

SEAL_NAME = b"tflite2tf_checksum"
# A format puts this where it can end the file, such as in an archive's comment. `seal` then fills it in.
BLANK_CHECKSUM = b"00000000"
_CHUNK_BYTES = 2**20


def seal(path: Path, companions: Sequence[Path] = ()) -> None:
    """Replaces the blank checksum that the file ends in with that of all before it, and of the companions."""
    checksum = _checksum(path, companions)
    with path.open("r+b") as stream:
        stream.seek(-len(checksum), os.SEEK_END)
        stream.write(checksum)


def has_seal(path: Path) -> bool:
    """Returns whether it was ever sealed. A program that saves it again may have moved the seal."""
    with mapped(path) as data:
        return data.rfind(SEAL_NAME) >= 0


def is_seal_intact(path: Path, companions: Sequence[Path] = ()) -> bool:
    return ends_with(path, _checksum(path, companions))


def _checksum(path: Path, companions: Sequence[Path]) -> bytes:
    checksum = 0
    for file in (*filter(Path.is_file, companions), path):
        left = file.stat().st_size - (len(BLANK_CHECKSUM) if file is path else 0)
        with file.open("rb") as stream:
            while left > 0 and (chunk := stream.read(min(left, _CHUNK_BYTES))):
                checksum = zlib.crc32(chunk, checksum)
                left -= len(chunk)
    return b"%08x" % checksum
