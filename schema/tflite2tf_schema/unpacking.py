"""A flatbuffer as the bindings' `...T` objects: what `InitFromPackedBuf` gives, far sooner, and with limits.

The layout of each table is learnt from the bindings themselves, so nothing here knows the schema. That assumes
three things of flatc's output, and raises BindingsError where one does not hold:

- For each attribute of `<Table>T`, `<Table>Add<Field>` fills one slot of its own, with a scalar or an offset.
- `<Table>T.InitFromObj` reads through the reader's `_tab`, a `flatbuffers.table.Table`.
- An offset unpacks to bytes, a NumPy array, a table, or a list of those; a union has its code in `<field>Type`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from struct import Struct, unpack_from
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flatbuffers import number_types
from flatbuffers.table import Table

from tflite2tf_schema.tflite import bindings

_Read: TypeAlias = Callable[[int], Any]  # from a field's position to its value

_unsigned, _signed = Struct("<I").unpack_from, Struct("<i").unpack_from
_TABLE_BYTES = 8  # the least that a table of its own takes: the offset to it, and that to its vtable


class LimitError(Exception):
    """The flatbuffer holds more than was allowed."""


class BindingsError(Exception):
    """The bindings are not built as this module assumes, which says nothing about the flatbuffer."""


class _Field(NamedTuple):
    name: str
    slot: int
    scalar: Struct | None  # None for a field that is an offset


class _SlotRecorder:
    """Stands in for the builder in the bindings' `<Table>Add<Field>` functions."""

    def __init__(self, name: str) -> None:
        self.field = _Field(name, -1, None)

    def __getattr__(self, method: str) -> Callable[..., None]:
        def record(slot: int, *_: Any) -> None:
            kind = method.removeprefix("Prepend").removesuffix("Slot")
            scalar = None if kind == "UOffsetTRelative" else getattr(number_types, kind + "Flags").packer_type
            self.field = self.field._replace(slot=slot, scalar=scalar)

        return record


@contextmanager
def _learning(table_class: type) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # no model is being read, so whatever fails here is due to the bindings
        raise BindingsError(f"the layout of {table_class.__name__} cannot be learnt: {error}") from error


@cache
def _fields(table_class: type) -> list[_Field]:
    recorders = [_SlotRecorder(name) for name in vars(table_class())]
    with _learning(table_class):
        for recorder in recorders:
            name = recorder.field.name
            getattr(bindings, f"{table_class.__name__[:-1]}Add{name[0].upper()}{name[1:]}")(recorder, 0)
    if len({recorder.field.slot for recorder in recorders} - {-1}) != len(recorders):
        raise BindingsError(f"the fields of {table_class.__name__} do not have a slot each")
    return [recorder.field for recorder in recorders]


@cache
def _sample(table_class: Any, union_code: int = 0) -> Any:
    """What the bindings make of a table that has every field, one item in each vector, and that member of unions."""
    stub = type("Stub", (Table,), {"Offset": lambda *_: 4, "VectorLen": lambda *_: 1, "Get": lambda *_: union_code})
    with _learning(table_class):
        reader = getattr(bindings, table_class.__name__[:-1])()
        reader._tab = stub(bytes(512), 0)
        return table_class.InitFromObj(reader)


class Unpacker:
    """Offsets that lead outside the data raise struct.error or ValueError.

    Many offsets may lead to one table, vector or string, so that a small file unpacks to a huge tree. Each visit
    counts against `most_bytes`, except those to the data of buffers, which stays unread. `most_items` limits, by the
    name of the field, the total length of the vectors of tables.
    """

    def __init__(self, data: Any, most_bytes: int, most_items: Callable[[str], int]) -> None:
        self._data = data
        self._bytes_left = most_bytes
        self._most_items = most_items
        self._items: Counter[str] = Counter()
        self._plans: dict[tuple[type, int], list[tuple[str, int, _Read]]] = {}

    def root(self, table_class: type) -> Any:
        return self._table(table_class, 0)

    def _table(self, table_class: type, position: int) -> Any:
        data = self._data
        position += _unsigned(data, position)[0]
        key = (table_class, position - _signed(data, position)[0])
        plan = self._plans.get(key)
        if plan is None:
            plan = self._plans[key] = self._plan(*key)
        self._spend(_TABLE_BYTES)
        table = table_class()
        for name, offset, read in plan:
            setattr(table, name, read(position + offset))
        return table

    def _plan(self, table_class: type, vtable: int) -> list[tuple[str, int, _Read]]:
        """The name, offset and reader of each field that is present in the tables which share this vtable."""
        if vtable < 0:
            raise ValueError("a vtable lies before the start")
        size = unpack_from("<H", self._data, vtable)[0]
        present = [field for field in _fields(table_class) if 4 + 2 * field.slot < size]
        offsets = {field.name: unpack_from("<H", self._data, vtable + 4 + 2 * field.slot)[0] for field in present}
        return [
            (field.name, offset, self._field_reader(table_class, field, offsets))
            for field in present
            if (offset := offsets[field.name])
        ]

    def _field_reader(self, table_class: type, field: _Field, offsets: Mapping[str, int]) -> _Read:
        data, name = self._data, field.name
        if field.scalar is not None:
            read = field.scalar.unpack_from
            return lambda position: read(data, position)[0]
        sample = _sample(table_class)
        if hasattr(sample, name + "Type"):
            code_offset = offsets.get(name + "Type")
            return partial(self._union, table_class, name, code_offset - offsets[name]) if code_offset else _absent
        if table_class is bindings.BufferT and isinstance(sample.data, np.ndarray):
            return partial(self._array, sample.data.dtype, 0)
        return self._reader(name, getattr(sample, name))

    def _reader(self, name: str, sample: Any) -> _Read:
        if isinstance(sample, np.ndarray):
            return partial(self._array, sample.dtype, sample.itemsize)
        if isinstance(sample, list) and sample:
            return partial(self._list, name, self._reader(name, sample[0]))
        if isinstance(sample, bytes):
            return self._string
        if not hasattr(sample, "InitFromObj"):
            raise BindingsError(f"the field {name} unpacks to {type(sample).__name__}")
        return partial(self._table, type(sample))

    def _union(self, table_class: type, name: str, to_code: int, position: int) -> Any:
        member = getattr(_sample(table_class, self._data[position + to_code]), name)
        return None if member is None else self._table(type(member), position)

    def _vector(self, position: int, item_bytes: int, item_cost: int) -> tuple[int, int]:
        """Where the items start, and their number."""
        start = position + _unsigned(self._data, position)[0] + 4
        count = _unsigned(self._data, start - 4)[0]
        if start + count * item_bytes > len(self._data):
            raise ValueError("a vector runs past the end")
        self._spend(count * item_cost)
        return start, count

    def _array(self, dtype: np.dtype[Any], item_cost: int, position: int) -> Any:
        start, count = self._vector(position, dtype.itemsize, item_cost)
        return np.frombuffer(self._data, dtype, count, start)

    def _string(self, position: int) -> bytes:
        start, count = self._vector(position, 1, 1)
        return bytes(self._data[start : start + count])

    def _list(self, name: str, read: _Read, position: int) -> list[Any]:
        start, count = self._vector(position, 4, 0)
        self._items[name] += count
        if self._items[name] > self._most_items(name):
            raise LimitError(f"it has more than {self._most_items(name):,} {name}")
        return list(map(read, range(start, start + 4 * count, 4)))

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise LimitError("its tables refer to the same data so often that they would unpack to many times its size")


def _absent(_: int) -> None:
    """A union without the code of its member."""
