"""Protobuf's framing of a field, for messages whose large parts are written later and never held in memory."""

from collections.abc import Sequence, Sized
from typing import TypeVar

_Part = TypeVar("_Part", bound=Sized)


def varint(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, number.bit_length() or 1, 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


def field(number: int, parts: Sequence[bytes | _Part]) -> list[bytes | _Part]:
    """A field of bytes, or a nested message, that consists of these parts."""
    return [varint(number << 3 | 2) + varint(sum(map(len, parts))), *parts]
