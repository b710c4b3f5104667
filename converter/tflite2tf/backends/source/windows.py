"""The sizes, strides and margins of windows, as arguments."""

from collections.abc import Sequence
from typing import Any


def per_axis(values: Sequence[Any]) -> Any:
    """Returns one number if it holds for all axes, and else a tuple."""
    return values[0] if len(set(values)) == 1 else tuple(values)


def margin_pairs(flat: Sequence[Any]) -> list[tuple[Any, Any]]:
    """Returns the margins before and after each axis, given all of them in a row."""
    return list(zip(flat[::2], flat[1::2]))
