"""Finds the numbers in C source that give an array's length.

    #define MODEL_SIZE (2488)                       size_t model_size() { return 2488; }
    extern const uint8_t g_model[2488];             static_assert(sizeof(g_model) == 2488);
    const int g_model_len = 0x9b8;                  std::array<uint8_t, 2488> g_model

A number counts if it is the old length and the name before it fits the array. Any other that equals the old length is
in doubt: `kArenaSize` may do so by chance.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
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
_ARRAY_NAME = re.compile(rb"\b([A-Za-z_]\w*)\s*\[")
_BEFORE_A_VALUE = re.compile(rb'(?:[\w\s()"]*=)?(?:[\s({]|\([\w\s]+\))*')  # attributes, and then casts
_REST_OF_VALUE = re.compile(rb"(?:[ \t]*[-+*/][ \t]*\d\w*)*(?=[ \t)]*(?:[;,}\r\n]|\Z))")  # numbers alone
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
    end_of_value: int | None  # if it begins the value of a variable or a macro, and that has only numbers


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
        arrays = {array.name for array in self._source.arrays}
        sizes = {name for names in self._size_names.values() for name in names}
        for name, numbers in _numbers_by_name(file, arrays, sizes).items():
            fits = {array: self._fit(name, array) for array in self._source.arrays}
            best = max(fits.values())
            if fits[self._array] < best:
                continue
            rivals = [array for array, fit in fits.items() if fit == best]
            definitions = [number for number in numbers if number.end_of_value or name in arrays]
            is_shared = len(rivals) > 1
            if best and is_shared and len(definitions) == len(rivals):  # one for each, as in the branches of an #if
                numbers = [definitions[rivals.index(self._array)]]
                is_shared = False
            if is_shared and best == _IN_ITS_DECLARATION and self._new_bytes != self._old_bytes:
                raise UnsupportedError(f"{name} is the size of several arrays, and only one changes; give each its own")
            is_in_doubt = is_shared or not best
            for number in numbers:
                if number.value in self._new_of:
                    yield Length(number.start, number.end, name, self._new_of[number.value], is_in_doubt)
                elif number.end_of_value and self._is_stale(name, number.value):
                    yield Length(number.start, number.end_of_value, name, self._new_bytes, is_in_doubt)

    def _fit(self, name: str, array: CArray) -> int:
        """Returns how surely this is the name of that array's length. 0 if nothing says so."""
        if name in self._size_names[array]:
            return _IN_ITS_DECLARATION
        if name == array.name or _is_named_after(name, array.name):
            return _NAMED_AFTER_IT
        words, own = _words(name), _words(array.name)
        if _is_length(name) and words <= own | _LENGTH_WORDS | _PLAIN_WORDS:
            return 1 + len(words & own - _PLAIN_WORDS)
        return 0

    def _is_stale(self, name: str, value: int) -> bool:
        """Returns whether it is the length despite its value. `model_size = 96` is more likely that of a picture."""
        is_far_smaller = 2 * value < self._old_bytes
        return _is_named_after(name, self._array.name) and not (name.lower().endswith("_size") and is_far_smaller)


def _size_span(source: CSource, array: CArray) -> tuple[int, int]:
    """Returns where the array's declaration gives its size. The span is empty if it gives none."""
    name = re.escape(array.name.encode())
    pattern = re.compile(rb"\b%s\s*\[\s*([^\]]*?)\s*\][^;]*\Z|,\s*([^,;<>]*?)\s*>\s*%s\b[^;]*\Z" % (name, name))
    found = pattern.search(source.code, max(array.start - _STATEMENT_BYTES, 0), array.start)
    return found.span(found.lastindex or 0) if found else (0, 0)


def _numbers_by_name(file: CSource, arrays: set[str], sizes: set[str]) -> dict[str, list[_Number]]:
    """Returns the numbers outside models and other tables, by the name that each most likely belongs to.

    `arrays` are the names of the models, and `sizes` the names in their declared sizes.
    """
    numbers = defaultdict(list)
    for found in filter(lambda found: found[1], _outside_models(file, _TABLE_OR_NUMBER)):
        before = file.code[max(found.start() - _STATEMENT_BYTES, 0) : found.start()]
        statement = _START_OF_STATEMENT.split(before)[-1]
        # In a list such as an enum's, a name holds only up to the next comma. A model's reaches over it.
        nearest = _names(statement.rpartition(b",")[2])
        lengths = {name for name in nearest if name in sizes or _is_length(name)}
        following = _AFTER_A_SIZE.match(file.code, found.end())
        telling = [name for name in _names(following[1] if following else statement) if name in arrays | lengths]
        if not telling and not nearest:
            continue
        name = (telling or nearest)[-1]
        is_value = _BEFORE_A_VALUE.fullmatch(statement.rpartition(name.encode())[2])
        rest = _REST_OF_VALUE.match(file.code, found.end()) if is_value else None
        value = int(found[1].replace(b"'", b""), 0)
        end_of_value = rest and (rest.end() if rest[0] else found.end(1))
        numbers[name].append(_Number(*found.span(1), value, end_of_value))

    others = {found[1].decode() for found in _outside_models(file, _ARRAY_NAME)} - arrays
    stems = {other.lower() for other in others}
    return {name: found for name, found in numbers.items() if name in sizes or _measured_array(name) not in stems}


def _outside_models(file: CSource, pattern: re.Pattern[bytes]) -> Iterator[re.Match[bytes]]:
    bounds = [0, *sorted(bound for array in file.arrays for bound in (array.start, array.end)), len(file.code)]
    for start, end in zip(bounds[::2], bounds[1::2]):
        yield from pattern.finditer(file.code, start, end)


def _names(code: bytes) -> list[str]:
    return [name.decode() for name in _NAME.findall(code)]


def _words(name: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(name)}


def _is_length(name: str) -> bool:
    return bool(_words(name) & _LENGTH_WORDS) and not name.endswith("_t")


def _measured_array(name: str) -> str | None:
    """Returns `g_model` for `G_MODEL_LEN`."""
    stem, _, ending = name.lower().rpartition("_")
    return stem if ending in ("len", "length", "size") else None


def _is_named_after(name: str, array: str) -> bool:
    return _measured_array(name) == array.lower()
