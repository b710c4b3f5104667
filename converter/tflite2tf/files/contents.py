"""Telling a file by its first and last bytes, however large it is."""

import mmap
import re
from pathlib import Path

_START_BYTES = 256


def starts_with(path: Path, pattern: bytes) -> bool:
    with path.open("rb") as stream:
        return bool(re.match(pattern, stream.read(_START_BYTES), re.DOTALL))


def ends_with(path: Path, ending: bytes) -> bool:
    with path.open("rb") as stream:
        stream.seek(max(path.stat().st_size - len(ending), 0))
        return stream.read() == ending


def mapped(path: Path) -> mmap.mmap:
    """The file may not be empty."""
    with path.open("rb") as stream:
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
