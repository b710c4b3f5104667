"""Writes a .litertlm. Its header keeps every field but the sections' places."""

from collections.abc import Iterator
from typing import BinaryIO

from tflite2tf.containers.entries import part as checked_part
from tflite2tf.containers.language_models import explaining_header
from tflite2tf.containers.mapping import chunks
from tflite2tf_schema.litertlm import BLOCK_BYTES, header_with, read_sections


def write_litertlm(old: memoryview, place: int, part: memoryview, stream: BinaryIO, ending: bytes) -> None:
    """Writes the sections in their order, with `part` as the one at `place`. `ending` follows the last."""
    parts = list(litertlm_parts(old))
    parts[place] = part
    with explaining_header():
        sections = read_sections(old)
        stream.write(header_with(old, sections))
    for number in sorted(range(len(sections)), key=lambda number: sections[number].begin):
        stream.write(bytes(-stream.tell() % BLOCK_BYTES))
        begin = stream.tell()
        stream.writelines(chunks(parts[number]))
        sections[number] = sections[number]._replace(begin=begin, end=stream.tell())
    stream.write(ending)
    stream.seek(0)
    stream.write(header_with(old, sections))


def litertlm_parts(data: memoryview) -> Iterator[memoryview]:
    for section in read_sections(data):
        yield checked_part(data, section.begin, section.end, "a section")
