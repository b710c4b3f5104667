"""Writes tables as a flatbuffer, with the fields that a newer schema has added to them.

Nothing tells whether such a field is a number or an offset, nor how much an offset leads to. But offsets are relative,
and lead forward. So the old bytes are laid right behind the new table, whose vtable points at the unknown fields
where they lie:

    [vtable][known fields][... the old table, with its unknown fields ... all that followed it]
"""

import struct
from collections.abc import Collection, Sequence
from typing import Any

import flatbuffers

from tflite2tf_schema.fields import Fields, Kind, Vector
from tflite2tf_schema.tables import DamageError, Table

_ALIGNMENT = 16  # the most that a field asks for
_WIDEST_NUMBER = 8
_REACH = 2**14  # of a table's fields, and of its children's vtables before them; a vtable spans 2**16
_MOST_CARRIED_BYTES = 2**26
_NUMBER_NAMES = {"?": "Bool", "b": "Int8", "B": "Uint8", "i": "Int32", "I": "Uint32", "f": "Float32"}


def pack(root: Fields, identifier: bytes) -> bytes:
    """Raises DamageError if a stored part of it is damaged."""
    packer = _Packer()
    packer.builder.Finish(packer.table(root), file_identifier=identifier)
    return bytes(packer.builder.Output())


class _Packer:
    """The builder goes from the end to the start, and its offsets count from the end."""

    def __init__(self) -> None:
        self.builder: Any = flatbuffers.Builder()
        self._whole_copies: dict[int, int] = {}  # the offset of each old flatbuffer, by its identity
        self._carried_bytes = 0

    def table(self, fields: Fields) -> int:
        stored = fields.stored
        unknown = stored.places(len(fields.schema)) if stored else {}
        leads_on = stored is not None and any(_may_be_offset(stored.data, place) for place in unknown.values())
        if stored and leads_on and not fields.changes:
            return self._in_whole_copy(stored)

        present = {name: kind for name, kind in fields.schema.items() if name in fields}
        offsets = {name: self._field(fields, name) for name, kind in present.items() if not isinstance(kind, str)}
        old_start = self._carry_fields(stored.data, unknown.values(), leads_on) if stored and unknown else 0

        builder = self.builder
        builder.StartObject(max(unknown, default=len(fields.schema) - 1) + 1)
        for field, place in unknown.items():
            builder.current_vtable[field] = old_start - place
        if unknown:
            builder.objectEnd = old_start - max(unknown.values()) - _WIDEST_NUMBER
        for name, kind in present.items():
            if name in offsets:
                builder.PrependUOffsetTRelative(offsets[name])
            else:
                self._number(kind, fields[name])
            builder.Slot(fields.number_of(name))
        return int(builder.EndObject())

    def _field(self, fields: Fields, name: str) -> int:
        kind = fields.schema[name]
        if kind is str and fields.stored and name not in fields.changes:  # it may not be UTF-8
            return int(self.builder.CreateString(fields.stored.raw(fields.number_of(name))))
        return self._value(kind, fields[name])

    def _value(self, kind: Kind, value: Any) -> int:
        if kind is str:
            return int(self.builder.CreateString(value))
        if kind is bytes:
            self.builder.Prep(_ALIGNMENT, len(value))
            return int(self.builder.CreateByteVector(value))
        return self._vector(kind.item, value) if isinstance(kind, Vector) else self.table(value)

    def _vector(self, kind: Kind, items: Sequence[Any]) -> int:
        if isinstance(kind, str):
            size = struct.calcsize(kind)
            self.builder.StartVector(size, len(items), size)
            for item in reversed(items):
                self._number(kind, item)
        else:
            offsets = [self._value(kind, item) for item in items]
            self.builder.StartVector(4, len(items), 4)
            for offset in reversed(offsets):
                self.builder.PrependUOffsetTRelative(offset)
        return int(self.builder.EndVector())

    def _number(self, code: str, number: Any) -> None:
        getattr(self.builder, f"Prepend{_NUMBER_NAMES[code]}")(number)

    def _in_whole_copy(self, table: Table) -> int:
        """Returns the offset of an unchanged table, in a copy of its flatbuffer that all such tables share."""
        assert table.position is not None
        if id(table.data) not in self._whole_copies:
            self._whole_copies[id(table.data)] = self._carry(bytes(table.data))
        return self._whole_copies[id(table.data)] - table.position

    def _carry_fields(self, data: bytes | memoryview, places: Collection[int], leads_on: bool) -> int:
        """Copies fields, and what they may lead to. Returns the offset that the old position 0 would have."""
        first, last = min(places), max(places)
        if last - first > _REACH or last >= len(data):
            raise DamageError("a table's fields lie outside it")
        start = max(first - _REACH, 0) if leads_on else first
        start -= start % _ALIGNMENT
        end = len(data) if leads_on else last + _WIDEST_NUMBER
        return self._carry(bytes(data[start:end]) + bytes(_WIDEST_NUMBER)) + start

    def _carry(self, data: bytes) -> int:
        """Returns the offset of the first byte, which is aligned as a flatbuffer's is."""
        self._carried_bytes += len(data)
        if self._carried_bytes > _MOST_CARRIED_BYTES:
            raise DamageError("its unknown fields are too large to keep")
        return self._value(bytes, data) - 4  # after the length


def _may_be_offset(data: bytes | memoryview, place: int) -> bool:
    offset = int.from_bytes(data[place : place + 4], "little")
    return place % 4 == 0 and 0 < offset <= len(data) - place - 4
