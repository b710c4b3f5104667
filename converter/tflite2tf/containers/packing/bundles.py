"""A copy of a .task or a .litertlm in which one model is new, however deep it lies."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tflite2tf.containers.kinds import ARCHIVE_SUFFIXES, Kind
from tflite2tf.containers.mapping import are_equal, map_file
from tflite2tf.containers.model_file import Holder, ModelFile
from tflite2tf.containers.packing.litertlm import litertlm_parts, write_litertlm
from tflite2tf.containers.packing.task import task_parts, write_task
from tflite2tf.containers.zips import zip_directory
from tflite2tf.errors import InvalidModelError, UsageError, ValidationError
from tflite2tf.text.quoting import printable


class _Bundle(NamedTuple):
    suffix: str
    title: str
    # Takes the old bundle, the place and the bytes of its new part, the file to write, and the bytes to end it with.
    write: Callable[[memoryview, int, memoryview, BinaryIO, bytes], None]
    parts: Callable[[memoryview], Iterator[memoryview]]


_BUNDLES = {
    Kind.ZIP: _Bundle(".task", "MediaPipe bundle", write_task, task_parts),
    Kind.LITERTLM: _Bundle(".litertlm", "LiteRT-LM bundle", write_litertlm, litertlm_parts),
}


def bundles_around(file: ModelFile | None, suffix: str) -> tuple[Holder, ...]:
    """Returns the outermost bundle of the suffix's kind that holds the model, and those between the two.

    Archives and apps around it are passed over. The result is empty if there is no such bundle.
    """
    holders = file.member.holders if file and file.member else ()
    for depth, holder in enumerate(holders):
        can_be_written = all(inner.kind in _BUNDLES for inner in holders[depth:])
        if can_be_written and _BUNDLES[holder.kind].suffix == suffix and not _is_archive(holder):
            return holders[depth:]
    return ()


def fitting_suffixes(file: ModelFile | None) -> list[str]:
    return [bundle.suffix for bundle in _BUNDLES.values() if bundles_around(file, bundle.suffix)]


def unfitting_suffix(destination: Path, file: ModelFile | None) -> UsageError:
    """Returns the error for a kind of bundle that the model did not come from."""
    title = next(bundle.title for bundle in _BUNDLES.values() if bundle.suffix == destination.suffix.lower())
    label = file.label if file else "an op graph"
    ways = " or ".join([*fitting_suffixes(file), ".tflite"])
    return UsageError(
        f"{printable(destination.name)} would be a copy of the source's {title} with the model replaced, but {label}"
        f" does not come from one; write a {ways}, or give the bundle as the source"
    )


def write_bundle(holders: Sequence[Holder], model: memoryview, path: Path, ending: bytes) -> None:
    """Writes the outermost holder at `path`, and reads it back. The inner ones are left beside it."""
    holder, *inner = holders
    part = model
    if inner:
        inner_path = Path(tempfile.mkdtemp(dir=path.parent), "inner")
        write_bundle(inner, model, inner_path, b"")
        part = memoryview(map_file(inner_path))
    bundle = _BUNDLES[holder.kind]
    with path.open("wb") as stream:
        bundle.write(holder.data, holder.place, part, stream, ending)
    if not _reads_back(bundle, holder, part, memoryview(map_file(path))):
        raise ValidationError(f"the new {bundle.title} does not read back as it was written, so it is not kept")


def _reads_back(bundle: _Bundle, old: Holder, part: memoryview, written: memoryview) -> bool:
    pairs = enumerate(zip(bundle.parts(old.data), bundle.parts(written), strict=True))
    try:
        return all(are_equal(part if place == old.place else before, after) for place, (before, after) in pairs)
    except (InvalidModelError, ValueError):
        return False


def _is_archive(holder: Holder) -> bool:
    """Returns whether it is a zip of another kind than a .task, which has no mark of its own."""
    if holder.kind is not Kind.ZIP:
        return False
    if holder.name.lower().removesuffix(".gz").endswith(ARCHIVE_SUFFIXES):
        return True
    return any(info.filename.endswith("AndroidManifest.xml") for info in zip_directory(holder.data))
