"""A new array, which compiles as C and as C++."""

import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from tflite2tf.containers.c_arrays import CSource
from tflite2tf.containers.packing.c_style import Style
from tflite2tf.text.names import legal_name

_COMPILED_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")  # the others are included
_STYLE = Style(b"0x%02x".__mod__, 16, b", ", b",\n  ", b"\n  ", b"\n")

_OPENING = """\
// A TFLite model, written by tflite2tf ({checksum:08x}).
{guard}
#ifndef __cplusplus
#include <stdalign.h>
#endif

"""
_GUARD = "\n#ifndef {macro}\n#define {macro}\n"
_DECLARATIONS = "extern const unsigned char {name}[];\nextern const unsigned int {name}_len;\n\n"


def array_name(destination: Path) -> str:
    """Returns `g_wake_word` for `wake-word.cc`."""
    words = re.findall(r"[A-Za-z0-9]+", legal_name(destination.stem))
    return "_".join(words if words[0] == "g" and len(words) > 1 else ["g", *words])


def new_source(model: memoryview, name: str, suffix: str) -> Iterator[bytes]:
    """Yields the text. A header's array is static, so that several files may include it."""
    is_header = suffix.lower() not in _COMPILED_SUFFIXES
    guard = _GUARD.format(macro=f"{name.upper()}_H_") if is_header else ""
    qualifiers = "static const" if is_header else "const"
    yield _OPENING.format(checksum=zlib.crc32(model), guard=guard).encode()
    if not is_header:
        yield _DECLARATIONS.format(name=name).encode()  # without which C++ would keep the names to this file
    yield f"alignas(16) {qualifiers} unsigned char {name}[] = {{".encode()
    yield from _STYLE.text(model)
    yield f"}};\n{qualifiers} unsigned int {name}_len = {len(model)};\n".encode()
    if is_header:
        yield b"\n#endif\n"


def is_new_source(file: CSource, suffix: str) -> bool:
    """Returns whether it is just as `new_source` wrote it. The checksum in its first line shows an edited element."""
    if len(file.arrays) != 1:
        return False
    (array,) = file.arrays
    return b"".join(new_source(file.read(array), array.name, suffix)) == file.text
