"""Small files that take long to look through: each is compressed, and holds very many of one small thing."""

import gzip
import io
import random
import struct
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.processes import run, tflite2tf
from benchmarks.tables import Target, print_table

# One is refused for its size alone, and the other is small enough to be looked through.
SIZES = (200 * 10**6, 25 * 10**6)
_MODEL_START = b"char m[] = {0, 0, 0, 0, 84, 70, 76, 51, " + b"0, " * 40


def _repeated(unit: bytes, size: int) -> bytes:
    return unit * (size // len(unit))


def _tar_header(kind: bytes, contents: bytes = b"") -> bytes:
    info = tarfile.TarInfo("name")
    info.type = kind
    info.size = len(contents)
    return info.tobuf(tarfile.USTAR_FORMAT) + contents + bytes(-len(contents) % tarfile.BLOCKSIZE)


def _listed_often(contents: bytes, method: int, size: int) -> bytes:
    """Returns a zip whose directory lists its one file over and over."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        archive.writestr("name", contents)
    data = stream.getvalue()
    start, end = data.rindex(b"PK\1\2"), data.rindex(b"PK\5\6")
    directory = _repeated(data[start:end], size)
    last = struct.pack("<4s4xHHIIH", b"PK\5\6", 0xFFFF, 0xFFFF, len(directory), start, 0)
    return data[:start] + directory + last


CONTENTS: dict[str, Callable[[int], bytes]] = {
    "string literals": lambda size: _repeated(b'const char* text = "The quick brown fox jumps over the dog";\n', size),
    "empty strings": lambda size: _repeated(b'"";', size),
    "long strings": lambda size: _repeated(b'"%s",' % (b"a" * 120), size),
    "one string of escapes": lambda size: b'"\\0\\0\\0\\0TFL3' + _repeated(b"\\n", size) + b'";',
    "comments": lambda size: _repeated(b"/* a comment */\n", size),
    "one comment": lambda size: b"/*" + _repeated(b"* ", size),
    "lists": lambda size: _repeated(b"{%s}" % (b"1," * 60), size),
    "arrays": lambda size: _repeated(b"[[" * 400 + _MODEL_START + b"};", size),
    "one array": lambda size: _MODEL_START + _repeated(b"1,", size) + b"};",
    "lengths": lambda size: _MODEL_START + b"};" + _repeated(b"m_len=1;", size),
    "spaces after a length": lambda size: _MODEL_START + b"}; m_len" + b" " * size,
    "gzip members": lambda size: _repeated(gzip.compress(b""), size),
    "gzip padding": lambda size: gzip.compress(b"") + bytes(size),
    "tar files": lambda size: _repeated(_tar_header(tarfile.REGTYPE), size),
    "tar folders": lambda size: _repeated(_tar_header(tarfile.DIRTYPE), size),
    "a tar header of digits": lambda size: _tar_header(tarfile.XHDTYPE, b"1" * size),
    "zip files": lambda size: _listed_often(b"", zipfile.ZIP_STORED, size),
    "bzip2 files": lambda size: _listed_often(random.Random(0).randbytes(10**4) * 90, zipfile.ZIP_BZIP2, size // 100),
}


def measure(scratch: Path) -> list[Target]:
    seconds: dict[str, list[float]] = {}
    for name, contents in CONTENTS.items():
        for size in SIZES:
            path = scratch / "file.gz"
            path.write_bytes(gzip.compress(contents(size), 2))
            usage = run(tflite2tf("inspect", path))
            if usage.status != 2:
                raise SystemExit(f"a gzip of {name} ended with status {usage.status}:\n{usage.errors}")
            seconds.setdefault(name, []).append(usage.cpu)
    header = ("A gzip of", *(f"CPU s for {size // 10**6} MB" for size in SIZES))
    print_table(header, ((name, *(f"{each:.2f}" for each in row)) for name, row in seconds.items()))
    return [
        Target.at_most("An answer to a gzip of 200 MB of string literals", 5, seconds["string literals"][0], " s"),
        Target.at_most(f"The same, worst of {len(seconds)} kinds", 5, max(map(max, seconds.values())), " s"),
    ]
