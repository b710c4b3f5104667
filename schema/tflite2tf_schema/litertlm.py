"""The header of a .litertlm file, which lists the sections of a language model.

bytes 0-7     LITERTLM
bytes 8-19    major, minor and patch version, as uint32
bytes 24-31   where the header ends, as uint64
from 32       the header, a flatbuffer

Each section begins at a multiple of `BLOCK_BYTES`, so that it can be mapped by itself.
"""

import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from tflite2tf_schema.tables import DamageError, Table

MAGIC = b"LITERTLM"
MAJOR_VERSION = 1  # minor versions only add to the format
BLOCK_BYTES = 2**14
_PREFIX = struct.Struct("<8sI12xQ")
_BEGIN, _END = 1, 2  # fields of a section
_MOST_HEADER_BYTES = 2**18  # real ones fit one block
_MOST_PAIRS = 20_000  # over all sections, which may share one list
_STRING_VALUE = 9  # in the union of a pair's value


class Kind(IntEnum):
    MODEL = 3
    SENTENCEPIECE_TOKENIZER = 4
    LLM_METADATA = 5
    HUGGING_FACE_TOKENIZER = 6  # its size as uint64, then a zlib stream
    WEIGHTS = 7  # the external buffers of the model that has the same `model_type`
    EMBEDDING_METADATA = 8
    EXECUTOR_METADATA = 9
    TTS_METADATA = 10
    ASR_METADATA = 11


class Section(NamedTuple):
    kind: int
    begin: int
    end: int
    model_type: str  # such as tf_lite_prefill_decode; it may be empty


class VersionError(ValueError):
    """The file is of another major version."""


def read_sections(data: memoryview) -> list[Section]:
    """Their places are as the header says, and may lie past the end of a file that is cut short."""
    sections, count = [], 0
    for table in _section_tables(_header(data)):
        pairs = table.children(0)
        count += len(pairs)
        if count > _MOST_PAIRS:
            raise DamageError(f"its header has over {_MOST_PAIRS:,} entries")
        sections.append(_section(table, pairs))
    return sections


def header_with(data: memoryview, sections: Sequence[Section]) -> bytes:
    """Returns the file up to its header's end, with these places for its sections. All other fields stay."""
    header = bytearray(_header(data))
    for table, section in zip(_section_tables(bytes(header)), sections, strict=True):
        for field, offset in ((_BEGIN, section.begin), (_END, section.end)):
            place = table.places(field).get(field)
            if place is None:
                raise DamageError("its header gives a section no place")
            struct.pack_into("<Q", header, _PREFIX.size + place, offset)
    return bytes(header)


def _header(data: memoryview) -> memoryview:
    if len(data) < _PREFIX.size:
        raise DamageError("its header is cut short")
    _, major_version, header_end = _PREFIX.unpack_from(data)
    if major_version != MAJOR_VERSION:
        raise VersionError(f"its format has the major version {major_version}, and only {MAJOR_VERSION} is known")
    if header_end > len(data):
        raise DamageError("its header is cut short")
    if header_end > _MOST_HEADER_BYTES:
        raise DamageError(f"its header has over {_MOST_HEADER_BYTES:,} bytes")
    return data[:header_end]


def _section_tables(header: bytes | memoryview) -> list[Table]:
    return Table.root(header[_PREFIX.size :]).child(1).children(0)


def _section(table: Table, pairs: list[Table]) -> Section:
    texts = {pair.text(0): pair.child(2).text(0) for pair in pairs if pair.number(1, "B") == _STRING_VALUE}
    return Section(
        table.number(3, "B"), table.number(_BEGIN, "Q"), table.number(_END, "Q"), texts.get("model_type", "")
    )
