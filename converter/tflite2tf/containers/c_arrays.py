"""Models in C or C++ source, as `xxd -i` and its kin write them for microcontrollers.

    alignas(16) const unsigned char g_model[] MODEL_SECTION = {0x1c, 0x00, 0, 0, 'T', 70, 0114, 0x33u, ...};
    const int g_model_len = 2488;

An array is a model if it has the identifier TFL3. Nothing is compiled, and no macro is expanded.
"""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache, partial
from itertools import islice
from typing import NamedTuple

from tflite2tf.containers import costs
from tflite2tf.containers.c_literals import count_marks, element_bytes, plain_code, unescaped
from tflite2tf.containers.entries import Entry
from tflite2tf.errors import InvalidModelError
from tflite2tf.limits import MOST_SOURCE_MARKS, UNPACKED_BYTES, Budget, check_count
from tflite2tf.text.quoting import quoted

_SHORTEST_MODEL = 100  # characters
_BRACED = re.compile(rb"\{([^{}]{%d,})(\}?)" % _SHORTEST_MODEL)
_ADJACENT_STRINGS = re.compile(rb'("["\s]*")\s*([;,})#]?)')
_STRING = re.compile(rb'"( *)"')
_FIRST_ELEMENTS = re.compile(rb"(?:[^,]*,){1,8}")
_DECORATION = re.compile(
    rb"\[\[.*?\]\]|\b(?:__attribute__|__declspec|alignas|_Alignas)\s*\((?:[^()]|\([^()]*\)|\(\w*\([^()]*\)\))*\)"
)
_DECLARED_LENGTH = re.compile(rb"_(?i:len|length|size)\b\s*(?:=\s*)?(\d{1,12})[uUlL]*\s*[;\r\n]")
_ELEMENT_WIDTHS = (1, 2, 4, 8)  # some tools write words, to have the array aligned
_NEARBY_BYTES = 1000  # of the text before an array, which holds its declaration
_HEAD_CHARACTERS = 64  # of a string, which spell its first eight bytes
_IDENTIFIER = b"TFL3"
_CHUNK_BYTES = 2**20


class CArray(NamedTuple):
    """Where a model stands in its source."""

    name: str  # empty for a bare list, which another file includes between braces
    start: int  # of all between its braces, or of its string literals
    end: int
    width: int = 1  # of an element, in bytes
    is_string: bool = False
    is_closed: bool = True
    size: int = 0  # if its declaration gives a number


