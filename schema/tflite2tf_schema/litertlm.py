"""The header of a .litertlm file, which lists the sections of a language model.

bytes 0-7     LITERTLM
bytes 8-19    major, minor and patch version, as uint32
bytes 24-31   where the header ends, as uint64
from 32       the header, a flatbuffer
"""

import struct
from enum import IntEnum
from typing import NamedTuple

from tflite2tf_schema.tables import DamageError, Table

MAGIC = b"LITERTLM"
MAJOR_VERSION = 1  # minor versions only add to the format
_PREFIX = struct.Struct("<8sI12xQ")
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
    if len(data) < _PREFIX.size:
        raise DamageError("its header is cut short")
    _, major_version, header_end = _PREFIX.unpack_from(data)
    if major_version != MAJOR_VERSION:
        raise VersionError(f"its format has the major version {major_version}, and only {MAJOR_VERSION} is known")
    if header_end > len(data):
        raise DamageError("its header is cut short")
    return [_section(table) for table in Table.root(data[_PREFIX.size : header_end]).child(1).children(0)]


def _section(table: Table) -> Section:
    texts = {pair.text(0): pair.child(2).text(0) for pair in table.children(0) if pair.number(1, "B") == _STRING_VALUE}
    return Section(table.number(3, "B"), table.number(1, "Q"), table.number(2, "Q"), texts.get("model_type", ""))
