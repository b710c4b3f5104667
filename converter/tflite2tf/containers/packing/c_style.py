"""Writes an array's elements as its old ones were written: in their base, with their casts, and as many to a line."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from tflite2tf.containers.c_arrays import CArray, CSource
from tflite2tf.containers.c_literals import CHARACTER, element_bytes, unescaped

Span: TypeAlias = tuple[int, int]

_SAMPLE = 4096  # the elements that the style is learnt from
_ELEMENT = re.compile(rb"[^,\s](?:[^,]*[^,\s])?")
_CHARACTER_ELEMENT = re.compile(rb"([^']*)%s([)}]?)" % CHARACTER)
_NUMBER = re.compile(rb"(?:-\s*)?\b(?=\d)(?P<prefix>0[xX]|0[bB]|0(?=\d)|)(?P<digits>[0-9a-fA-F]+)")
_COMMENT = re.compile(rb"(?<![ \t])[ \t]*(?://[^\r\n]*|/\*.*?\*/)", re.DOTALL)
_FORMAT_CODES = {b"0x": "x", b"0b": "b", b"0": "o", b"": "d"}


class Style(NamedTuple):
    spelled: Callable[[int], bytes]
    per_line: int
    separator: bytes
    line_break: bytes  # all between the last element of a line and the first of the next
    before: bytes = b""  # the first element
    after: bytes = b""  # the last

    def text(self, model: memoryview, width: int = 1) -> Iterator[bytes]:
        """Yields the elements, piece by piece. The model must fill a whole number of them."""
        elements = np.frombuffer(model, f"<u{width}").data
        spelled = [self.spelled(byte) for byte in range(256)].__getitem__ if width == 1 else self.spelled
        yield self.before
        for start in range(0, len(elements), self.per_line):
            line = self.separator.join(map(spelled, elements[start : start + self.per_line]))
            yield self.line_break + line if start else line
        yield self.after


def style_of(source: CSource, array: CArray) -> Style:
    if array.is_string:
        return _string_style(source, array)
    text = source.text
    spans = list(islice(_element_spans(source, array.start, array.end), _SAMPLE))
    gaps = _gaps(text, spans)
    breaks = [position for position, gap in enumerate(gaps) if b"\n" in gap]
    separator = min((gap for gap in gaps if b"\n" not in gap), key=len, default=b", ")
    line_break = min((gaps[position] for position in breaks), key=len, default=separator)
    line_lengths = Counter(end - start for start, end in pairwise([-1, *breaks]))
    per_line = line_lengths.most_common(1)[0][0] if breaks else _SAMPLE

    spelled = _spelling(source, array, spans)
    before = text[array.start : spans[0][0]]
    # Numbers of unlike lengths whose ends are equally far apart stand in columns.
    strides = {second[1] - first[1] for (first, second), gap in zip(pairwise(spans), gaps) if b"\n" not in gap}
    column = strides.pop() - len(separator) if len(strides) == 1 else 0
    before = before.removesuffix(b" " * (column - len(text[slice(*spans[0])])))

    after = text[_end_of_elements(source, array) : array.end]
    if has_comments_inside(source, array):
        rest_of_line, newline, rest = after.partition(b"\n")
        after = _COMMENT.sub(b"", rest_of_line) + newline + rest
    return Style(lambda number: spelled(number).rjust(column), per_line, separator, line_break, before, after)


def has_comments_inside(source: CSource, array: CArray) -> bool:
    """Returns whether there are comments between the elements. They speak of the old bytes, and are not kept."""
    if array.is_string:
        gaps = pairwise(source.strings(array.start, array.end))
        return any(b"/" in source.text[first[1] : second[0]] for first, second in gaps)
    start, _ = next(_element_spans(source, array.start, array.end))
    end = _end_of_elements(source, array)
    return any(source.text.find(mark, start, end) >= 0 for mark in (b"//", b"/*"))


def _element_spans(source: CSource, start: int, end: int) -> Iterator[Span]:
    for element in _ELEMENT.finditer(source.code, start, end):
        is_character = b"'" in source.text[slice(*element.span())]  # which is longer than its number in the code
        character = _CHARACTER_ELEMENT.match(source.text, element.start()) if is_character else None
        yield (character or element).span()


def _end_of_elements(source: CSource, array: CArray) -> int:
    last_comma = source.code.rfind(b",", array.start, array.end)
    comma_before = source.code.rfind(b",", array.start, last_comma)
    *_, (_, end) = _element_spans(source, comma_before, array.end)
    return end


def _gaps(text: bytes, spans: Sequence[Span]) -> list[bytes]:
    return [_COMMENT.sub(b"", text[first[1] : second[0]]) for first, second in pairwise(spans)]


def _spelling(source: CSource, array: CArray, spans: Sequence[Span]) -> Callable[[int], bytes]:
    """Returns what spells a number like an old one whose top bit is set, which has any needed sign or cast."""
    is_signed = source.code.find(b"-", array.start, array.end) >= 0
    bits = 8 * array.width

    def is_telling(span: Span) -> bool:
        code = source.code[slice(*span)]
        return b"-" in code if is_signed else (element_bytes(code, array.width) or b"\0")[-1] >= 0x80

    example = source.text[slice(*next(filter(is_telling, spans), spans[0]))]
    if character := _CHARACTER_ELEMENT.fullmatch(example):
        opening, *_, closing = character.groups()
        return lambda number: b"%s'\\x%02x'%s" % (opening, number, closing)

    found = _NUMBER.search(example)
    assert found is not None  # the array has been read
    prefix = found["prefix"]
    others = filter(None, (_NUMBER.search(source.code, *span) for span in spans))
    digits = [other["digits"] for other in others if other["prefix"] == prefix]
    code = "X" if any(each.isupper() for each in digits) else _FORMAT_CODES[prefix.lower()]
    form = f"0{min(map(len, digits))}{code}"

    def spelled(number: int) -> bytes:
        sign = b""
        if is_signed and number >> (bits - 1):
            sign = b"-"
            number = 2**bits - number
        return example[: found.start()] + sign + prefix + format(number, form).encode() + example[found.end() :]

    return spelled


def _string_style(source: CSource, array: CArray) -> Style:
    """Returns a style that escapes every byte, so that no escape can run on into the next."""
    spans = list(islice(source.strings(array.start, array.end), _SAMPLE))
    first = source.text[slice(*spans[0])]
    form = b"\\%03o"
    if escape := re.search(rb"\\x(?:([a-f]\w|\d[a-f])|[A-F]\w|\d[A-F])", source.text[array.start : spans[-1][1]]):
        form = b"\\x%02x" if escape[1] else b"\\x%02X"
    if len(spans) == 1:
        return Style(form.__mod__, _SAMPLE, b"", b"", b'"', b'"')
    return Style(form.__mod__, len(unescaped(first)) or 16, b"", _gaps(source.text, spans[:2])[0], b'"', b'"')
