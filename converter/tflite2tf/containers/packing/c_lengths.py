"""Finds the numbers in C source that give an array's length.

    #define MODEL_SIZE (2488)                       size_t model_size() { return 2488; }
    extern const uint8_t g_model[2488];             static_assert(sizeof(g_model) == 2488);
    const int g_model_len = 0x9b8;                  std::array<uint8_t, 2488> g_model

A number counts if it is the old length and the name before it fits the array. Any other that equals the old length is
in doubt: `kArenaSize` may do so by chance.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tflite2tf.containers.c_arrays import CArray, CSource
from tflite2tf.errors import UnsupportedError

_LENGTH_WORDS = {"len", "length", "size", "sz", "bytes", "nbytes", "count", "num", "words"}
_PLAIN_WORDS = {"g", "k", "s", "get", "in", "model", "data", "array", "tflite", "tf", "lite", "bin", "file", "total"}
_TABLE_OR_NUMBER = re.compile(
    rb"\{[^{}=;#]{400,}\}|(?<![\w.])(0[xX][0-9a-fA-F]{1,16}|[1-9][\d']{0,19})[uUlLzZ]*(?![\w.])"
)
_START_OF_STATEMENT = re.compile(rb"[;}]|#[^\n]*\n")
_NAME = re.compile(rb"\b[A-Za-z_]\w*")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_AFTER_A_SIZE = re.compile(rb"\s*>\s*(?:const\b)?[\s&]*(\w+)")  # of a std::array
_END_OF_VALUE = re.compile(rb"[ \t)]*(?:[;,}\r\n]|\Z)")
_STATEMENT_BYTES = 300
_NAMED_AFTER_IT, _IN_ITS_DECLARATION = 100, 200  # fits that are closer than any of shared words


class Length(NamedTuple):
    start: int
    end: int
    name: str  # of the variable, macro or array that it belongs to
    new: int
    is_in_doubt: bool = False

    def respelled(self, text: bytes) -> bytes:
        """Returns the new number, in the base of the old one."""
        old = text[self.start : self.end]
        if not re.fullmatch(rb"0[xX]\w+", old):
            return b"%d" % self.new
        return old[:2] + (b"%0*X" if old[2:].isupper() else b"%0*x") % (len(old) - 2, self.new)


class _Number(NamedTuple):
    start: int
    end: int
    value: int
    is_whole_value: bool  # of a variable or a macro, and not part of an expression


class Lengths:
    """Those of one array, in its own source or in a file beside it."""

    def __init__(self, source: CSource, array: CArray, old_bytes: int, new_bytes: int) -> None:
        self._source, self._array = source, array
        self._old_bytes, self._new_bytes = old_bytes, new_bytes
        self._new_of = {old_bytes // array.width: new_bytes // array.width, old_bytes: new_bytes}
        if array.is_string:
            self._new_of[old_bytes + 1] = new_bytes + 1  # with the zero that ends it
        self._size_names = {each: _names(source.code[slice(*_size_span(source, each))]) for each in source.arrays}

    def in_own_source(self) -> list[Length]:
        """Returns them in the order of the text."""
        found = list(self.in_file(self._source))
        start, end = _size_span(self._source, self._array)
        if start < end and not self._size_names[self._array]:  # numbers alone, which may be an expression
            count = self._new_bytes // self._array.width + self._array.is_string
            if not any((each.start, each.is_in_doubt) == (start, False) for each in found):
                found = [each for each in found if not start <= each.start < end]
                found.append(Length(start, end, self._array.name, count))
        return sorted(found)

    def unresolved_size(self, found: list[Length]) -> str | None:
        """Returns the size in the array's declaration, if that has names and none of them is among those found."""
        names = self._size_names[self._array]
        if not names or any(each.name in names for each in found):
            return None
        return self._source.code[slice(*_size_span(self._source, self._array))].decode(errors="replace")

    def in_file(self, file: CSource) -> Iterator[Length]:
        for name, numbers in _numbers_by_name(
            file, {array.name for array in self._source.arrays}, self._size_names
        ).items():
            fits = {array: self._fit(name, array) for array in self._source.arrays}
            best = max(fits.values())
            if fits[self._array] < best:
                continue
            rivals = [array for array, fit in fits.items() if fit == best]
            is_in_doubt = not best
            if best and len(rivals) == len(numbers):  # as in the branches of an #if
                numbers = [numbers[rivals.index(self._array)]]
            elif len(rivals) > 1:
                is_in_doubt = True
            for number in numbers:
                if new := self._new_value(name, number):
                    if is_in_doubt and best == _IN_ITS_DECLARATION and new != number.value:
                        raise UnsupportedError(
                            f"{name} is the size of several arrays, and only one of them changes; give each its own"
                        )
                    yield Length(number.start, number.end, name, new, is_in_doubt)

    def _fit(self, name: str, array: CArray) -> int:
        """Returns how surely this is the name of that array's length. 0 if nothing says so."""
        if name in self._size_names[array]:
            return _IN_ITS_DECLARATION
        if name == array.name or _is_named_after(name, array):
            return _NAMED_AFTER_IT
        words, own = _words(name), _words(array.name)
        if _is_length(name) and words <= own | _LENGTH_WORDS | _PLAIN_WORDS:
            return 1 + len(words & own - _PLAIN_WORDS)
        return 0

    def _new_value(self, name: str, number: _Number) -> int | None:
        if number.value in self._new_of:
            return self._new_of[number.value]
        # A length may have been stale. But `model_size = 96` is more likely that of a picture.
        is_likely = not name.lower().endswith("_size") or 2 * number.value > self._old_bytes
        return self._new_bytes if number.is_whole_value and _is_named_after(name, self._array) and is_likely else None


