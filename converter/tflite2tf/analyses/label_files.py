"""The text files that go with a model's scores: labels, and the curves that calibrate them."""

import re

from tflite2tf.errors import UsageError
from tflite2tf.text.quoting import printable

_NUMBERED = re.compile(r"(\d{1,6})(?:\s*[:,]\s*|\.?\s+)(\S.*)")


def parse_labels(data: bytes, file_name: str, is_positional: bool = False) -> tuple[str, ...]:
    """Returns the label of each class. Raises UsageError unless the file is UTF-8.

    A line is a class, and an empty one counts, short of those at the end. If each begins with its class's number, as in
    `0 person`, the numbers decide, and may have gaps. In an `is_positional` file they are only dropped.
    """
    lines = _lines(data.rstrip(), file_name)
    numbered = _numbered(lines)
    if numbered is None:
        return tuple(lines)
    if is_positional:
        return tuple(match[2] if (match := _NUMBERED.fullmatch(line)) else line for line in lines)
    return tuple(numbered.get(number, "") for number in range(max(numbered) + 1))


def _numbered(lines: list[str]) -> dict[int, str] | None:
    """Returns the labels by their numbers; or None if those are part of the labels, as in `1 euro` and `2 euro`."""
    matches = [_NUMBERED.fullmatch(line) for line in lines if line]
    labels = {int(match[1]): match[2] for match in matches if match}
    are_indices = len(labels) == len(matches) and min(labels, default=2) <= 1
    words = {label.lower().removesuffix("s") for label in labels.values()}
    return labels if are_indices and 2 * len(words) > len(labels) else None


def parse_curves(data: bytes, file_name: str) -> tuple[tuple[float, ...], ...]:
    """Returns each class's scale, slope, offset and perhaps least score; or nothing for a class that has no curve."""
    try:
        curves = tuple(tuple(map(float, line.split(","))) if line else () for line in _lines(data, file_name))
    except ValueError as error:
        raise UsageError(f"{printable(file_name)} has a line that is not numbers") from error
    if any(len(curve) not in (0, 3, 4) for curve in curves):
        raise UsageError(f"{printable(file_name)} has a line that is not three or four numbers")
    return curves


def _lines(data: bytes, file_name: str) -> list[str]:
    try:
        return [line.decode("utf-8-sig").strip() for line in data.splitlines()]
    except UnicodeDecodeError as error:
        raise UsageError(f"{printable(file_name)} is not UTF-8 text; save it as UTF-8") from error
