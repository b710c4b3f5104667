"""Reads a flatbuffer whose schema has no bindings here. Fields go by their position in the schema's table."""

from __future__ import annotations

import struct
from typing import Any

_SPARE_BYTES = 2**16  # what tables that share data may unpack to, beyond a few times the size


class DamageError(ValueError):
    """The bytes do not follow their format."""


class _Buffer:
    """Many offsets may lead to one vector, so all that is read counts against the size."""

    def __init__(self, data: bytes | memoryview) -> None:
        self.data = data
        self._bytes_left = 16 * len(data) + _SPARE_BYTES

    def read(self, code: str, position: int) -> Any:
        size = struct.calcsize("<" + code)
        self._bytes_left -= size
        if position < 0 or position + size > len(self.data):
            raise DamageError("its tables point outside it")
        if self._bytes_left < 0:
            raise DamageError("its tables refer to the same data over and over")
        return struct.unpack_from("<" + code, self.data, position)

    def number(self, code: str, position: int) -> Any:
        return self.read(code, position)[0]

    def follow(self, position: int) -> int:
        return position + int(self.number("I", position))

    def raw(self, position: int) -> bytes:
        return bytes(self.number(f"{self.number('I', position)}s", position + 4))


class Table:
    """An absent field reads as zero, as empty, or as a table without fields. Types are `struct`'s codes."""

    def __init__(self, buffer: _Buffer, position: int | None) -> None:
        self._buffer = buffer
        self.position = position

    @staticmethod
    def root(data: bytes | memoryview) -> Table:
        buffer = _Buffer(data)
        return Table(buffer, buffer.follow(0))

    @staticmethod
    def absent() -> Table:
        return Table(_Buffer(b""), None)

    @property
    def data(self) -> bytes | memoryview:
        """The whole flatbuffer."""
        return self._buffer.data

    def number(self, field: int, code: str) -> Any:
        place = self._place(field)
        return 0 if place is None else self._buffer.number(code, place)

    def text(self, field: int) -> str:
        return self.raw(field).decode(errors="replace")

    def raw(self, field: int) -> bytes:
        """Returns a string or a vector of bytes."""
        target = self._target(field)
        return b"" if target is None else self._buffer.raw(target)

    def child(self, field: int) -> Table:
        return Table(self._buffer, self._target(field))

    def numbers(self, field: int, code: str) -> list[Any]:
        target = self._target(field)
        return (
            [] if target is None else list(self._buffer.read(f"{self._buffer.number('I', target)}{code}", target + 4))
        )

    def texts(self, field: int) -> list[str]:
        return [self._buffer.raw(target).decode(errors="replace") for target in self.item_targets(field)]

    def children(self, field: int) -> list[Table]:
        return [Table(self._buffer, target) for target in self.item_targets(field)]

    def places(self, first: int) -> dict[int, int]:
        """Returns the position of each field that is present, from this one on."""
        if self.position is None:
            return {}
        count = self._buffer.number("H", self._vtable(self.position)) // 2 - 2
        return {field: place for field in range(first, count) if (place := self._place(field)) is not None}

    def has(self, field: int) -> bool:
        return self._place(field) is not None

    def _vtable(self, position: int) -> int:
        return position - int(self._buffer.number("i", position))

    def _place(self, field: int) -> int | None:
        if self.position is None:
            return None
        vtable = self._vtable(self.position)
        slot = 4 + 2 * field
        offset: int = self._buffer.number("H", vtable + slot) if slot < self._buffer.number("H", vtable) else 0
        return self.position + offset if offset else None

    def _target(self, field: int) -> int | None:
        place = self._place(field)
        return None if place is None else self._buffer.follow(place)

    def item_targets(self, field: int) -> list[int]:
        first = (self._target(field) or 0) + 4
        return [first + 4 * index + offset for index, offset in enumerate(self.numbers(field, "I"))]