def _size_span(source: CSource, array: CArray) -> tuple[int, int]:
    """Returns where the array's declaration gives its size. The span is empty if it gives none."""
    name = re.escape(array.name.encode())
    pattern = re.compile(rb"\b%s\s*\[\s*([^\]]*?)\s*\][^;]*\Z|,\s*([^,;<>]*?)\s*>\s*%s\b[^;]*\Z" % (name, name))
    found = pattern.search(source.code, max(array.start - _STATEMENT_BYTES, 0), array.start)
    return found.span(found.lastindex or 0) if found else (0, 0)


def _numbers_by_name(
    file: CSource, arrays: set[str], size_names: Mapping[CArray, list[str]]
) -> dict[str, list[_Number]]:
    """Returns the numbers outside models and other tables, by the name that each most likely belongs to."""
    sizes = {name for names in size_names.values() for name in names}
    numbers = defaultdict(list)
    for found in _numbers(file):
        before = file.code[max(found.start() - _STATEMENT_BYTES, 0) : found.start()]
        statement = _START_OF_STATEMENT.split(before)[-1]
        names = _names(statement)
        if following := _AFTER_A_SIZE.match(file.code, found.end()):
            names = _names(following[1])
        # In a list such as an enum's, a name holds only up to the next comma. An array's reaches over it.
        nearest = _names(statement.rpartition(b",")[2])
        telling = [
            name for name in names if name in arrays or (name in nearest and (name in sizes or _is_length(name)))
        ]
        if not telling and not nearest:
            continue
        digits = found[1].replace(b"'", b"")
        is_whole = bool(_END_OF_VALUE.match(file.code, found.end())) and not re.search(
            rb"[-+*/<>\[][\s(]*\Z", statement
        )
        numbers[(telling or nearest)[-1]].append(_Number(*found.span(1), int(digits, 0), is_whole))
    return numbers


def _numbers(file: CSource) -> Iterator[re.Match[bytes]]:
    bounds = [0, *sorted(bound for array in file.arrays for bound in (array.start, array.end)), len(file.code)]
    for start, end in zip(bounds[::2], bounds[1::2]):
        yield from (found for found in _TABLE_OR_NUMBER.finditer(file.code, start, end) if found[1])


def _names(code: bytes) -> list[str]:
    return [name.decode() for name in _NAME.findall(code)]


def _words(name: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(name)}


def _is_length(name: str) -> bool:
    return bool(_words(name) & _LENGTH_WORDS) and not name.endswith("_t")


def _is_named_after(name: str, array: CArray) -> bool:
    return name.lower() in (f"{array.name}_{word}".lower() for word in ("len", "length", "size"))
