"""The bytes of a model, and the files that belong to it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from tflite2tf.containers.kinds import Kind
from tflite2tf.containers.mapping import Data, map_file
from tflite2tf.errors import InvalidModelError
from tflite2tf.limits import UNPACKED_BYTES
from tflite2tf.text.quoting import printable, quoted


class Companion(NamedTuple):
    """A file of labels, a tokenizer or the like, which lies beside a model in its container."""

    size: int
    read: Callable[[], memoryview]


class Holder(NamedTuple):
    """One of the containers that lie around a model."""

    kind: Kind
    name: str  # of its file; empty if it has none
    data: memoryview
    place: int  # of the entry that is the model, or holds it


class Membership(NamedTuple):
    """What a model has from its container."""

    name: str
    label: str  # names both the member and the container
    container: Path | None
    container_bytes: int
    external: Callable[[str], Data]  # a file of weights, by the name that the model gives it
    companions: Mapping[str, Companion]
    holders: tuple[Holder, ...]  # the outermost first


class ModelFile(NamedTuple):
    data: Data
    path: Path | None  # only if that file is the model and nothing else
    external_files: dict[Path | str, Data]  # those that have been read
    member: Membership | None = None

    @property
    def label(self) -> str:
        if self.member:
            return self.member.label
        return printable(str(self.path)) if self.path else "the model"

    @property
    def source_path(self) -> Path | None:
        """The file that the user gave."""
        return self.member.container if self.member else self.path

    @property
    def stored_bytes(self) -> int:
        """The size that the limits grow with. A model that is padded and then compressed does not raise them far."""
        size = len(self.data) + sum(map(len, self.external_files.values()))
        return min(size, UNPACKED_BYTES.factor * self.member.container_bytes) if self.member else size

    def external(self, name: str) -> Data:
        """Maps a file of weights. The name comes from the model, so it may not lead out of the model's folder."""
        if self.member:
            return self.external_files.setdefault(name, self.member.external(name))
        if self.path is None:
            raise InvalidModelError(f"its weights are in the file {quoted(name)}; load the model by path")
        folder = Path(os.path.realpath(self.path.parent))
        name = _unpacked_weights(self.path, name)
        try:
            path = Path(os.path.realpath(folder / name, strict=True))
        except (OSError, ValueError):
            path = None
        if not (path or Path(os.path.normpath(folder / name))).is_relative_to(folder):
            raise InvalidModelError(f"its external buffer {quoted(name)} is outside the model's folder")
        if path is None or not path.is_file():
            raise InvalidModelError(f"its weights are in the file {quoted(name)}, which is not in the model's folder")
        if path not in self.external_files:
            self.external_files[path] = map_file(path)
        return self.external_files[path]


def _unpacked_weights(model: Path, name: str) -> str:
    """LiteRT-LM's unpacker names the weights after their section, and not as the model calls them."""
    section = re.fullmatch(r"Section\d+_TFLiteModel(\w*)\.tflite", model.name)
    if section is None or name != "tflite_weights" or (model.parent / name).exists():
        return name
    found = list(model.parent.glob(f"Section*_TFLiteWeights{section[1]}.weight"))
    return found[0].name if len(found) == 1 else name
