"""A flatbuffer's tables by the names of their fields, to read and to change. `packing.pack` writes them again."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from tflite2tf_schema.tables import Table


class Vector(NamedTuple):
    item: Kind


class Union(NamedTuple):
    """A table whose type is the number in the field before it."""

    members: Mapping[int, Schema]


# A kind is `str`, `bytes`, one of `struct`'s codes for a number, a table's schema, a Vector or a Union.
Kind: TypeAlias = Any
Schema: TypeAlias = Mapping[str, Kind]  # in the order of the fields


class Fields:
    """An immutable table: a stored one, a new one, or a stored one with changes. Reading may raise DamageError.

    An absent field reads as zero, as empty, or as a table without fields.
    """

    def __init__(self, schema: Schema, stored: Table | None = None, **changes: Any) -> None:
        self.schema = schema
        self.stored = stored
        self.changes = changes

    @staticmethod
    def root(schema: Schema, data: bytes) -> Fields:
        return Fields(schema, Table.root(data))

    def replace(self, **changes: Any) -> Fields:
        """Returns a copy with these fields. None removes one."""
        return Fields(self.schema, self.stored, **(self.changes | changes))

    def __contains__(self, name: str) -> bool:
        if name in self.changes:
            return self.changes[name] is not None
        return self.stored is not None and self.stored.has(self.number_of(name))

    def __getitem__(self, name: str) -> Any:
        if self.changes.get(name) is not None:
            return self.changes[name]
        table = _EMPTY if self.stored is None or name in self.changes else self.stored
        field = self.number_of(name)
        kind = self.schema[name]
        if isinstance(kind, Union):
            kind = kind.members.get(self[list(self.schema)[field - 1]], {})
        return _read(table, field, kind)

    def number_of(self, name: str) -> int:
        return list(self.schema).index(name)


_EMPTY = Table.absent()


def _read(table: Table, field: int, kind: Kind) -> Any:
    if kind is str:
        return table.text(field)
    if kind is bytes:
        return table.raw(field)
    if isinstance(kind, str):
        return table.number(field, kind)
    if not isinstance(kind, Vector):
        return Fields(kind, table.child(field))
    if kind.item is str:
        return table.texts(field)
    if isinstance(kind.item, str):
        return table.numbers(field, kind.item)
    return [Fields(kind.item, child) for child in table.children(field)]
