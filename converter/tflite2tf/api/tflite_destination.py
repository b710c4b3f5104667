"""Where a new .tflite goes: into a file of its own, a copy of the source's bundle, or C source.

target = TfliteDestination(path, file, force)
model = typed_model(target.without_companions(file))
with target.staged() as staging:
    TfliteWriter(model).write(staging)
print(target.path, target.notes, target.warnings)
"""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tflite2tf.backends import format_of
from tflite2tf.backends.suffixes import refuse_app, refuse_foreign_suffix
from tflite2tf.backends.tflite.flatbuffer import is_laid_out_by_us
from tflite2tf.backends.tflite.formats import TFLITE
from tflite2tf.containers import ModelFile
from tflite2tf.containers.kinds import HEAD_BYTES, PACKED_SUFFIXES, SOURCE_SUFFIXES, Kind, kind_of
from tflite2tf.containers.mapping import are_equal, map_file
from tflite2tf.errors import UsageError
from tflite2tf.files import destination
from tflite2tf.files.seals import BLANK_CHECKSUM, SEAL_NAME, is_seal_intact, seal


class TfliteDestination:
    """The destination's suffix says what is written. Whichever it is, the caller writes a plain .tflite."""

    def __init__(
        self,
        path: Path,
        file: ModelFile | None,
        force: bool,
        protected: Iterable[Path] = (),
        *,
        command: str = "this",
        may_be_unchanged: bool = False,
        takes_any_suffix: bool = False,
    ) -> None:
        """Raises UsageError at once if the destination may not be written, or does not fit the source.

        `file` is the source, or None for an op graph. Neither it nor the `protected` files are ever replaced. With
        `may_be_unchanged` the caller may write the source's very bytes, so `force` replaces a copy of them too.
        `takes_any_suffix` lets a plain file have the suffix of another format. `command` is named in errors.
        """
        self._spelling = path
        self._file = file
        self._may_be_unchanged = may_be_unchanged
        self._suffix = path.suffix.lower()
        self.is_packed = self._suffix in PACKED_SUFFIXES
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._earlier_digest = b""
        self._check_suffix(command, takes_any_suffix)
        sources = [file.source_path if file else None, *protected]
        kind = destination.Kind(self._description(), self._is_earlier)
        self._target = destination.Destination(path, kind, force, filter(None, sources))

    @property
    def path(self) -> Path:
        return self._target.path

    def without_companions(self, file: ModelFile) -> ModelFile:
        """Returns the file to read the model from.

        A plain .tflite takes the labels and tokenizers of its container along. In a bundle they are there already.
        """
        if not self.is_packed or file.member is None:
            return file
        return file._replace(member=file.member._replace(companions={}))

    @contextmanager
    def staged(self, is_read_back: bool = False) -> Iterator[Path]:
        """Yields a path for a plain .tflite. If the block succeeds, that is packed and takes the destination's place.

        A block that loads what it has written says so with `is_read_back`.
        """
        with self._target.staged(is_read_back or self.is_packed) as final:
            if self.is_packed:
                plain = Path(tempfile.mkdtemp(dir=final.parent), "model.tflite")
                yield plain
                self._pack(plain, final)
            else:
                yield final
                self._note_container()

    def _check_suffix(self, command: str, takes_any_suffix: bool) -> None:
        path = self._spelling
        refuse_app(path)
        if self._is_bundle:
            from tflite2tf.containers.packing.bundles import bundles_around, unfitting_suffix

            if not bundles_around(self._file, self._suffix):
                raise unfitting_suffix(path, self._file)
        elif not self.is_packed and not takes_any_suffix:
            refuse_foreign_suffix(path)
            if (promised := format_of(path)).suffix not in ("", TFLITE.suffix):
                raise UsageError(f"{command} writes a .tflite; for the {promised.title}, run `convert` on that")

    @property
    def _is_bundle(self) -> bool:
        return self.is_packed and self._suffix not in SOURCE_SUFFIXES

    def _description(self) -> str:
        if self._suffix in SOURCE_SUFFIXES:
            return "C array of ours from this source"
        return f"{self._suffix if self.is_packed else TFLITE.suffix} file of ours"

    def _is_earlier(self, path: Path) -> bool:
        if self._is_bundle:
            return is_seal_intact(path)
        if self.is_packed:
            import hashlib

            from tflite2tf.containers.packing.sources import is_earlier_source

            # It is asked again before the file is replaced, and the answer takes as long as writing it.
            digest = hashlib.sha256(map_file(path)).digest()
            if digest != self._earlier_digest and not is_earlier_source(path, self._file, self._is_ours):
                return False
            self._earlier_digest = digest
            return True
        return self._is_ours(memoryview(map_file(path)))

    def _is_ours(self, model: memoryview) -> bool:
        if self._may_be_unchanged and self._file and are_equal(model, memoryview(self._file.data)):
            return True
        return kind_of(bytes(model[:HEAD_BYTES])) is Kind.MODEL and is_laid_out_by_us(model)

    def _note_container(self) -> None:
        file = self._file
        if file is None or file.member is None or file.source_path is None:
            return
        from tflite2tf.containers.packing.bundles import fitting_suffixes

        suffixes = fitting_suffixes(file)
        if file.member.holders[-1].kind is Kind.TEXT:
            suffixes.append(".cc")
        instead = f", or write a {' or '.join(suffixes)} to have that done" if suffixes else ""
        self.notes.append(f"It is the model alone; put it in the place of {file.label}{instead}.")

    def _pack(self, plain: Path, final: Path) -> None:
        from tflite2tf.containers.packing.bundles import bundles_around, write_bundle
        from tflite2tf.containers.packing.sources import write_source

        model = memoryview(map_file(plain))
        if not self._is_bundle:
            self.notes, self.warnings = write_source(self._file, model, final, self._spelling)
            return
        assert self._file is not None and self._file.member is not None  # the suffix fits it
        write_bundle(bundles_around(self._file, self._suffix), model, final, SEAL_NAME + b" " + BLANK_CHECKSUM)
        seal(final)
        self.notes.append(f"It is a copy of the bundle, with the new model in the place of {self._file.label}.")
        if self._file.external_files:
            self.notes.append("The model now holds all its weights. The old ones are still in the bundle, unused.")