class CSource:
    def __init__(self, text: bytes, budget: Budget | None = None) -> None:
        self._budget = budget or UNPACKED_BYTES.budget(None)
        marks = count_marks(text)
        if budget:
            check_count(marks, MOST_SOURCE_MARKS, "quotes and comments")
        self._budget.spend(costs.SOURCE_MARK * marks + costs.ESCAPE * text.count(b"\\"))
        self.text = text
        self.code = plain_code(text)
        self.arrays = list(self._find_arrays())

    def read(self, array: CArray) -> memoryview:
        """Returns the bytes that a compiler would make of the array."""
        if not array.is_closed:
            raise InvalidModelError("the array is cut short: it has no end")
        declared = array.size or self._lengths.get(array.name.lower(), 0)
        if array.is_string:
            decoded = b"".join(unescaped(self.text[slice(*span)]) for span in self.strings(array.start, array.end))
            declared -= 1  # a length may count the zero that ends a string
        else:
            decoded = _elements(self.code, array.start, array.end, array.width, self._budget)
        _check_length(len(decoded), declared)
        return memoryview(decoded)

    def strings(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Yields the span of the text between each pair of quotes."""
        return (found.span(1) for found in _STRING.finditer(self.code, start, end))

    @cached_property
    def _lengths(self) -> dict[str, int]:
        return _declared_lengths(self.code, self._budget)

    def _find_arrays(self) -> Iterator[CArray]:
        code = self.code
        if width := _element_width(code, 0, len(code)):
            yield CArray("", 0, len(code), width)
        for braced in _BRACED.finditer(code):
            self._budget.spend(costs.CANDIDATE)
            if width := _element_width(code, *braced.span(1)):
                self._budget.spend(costs.DECLARATION)
                name, size = _declaration(code, braced.start())
                yield CArray(name, *braced.span(1), width, is_closed=bool(braced[2]), size=size)
        for run in _ADJACENT_STRINGS.finditer(code):
            if run.end(1) - run.start() < _SHORTEST_MODEL:
                continue
            self._budget.spend(costs.CANDIDATE)
            if self._begins_a_model(self.strings(*run.span(1))):
                self._budget.spend(costs.DECLARATION)
                name, size = _declaration(code, run.start())
                yield CArray(name, *run.span(1), is_string=True, is_closed=bool(run[2]), size=size)

    def _begins_a_model(self, strings: Iterator[tuple[int, int]]) -> bool:
        head = b""
        for start, end in islice(strings, 8):
            head += unescaped(self.text[start : min(end, start + _HEAD_CHARACTERS)])
            if len(head) >= 8:
                break
        return head[4:8] == _IDENTIFIER


def c_array_entries(data: memoryview, budget: Budget) -> Iterator[Entry]:
    budget.spend(costs.SOURCE_BYTE * len(data))
    source = CSource(bytes(data), budget)
    for place, array in enumerate(source.arrays):
        yield Entry(
            array.name, 0, lambda: bytes(4) + _IDENTIFIER, partial(source.read, array), is_model=True, place=place
        )


def _element_width(code: bytes, start: int, end: int) -> int | None:
    """Returns the size of an element at which the list begins as a model does."""
    found = _FIRST_ELEMENTS.match(code, start, end)
    first = found[0].split(b",") if found else []
    for width in _ELEMENT_WIDTHS:
        texts = first[: 8 // width]
        last = element_bytes(texts[-1], width) if texts else None
        if not last or last[-1] != _IDENTIFIER[-1]:  # which spares most lists the rest
            continue
        if b"".join(element_bytes(text, width) or b"" for text in texts)[4:8] == _IDENTIFIER:
            return width
    return None


def _elements(code: bytes, start: int, end: int, width: int, budget: Budget) -> bytes:
    @lru_cache(maxsize=2**12)
    def encoded(text: bytes) -> bytes:
        budget.spend(costs.SPELLING)
        element = element_bytes(text, width)
        if element is None:
            shown = quoted(" ".join(text[:200].decode(errors="replace").split())[:40])
            raise InvalidModelError(f"the array has {shown} where a number of {8 * width} bits should be")
        return element

    body = code[start:end].rstrip().removesuffix(b",")
    chunks = []
    position = 0
    while position <= len(body):  # in chunks, since a list of all the elements would take 100 times the model's size
        comma = body.find(b",", position + _CHUNK_BYTES)
        stop = len(body) if comma < 0 else comma
        chunk = body[position:stop]
        plain = _plain_hex(chunk) if width == 1 else None
        chunks.append(plain or b"".join(map(encoded, chunk.split(b","))))
        position = stop + 1
    return b"".join(chunks)


def _plain_hex(elements: bytes) -> bytes | None:
    """Returns the bytes if each element is like 0x1c, as most are. This is many times faster than one by one."""
    packed = elements.translate(None, b" \t\r\n") + b","
    count = len(packed) // 5
    if (packed[::5], packed[1::5], packed[4::5]) != (b"0" * count, b"x" * count, b"," * count):
        return None
    try:
        decoded = bytes.fromhex(elements.replace(b"0x", b"  ").replace(b",", b" ").decode())
    except ValueError:
        return None
    return decoded if len(decoded) == count else None


def _declaration(code: bytes, start: int) -> tuple[str, int]:
    """Returns the array's name, and its size if that is given as a number, from the text that leads up to `start`."""
    statement = re.split(rb"[;}]", code[max(start - _NEARBY_BYTES, 0) : start])[-1].rstrip(b"{= \t\r\n")
    statement = _DECORATION.sub(b" ", re.sub(rb"(?m)^[ \t]*#.*\n", b"", statement))
    if arrays := re.findall(rb"\b(\w+)\s*\[\s*(\d{1,12}\b(?=\s*\]))?", statement):
        name, size = arrays[-1]
        return name.decode(), int(size or 0)
    names = re.findall(rb"\b[A-Za-z_]\w*", statement)  # std::array, std::vector, a pointer or a macro
    unlike_macros = [name for name in names[-2:] if not name.isupper() and name != b"define"]
    return (unlike_macros or names or [b""])[-1].decode(), 0


def _declared_lengths(code: bytes, budget: Budget) -> dict[str, int]:
    """By the array's name, in lower case. Of several, as in the branches of an #if, the least."""
    lengths: dict[str, int] = {}
    for found in _DECLARED_LENGTH.finditer(code):
        budget.spend(costs.CANDIDATE)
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
