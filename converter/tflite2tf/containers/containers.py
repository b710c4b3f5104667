"""Finds the models in a container, through any containers inside it."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from pathlib import Path

from tflite2tf.containers import costs
from tflite2tf.containers.c_arrays import c_array_entries
from tflite2tf.containers.companions import companions_of, may_be_companion
from tflite2tf.containers.entries import Entry, UnreadableError
from tflite2tf.containers.kinds import HEAD_BYTES, MODEL_SUFFIXES, SOURCE_SUFFIXES, Kind, kind_of
from tflite2tf.containers.language_models import litertlm_entries
from tflite2tf.containers.mapping import Data
from tflite2tf.containers.model_file import Companion, Holder, Membership, ModelFile
from tflite2tf.containers.other_formats import describe_file
from tflite2tf.containers.streams import gzip_entries, tar_entries
from tflite2tf.containers.zips import zip_entries
from tflite2tf.errors import InvalidModelError, LimitError
from tflite2tf.limits import MOST_CONTAINER_DEPTH, MOST_ENTRIES, MOST_MEMBERS, UNPACKED_BYTES, Budget
from tflite2tf.text.names import unused_name
from tflite2tf.text.quoting import printable, quoted

_READERS: dict[Kind, Callable[[memoryview, Budget], Iterator[Entry]]] = {
    Kind.ZIP: zip_entries,
    Kind.LITERTLM: litertlm_entries,
    Kind.GZIP: gzip_entries,
    Kind.TAR: tar_entries,
    Kind.TEXT: c_array_entries,
}


class Container:
    """A file's path here leads through inner containers as through folders: `hands.task/detector.tflite`.

    An inner file that cannot be read counts as a model that fails to open. Were it passed over, the only other model
    would be taken for the one that the user means.
    """

    def __init__(self, data: Data, path: Path | None) -> None:
        self.label = printable(str(path)) if path else "the container"
        self._path, self._size = path, len(data)
        self._budget = UNPACKED_BYTES.budget(len(data))
        self._models: dict[str, Entry] = {}
        self._holders: dict[str, tuple[Holder, ...]] = {}  # of each model
        self._others: dict[str, Entry] = {}
        self._entries_left = MOST_ENTRIES
        view = memoryview(data)
        with self._explaining(""):
            if (kind := kind_of(bytes(view[:HEAD_BYTES]))) in _READERS:
                self._add_entries("", kind, view, ())

    @property
    def other_names(self) -> list[str]:
        return [name for name in self._others if name]

    @cached_property
    def _candidates(self) -> list[str]:
        """The files that may go with a model."""
        return list(filter(may_be_companion, self._others))

    def members(self) -> dict[str, Callable[[], ModelFile]]:
        return {self._name(path): partial(self._open, path) for path in self._models}

    def _name(self, path: str) -> str:
        """A gzip, or a bare list of numbers, gives its model no name."""
        return path or (self._path.stem if self._path else "model")

    def _add_entries(self, outer: str, kind: Kind, data: memoryview, holders: tuple[Holder, ...]) -> None:
        if len(holders) >= MOST_CONTAINER_DEPTH:
            raise LimitError(f"it has containers within containers more than {MOST_CONTAINER_DEPTH} deep")
        name = outer or (self._path.name if self._path else "")
        for entry in _READERS[kind](data, self._budget):
            self._entries_left -= 1
            if self._entries_left < 0:
                raise LimitError(f"it has more than {MOST_ENTRIES:,} files")
            path = "/".join(filter(None, (outer, entry.name)))
            self._budget.spend(costs.FILE + (1 + path.count("/")) * (costs.FOLDER + len(path)))
            if not posixpath.basename(path).startswith("._"):  # macOS adds one such for each file
                holder = Holder(kind, name, data, entry.place)
                self._add(path, entry._replace(read=cache(entry.read)), (*holders, holder))

    def _add(self, path: str, entry: Entry, holders: tuple[Holder, ...]) -> None:
        name = posixpath.basename(path).removesuffix(".gz")
        # A bundle for a language model names its members by their roles.
        is_model = entry.is_model or name.lower().endswith(MODEL_SUFFIXES) or name.startswith("TF_LITE_")
        try:
            kind = kind_of(entry.head())
            may_be_source = not path or name.lower().endswith(SOURCE_SUFFIXES)
            if kind in _READERS and not entry.is_model and (kind is not Kind.TEXT or may_be_source):
                self._add_entries(path, kind, entry.read(), holders)
                return
            is_model |= kind is Kind.MODEL
        except LimitError:
            raise
        except InvalidModelError as error:
            is_model |= not isinstance(error, UnreadableError)
            entry = entry._replace(read=partial(_fail, error))
        if not is_model:
            self._others.setdefault(path, entry)
            return
        path = unused_name(path, self._models)
        self._models[path] = entry
        self._holders[path] = holders
        if len(self._models) > MOST_MEMBERS:
            raise LimitError(f"it has more than {MOST_MEMBERS:,} models")

    def _open(self, path: str) -> ModelFile:
        with self._explaining(path):
            data = self._models[path].read()
            self._budget.spend(costs.COMPANION * len(self._candidates))
        if kind_of(head := bytes(data[:HEAD_BYTES])) is not Kind.MODEL:
            raise InvalidModelError(f"{self._label(path)} is {describe_file(head)}")
        found = companions_of(path, self._models, self._candidates)
        companions = {
            name: Companion(self._others[other].size, partial(self._read_other, other)) for name, other in found.items()
        }
        external = partial(self._external, path, [])
        member = Membership(
            self._name(path), self._label(path), self._path, self._size, external, companions, self._holders[path]
        )
        return ModelFile(data, None, {}, member)

    def _read_other(self, path: str) -> memoryview:
        with self._explaining(path):
            return self._others[path].read()

    def _external(self, model: str, names_so_far: list[str], name: str) -> Data:
        """A section of weights stands for one file, by whatever name. Any other lies beside the model."""
        names_so_far.append(name)
        if (section := self._models[model].weights) and name == names_so_far[0]:
            return section.read()
        path = posixpath.normpath(posixpath.join(posixpath.dirname(model), name))
        if path not in self._others:
            raise InvalidModelError(f"its weights are in the file {quoted(name)}, which is not in the container")
        return self._read_other(path)

    def _label(self, path: str) -> str:
        return f"{quoted(path)} in {self.label}" if path else self.label

    @contextmanager
    def _explaining(self, path: str) -> Iterator[None]:
        try:
            yield
        except LimitError as error:
            raise LimitError(f"{self._label(path)} is refused: {error}") from error
        except UnreadableError as error:
            raise InvalidModelError(f"{self._label(path)} cannot be read: {error}") from error
        except InvalidModelError as error:
            raise InvalidModelError(f"{self._label(path)} is damaged: {error}") from error


def _fail(error: InvalidModelError) -> memoryview:
    raise error
