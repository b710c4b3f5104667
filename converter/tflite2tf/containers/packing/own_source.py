"""The user's own C source, with one array and its length changed."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from tflite2tf.containers.c_arrays import CSource
from tflite2tf.containers.kinds import SOURCE_SUFFIXES
from tflite2tf.containers.packing.c_lengths import Length, Lengths
from tflite2tf.containers.packing.c_style import has_comments_inside, style_of
from tflite2tf.text.quoting import listed, printable, quoted

_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*["<]([^">\n\0]{1,200})[">]')
_LARGEST_NEIGHBOUR = 2**20  # bytes


class Rewrite:
    def __init__(self, source: CSource, place: int, model: memoryview) -> None:
        self._source = source
        array = self._array = source.arrays[place]
        self.model = memoryview(bytes(model) + bytes(-len(model) % array.width))  # as the array will hold it
        self._old_bytes = len(source.read(array))
        self._lengths = Lengths(source, array, self._old_bytes, len(self.model))
        self._found = self._lengths.in_own_source()

    def text(self) -> Iterator[bytes]:
        old, array = self._source.text, self._array
        edits: list[tuple[int, int, Iterator[bytes]]] = [
            (each.start, each.end, iter([each.respelled(old)])) for each in self._found if not each.is_in_doubt
        ]
        edits.append((array.start, array.end, style_of(self._source, array).text(self.model, array.width)))
        position = 0
        for start, end, new in sorted(edits, key=lambda edit: edit[0]):
            yield old[position:start]
            yield from new
            position = end
        yield old[position:]

    def notes(self) -> list[str]:
        name = self._array.name or "The array"
        changed = dict.fromkeys(each.name for each in self._found if not each.is_in_doubt)
        changed.pop(name, None)
        notes = [f"{name} has {len(self.model):,} bytes, and had {self._old_bytes:,}."]
        if changed:
            notes.append(f"Its length is set in {listed(changed)}.")
        elif len(self.model) != self._old_bytes:
            notes.append("If another file gives its length as a number, change that too.")
        if has_comments_inside(self._source, self._array):
            notes.append("The comments between its elements are left out.")
        return [" ".join(notes)]

    def warnings(self, path: Path | None) -> list[str]:
        """Returns a line for each length that the user has to see to. `path` is the source's, if it is a file."""
        doubtful = [each for each in self._found if each.is_in_doubt]
        warnings = list(self._still_to_change("the source", self._source, doubtful))
        found = list(self._found)
        for neighbour, file in _neighbours(path, self._source) if path else ():
            lengths = list(self._lengths.in_file(file))
            warnings += self._still_to_change(printable(str(neighbour)), file, lengths)
            found += lengths
        if len(self.model) != self._old_bytes and (size := self._lengths.unresolved_size(found)):
            count = len(self.model) // self._array.width
            warnings.append(f"{self._array.name} is declared with the size {quoted(size)}; make that {count}")
        return warnings

    def _still_to_change(self, label: str, file: CSource, lengths: list[Length]) -> Iterator[str]:
        for each in lengths:
            old, new = file.text[each.start : each.end].decode(), each.respelled(file.text).decode()
            if old == new:
                continue
            line = file.text.count(b"\n", 0, each.start) + 1
            place = f"{each.name} is still {old}, from line {line} of {label}"
            if each.is_in_doubt:
                yield f"{place}; if that is the model's length, make it {new}"
            else:
                yield f"{place}, which is not written; make it {new} before you compile"


def is_rewrite_of(source: CSource, place: int, other: CSource, is_ours: Callable[[memoryview], bool]) -> bool:
    """Returns whether `other` is the source with models of ours in it, and no other change.

    Such a file has no checksum, as nothing may be added to it. So it is made again, and compared.
    """
    if len(other.arrays) != len(source.arrays):
        return False
    models = [other.read(array) for array in other.arrays]
    changed = [number for number, array in enumerate(source.arrays) if bytes(source.read(array)) != models[number]]
    for number in changed or [place]:
        if not is_ours(models[number]):
            return False
        text = b"".join(Rewrite(source, number, models[number]).text())
        if text == other.text:
            return True
        source = CSource(text)
    return False


def _neighbours(path: Path, source: CSource) -> Iterator[tuple[Path, CSource]]:
    """Yields the files that may give the array's length: of the source's name, included by it, or including it."""
    included = _included(source.text)
    candidates = {*path.parent.glob("*"), *(path.parent / name for name in included)} - {path}
    for candidate in sorted(each for each in candidates if each.suffix.lower() in SOURCE_SUFFIXES):
        try:
            if not candidate.is_file() or candidate.stat().st_size > _LARGEST_NEIGHBOUR:
                continue
            text = candidate.read_bytes()
        except OSError:
            continue
        is_included = any(name.name == candidate.name for name in included)
        includes_it = any(name.name == path.name for name in _included(text))
        if candidate.stem == path.stem or is_included or includes_it:
            file = CSource(text)
            if not file.arrays:
                yield candidate, file


def _included(text: bytes) -> list[Path]:
    return [Path(name.decode(errors="replace")) for name in _INCLUDE.findall(text)]
