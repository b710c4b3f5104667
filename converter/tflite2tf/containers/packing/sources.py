"""A model as C source: the user's own if it came from there, or else a new array."""

from collections.abc import Callable, Iterable
from pathlib import Path

from tflite2tf.containers.c_arrays import CSource
from tflite2tf.containers.kinds import HEAD_BYTES, Kind, kind_of
from tflite2tf.containers.mapping import are_equal, map_file
from tflite2tf.containers.model_file import Holder, ModelFile
from tflite2tf.containers.packing.new_source import array_name, is_new_source, new_source
from tflite2tf.containers.packing.own_source import Rewrite, is_rewrite_of
from tflite2tf.errors import InvalidModelError, UnsupportedError, ValidationError


def write_source(file: ModelFile | None, model: memoryview, path: Path, name: Path) -> tuple[list[str], list[str]]:
    """Writes at `path` what will be called `name`, reads it back, and returns notes and warnings."""
    holder = _source_around(file)
    if file is None or file.member is None or holder is None:
        array = array_name(name)
        _write(path, new_source(model, array, name.suffix), 0, 1, model)
        return [f"The array is {array}, and {array}_len is its length: {len(model):,} bytes."], []
    source = CSource(bytes(holder.data))
    rewrite = Rewrite(source, holder.place, model)
    _write(path, rewrite.text(), holder.place, len(source.arrays), rewrite.model)
    is_a_file = len(file.member.holders) == 1
    return rewrite.notes(), rewrite.warnings(file.source_path if is_a_file else None)


def is_earlier_source(path: Path, file: ModelFile | None, is_ours: Callable[[memoryview], bool]) -> bool:
    """Returns whether `write_source` wrote it, and nothing has changed it since."""
    data = map_file(path)
    if kind_of(bytes(data[:HEAD_BYTES])) is not Kind.TEXT:
        return False
    earlier, holder = CSource(bytes(data)), _source_around(file)
    try:
        if is_new_source(earlier, path.suffix):
            return True
        return holder is not None and is_rewrite_of(CSource(bytes(holder.data)), holder.place, earlier, is_ours)
    except (InvalidModelError, UnsupportedError):
        return False


def _source_around(file: ModelFile | None) -> Holder | None:
    holder = file.member.holders[-1] if file and file.member else None
    return holder if holder and holder.kind is Kind.TEXT else None


def _write(path: Path, text: Iterable[bytes], place: int, count: int, model: memoryview) -> None:
    """Writes the text, which should have `count` arrays, with the model at `place`."""
    with path.open("wb") as stream:
        stream.writelines(text)
    written = CSource(path.read_bytes())
    failure = "the new source does not read back as it was written, so it is not kept"
    try:
        if len(written.arrays) != count or not are_equal(written.read(written.arrays[place]), model):
            raise ValidationError(failure)
    except InvalidModelError as error:
        raise ValidationError(f"{failure}: {error}") from error
