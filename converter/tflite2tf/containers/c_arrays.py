"""Models in C or C++ source, as `xxd -i` and its kin write them for microcontrollers.

    alignas(16) const unsigned char g_model[] MODEL_SECTION = {0x1c, 0x00, 0, 0, 'T', 70, 0114, 0x33u, ...};
    const int g_model_len = 2488;

An array is a model if it has the identifier TFL3. Nothing is compiled, and no macro is expanded.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial

from tflite2tf.containers.c_literals import element_bytes, separate_literals, unescaped
from tflite2tf.containers.entries import Entry
from tflite2tf.containers.kinds import Kind, kind_of
from tflite2tf.errors import InvalidModelError
from tflite2tf.limits import Budget
from tflite2tf.text.quoting import quoted

_BRACED = re.compile(rb"\{([^{}]{100,})(\}?)")  # no model is shorter
_ADJACENT_STRINGS = re.compile(rb'"[\d"\s]*"\s*([;,})#]?)')
_DECORATION = re.compile(
    rb"\[\[.*?\]\]|\b(?:__attribute__|__declspec|alignas|_Alignas)\s*\((?:[^()]|\([^()]*\)|\(\w*\([^()]*\)\))*\)"
)
_DECLARED_LENGTH = re.compile(rb"_(?i:len|length|size)\b\s*=?\s*(\d{1,12})[uUlL]*\s*[;\r\n]")
_ELEMENT_WIDTHS = (1, 2, 4, 8)  # some tools write words, to have the array aligned
_NEARBY_BYTES = 1000  # of the text around an array, which holds its declaration, and its first elements
_CHUNK_BYTES = 2**20


def c_array_entries(data: memoryview, budget: Budget) -> Iterator[Entry]:
    code, strings = separate_literals(bytes(data))
    lengths = _declared_lengths(code)

    def model(start: int, is_closed: bool, decode: Callable[[], bytes], spare: int = 0) -> Entry:
        """A length may count `spare` bytes more: the zero that ends a string."""
        name, size = _declaration(code[max(start - _NEARBY_BYTES, 0) : start])

        def read() -> memoryview:
            if not is_closed:
                raise InvalidModelError("the array is cut short: it has no end")
            decoded = decode()
            _check_length(len(decoded), (size or lengths.get(name.lower(), 0)) - spare)
            return memoryview(decoded)

        return Entry(name, 0, lambda: b"\0\0\0\0TFL3", read, is_model=True)

    if width := _element_width(code[:_NEARBY_BYTES]):  # a bare list, for another file to include between braces
        yield model(0, True, partial(_elements, code, 0, len(code), width))
    for array in _BRACED.finditer(code):
        start, end = array.span(1)
        if width := _element_width(code[start : min(start + _NEARBY_BYTES, end)]):
            yield model(array.start(), bool(array[2]), partial(_elements, code, start, end, width))
    for run in _ADJACENT_STRINGS.finditer(code):
        pieces = [strings[int(number)] for number in re.findall(rb'"(\d+)"', run[0])]
        if kind_of(b"".join(unescaped(piece[:_NEARBY_BYTES]) for piece in pieces[:8])) is Kind.MODEL:
            yield model(run.start(), bool(run[1]), partial(_joined, pieces), spare=1)


def _element_width(start: bytes) -> int | None:
    """The size of an element at which the list begins as a model does."""
    first = start.split(b",", 8)[:8]
    for width in _ELEMENT_WIDTHS:
        elements = [element_bytes(text, width) or b"" for text in first[: 8 // width]]
        if kind_of(b"".join(elements)) is Kind.MODEL:
            return width
    return None


def _elements(code: bytes, start: int, end: int, width: int) -> bytes:
    @lru_cache(maxsize=2**12)
    def encoded(text: bytes) -> bytes:
        element = element_bytes(text, width)
        if element is None:
            shown = quoted(" ".join(text[:200].decode(errors="replace").split())[:40])
            raise InvalidModelError(f"the array has {shown} where a number of {8 * width} bits should be")
        return element

    body, chunks, position = code[start:end].rstrip().removesuffix(b","), [], 0
    while position <= len(body):  # in chunks, since a list of all the elements would take 100 times the model's size
        comma = body.find(b",", position + _CHUNK_BYTES)
        stop = len(body) if comma < 0 else comma
        chunks.append(b"".join(map(encoded, body[position:stop].split(b","))))
        position = stop + 1
    return b"".join(chunks)


def _joined(pieces: list[bytes]) -> bytes:
    return b"".join(map(unescaped, pieces))


def _declaration(before: bytes) -> tuple[str, int]:
    """The array's name, and its size if that is given as a number, from the text that leads up to its elements."""
    statement = re.split(rb"[;}]", before)[-1].rstrip(b"{= \t\r\n")
    statement = _DECORATION.sub(b" ", re.sub(rb"(?m)^[ \t]*#.*\n", b"", statement))
    if arrays := re.findall(rb"\b(\w+)\s*\[\s*(\d{1,12}\b(?=\s*\]))?", statement):
        name, size = arrays[-1]
        return name.decode(), int(size or 0)
    names = re.findall(rb"\b[A-Za-z_]\w*", statement)  # std::array, std::vector, a pointer or a macro
    unlike_macros = [name for name in names[-2:] if not name.isupper() and name != b"define"]
    return (unlike_macros or names or [b""])[-1].decode(), 0


def _declared_lengths(code: bytes) -> dict[str, int]:
    """By the array's name, in lower case. Of several, as in the branches of an #if, the least."""
    lengths: dict[str, int] = {}
    for found in _DECLARED_LENGTH.finditer(code):
        name = re.split(rb"\W", code[max(found.start() - 200, 0) : found.start()])[-1].decode().lower()
        lengths[name] = min(int(found[1]), lengths.get(name, int(found[1])))
    return lengths


def _check_length(size: int, declared: int) -> None:
    """A length that is too small is only stale: the compiler would keep the whole array too."""
    if declared > size:
        raise InvalidModelError(
            f"the array has {size:,} bytes, but its length is given as {declared:,}; restore what is lost,"
            " or correct the length"
        )
