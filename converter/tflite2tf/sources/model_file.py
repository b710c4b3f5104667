"""The bytes of a model: the mapped file, and the external files that it names."""

from __future__ import annotations

import mmap
import os
from pathlib import Path
from typing import NamedTuple, TypeAlias

from tflite2tf.errors import InvalidModelError, UsageError, printable, quoted
from tflite2tf_schema.tflite import FILE_IDENTIFIER

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview
Data: TypeAlias = bytes | mmap.mmap

_HEAD_BYTES = 4096  # enough to tell what a file is


class ModelFile(NamedTuple):
    data: Data
    path: Path | None
    external_files: dict[Path, Data]  # those that have been mapped

    @property
    def label(self) -> str:
        return printable(str(self.path)) if self.path else "the model"

    @property
    def stored_bytes(self) -> int:
        return len(self.data) + sum(map(len, self.external_files.values()))

    def external(self, name: str) -> Data:
        """Maps a file of weights. The name comes from the model, so it may not lead out of the model's folder."""
        if self.path is None:
            raise InvalidModelError(f"its weights are in the file {quoted(name)}; load the model by path")
        folder = Path(os.path.realpath(self.path.parent))
        try:
            path = Path(os.path.realpath(folder / name, strict=True))
        except (OSError, ValueError):
            path = None
        if not (path or Path(os.path.normpath(folder / name))).is_relative_to(folder):
            raise InvalidModelError(f"its external buffer {quoted(name)} is outside the model's folder")
        if path is None or not path.is_file():
            raise InvalidModelError(f"its weights are in the file {quoted(name)}, which is not in the model's folder")
        if path not in self.external_files:
            self.external_files[path] = _map(path)
        return self.external_files[path]


def open_source(source: Source) -> ModelFile:
    if isinstance(source, bytes | bytearray | memoryview):
        file = ModelFile(bytes(source), None, {})
    else:
        file = ModelFile(b"" if os.path.isdir(source) else _map(Path(source)), Path(source), {})
    if file.data[4:8] != FILE_IDENTIFIER:
        raise InvalidModelError(f"{file.label} is {_what_it_is(file)}")
    return file


def _what_it_is(file: ModelFile) -> str:
    from tflite2tf.sources.other_formats import describe_file, describe_folder  # it loads zipfile

    if file.path and file.path.is_dir():
        return describe_folder(file.path)
    return describe_file(file.data[:_HEAD_BYTES], file.data if isinstance(file.data, bytes) else Path(str(file.path)))


def _map(path: Path) -> Data:
    try:
        with path.open("rb") as stream:
            if os.fstat(stream.fileno()).st_size:
                return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
            head = stream.read(_HEAD_BYTES)  # empty, or a pipe or device, which may never end
            return head + stream.read() if head[4:8] == FILE_IDENTIFIER else head
    except OSError as error:
        raise UsageError(f"cannot read {printable(str(path))}: {error.strerror}") from error
