"""The sections of a .litertlm file, under the names that they would have as files."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from tflite2tf.containers.entries import Entry, UnreadableError, part
from tflite2tf.errors import InvalidModelError
from tflite2tf.limits import MOST_MEMBERS, Budget, check_count
from tflite2tf_schema.litertlm import Kind, Section, VersionError, read_sections
from tflite2tf_schema.tables import DamageError

_FILE_NAMES: dict[int, str] = {
    Kind.SENTENCEPIECE_TOKENIZER: "tokenizer.model",
    Kind.HUGGING_FACE_TOKENIZER: "tokenizer.json",
    **{kind: f"{kind.name.lower()}.binarypb" for kind in Kind if kind.name.endswith("_METADATA")},
}


def litertlm_entries(data: memoryview, budget: Budget) -> Iterator[Entry]:
    with explaining_header():
        sections = read_sections(data)
    check_count(len(sections), MOST_MEMBERS, "sections")
    views = {section: part(data, section.begin, section.end, f"section {n}") for n, section in enumerate(sections)}
    for number, section in enumerate(sections):
        if section.kind == Kind.MODEL:
            weights = _weights_of(section, sections)
            entry = Entry.stored(section.model_type or f"section_{number}", views[section])
            yield entry._replace(
                is_model=True, place=number, weights=weights and Entry.stored("weights", views[weights])
            )
        elif section.kind in _FILE_NAMES:
            is_one_of_several = sum(other.kind == section.kind for other in sections) > 1
            prefix = f"{section.model_type}_" if is_one_of_several and section.model_type else ""
            entry = Entry.stored(prefix + _FILE_NAMES[section.kind], views[section])
            if section.kind == Kind.HUGGING_FACE_TOKENIZER:
                size = int.from_bytes(views[section][:8], "little")
                entry = entry._replace(size=size, read=partial(_inflated, views[section][8:], size, budget))
            yield entry


@contextmanager
def explaining_header() -> Iterator[None]:
    try:
        yield
    except VersionError as error:
        raise UnreadableError(str(error)) from error
    except DamageError as error:
        raise InvalidModelError(f"{error}; download it again") from error


def _weights_of(model: Section, sections: list[Section]) -> Section | None:
    """Where several models are of one type, as for different accelerators, they pair up with the weights in order."""
    alike = [section for section in sections if section.model_type == model.model_type]
    models, weights = ([section for section in alike if section.kind == kind] for kind in (Kind.MODEL, Kind.WEIGHTS))
    if len(weights) == len(models):
        return weights[models.index(model)]
    return weights[0] if len(weights) == 1 else None


def _inflated(packed: memoryview, size: int, budget: Budget) -> memoryview:
    budget.spend(size)
    inflater, broken = zlib.decompressobj(), InvalidModelError("its compressed data is broken; download it again")
    try:
        data = inflater.decompress(packed, size + 1)
    except zlib.error as error:
        raise broken from error
    if len(data) != size or not inflater.eof:
        raise broken
    return memoryview(data)
