"""The flatbuffer that a model stores as TFLITE_METADATA. LiteRT ships no bindings for it, so fields go by number."""

import struct
from collections.abc import Iterator

from flatbuffers.number_types import Float32Flags, Uint8Flags
from flatbuffers.table import Table

NAME = "TFLITE_METADATA"
_SUBGRAPHS, _INPUTS, _PROCESS_UNITS, _STATS = 3, 2, 4, 5
_NORMALIZATION = 1  # in the union of a process unit's options


def _offset(table: Table, field: int) -> int:
    return int(table.Offset(4 + 2 * field))


def _child(table: Table, field: int) -> Table | None:
    offset = _offset(table, field)
    return Table(table.Bytes, table.Indirect(table.Pos + offset)) if offset else None


def _children(table: Table, field: int) -> Iterator[Table]:
    offset = _offset(table, field)
    for index in range(table.VectorLen(offset) if offset else 0):
        yield Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * index))


def _floats(table: Table | None, field: int) -> list[float]:
    offset = _offset(table, field) if table else 0
    return list(table.GetVectorAsNumpy(Float32Flags, offset).tolist()) if table and offset else []


def input_ranges(data: bytes) -> list[tuple[float, float]]:
    """What the inputs are said to span: their statistics, and pixels of 0 to 255 after their normalization."""
    ranges: list[tuple[float, float]] = []
    try:
        root = Table(data, struct.unpack_from("<I", data)[0])
        for tensor in (tensor for graph in _children(root, _SUBGRAPHS) for tensor in _children(graph, _INPUTS)):
            stats = _child(tensor, _STATS)
            ranges += zip(_floats(stats, 1), _floats(stats, 0))
            for unit in _children(tensor, _PROCESS_UNITS):
                if unit.GetSlot(4, 0, Uint8Flags) == _NORMALIZATION:
                    moments = zip(_floats(_child(unit, 1), 0), _floats(_child(unit, 1), 1))
                    ranges += [
                        (-mean / deviation, (255 - mean) / deviation) for mean, deviation in moments if deviation
                    ]
    except (struct.error, ValueError, TypeError):
        return []  # these are only hints, and LiteRT runs a model whose metadata is damaged
    return ranges
