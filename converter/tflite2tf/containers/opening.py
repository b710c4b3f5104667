"""From what the user gave to the models in it, and the choice among them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

from tflite2tf.containers.kinds import HEAD_BYTES, MODEL_SUFFIXES, Kind, kind_of
from tflite2tf.containers.mapping import are_equal, map_file
from tflite2tf.containers.model_file import ModelFile
from tflite2tf.errors import InvalidModelError, UsageError
from tflite2tf.text.quoting import listed, printable, quoted

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview


class NoModelError(InvalidModelError):
    """The file is sound, for all that is known, but is no model and holds none."""


class Contents(NamedTuple):
    """The models of a source, by name. Each is unpacked and checked only when it is opened."""

    label: str
    members: Mapping[str, Callable[[], ModelFile]]
    is_container: bool = True

    def named(self, member: str | None) -> list[str]:
        """The members that the user means: one, those of an inner bundle or folder, or without a name, all."""
        if member is None:
            return list(self.members)
        if not isinstance(member, str):
            raise UsageError(f"member must be a name, not {type(member).__name__}")
        if not self.is_container:
            raise UsageError(f"{self.label} is a single model, not a container, so it has no member {quoted(member)}")
        found = self.matching(member)
        if not found:
            raise UsageError(f"{self.label} has no member {quoted(member)}; its models are {listed(self.members)}")
        return found

    def matching(self, member: str) -> list[str]:
        """The closest way of spelling decides: in full, then shortened, then by what holds them."""
        wanted = member.lower().rstrip("/")
        exact = [name for name in self.members if member in (name, printable(name))]
        short = [name for name in self.members if _goes_by(name, wanted)]
        inside = [name for name in self.members if any(_goes_by(outer, wanted) for outer in _holders(name))]
        return exact or short or inside

    def counterpart(self, name: str) -> str | None:
        """Returns the member that has this name in another container, which may hold this one. None if none has."""
        return max((own for own in self.members if f"/{name}".endswith(f"/{own}")), key=len, default=None)

    def changed_in(self, copy: Contents) -> list[str]:
        """Returns the members whose counterparts in the copy have other bytes."""
        counterparts = {name: own for name in self.members if (own := copy.counterpart(name))}
        return [
            name
            for name, own in counterparts.items()
            if not are_equal(memoryview(self.members[name]().data), memoryview(copy.members[own]().data))
        ]

    def open(self, member: str | None = None) -> ModelFile:
        names = self.named(member)
        if len(names) > 1:
            alike = "" if member is None else f" that go by {quoted(member)}"
            raise UsageError(f"{self.label} holds {len(names)} models{alike}; pick one with --member: {listed(names)}")
        return self.members[names[0]]()


def open_source(source: Source | ModelFile, member: str | None = None) -> ModelFile:
    return source if isinstance(source, ModelFile) else open_contents(source).open(member)


def open_contents(source: Source) -> Contents:
    if isinstance(source, bytes | bytearray | memoryview):
        file = ModelFile(bytes(source), None, {})
    elif isinstance(source, str | os.PathLike):
        file = ModelFile(b"" if os.path.isdir(source) else map_file(Path(source)), Path(source), {})
    else:
        raise UsageError(f"the source must be the path or the bytes of a model, not {type(source).__name__}")
    head = bytes(file.data[:HEAD_BYTES])
    if kind_of(head) is Kind.MODEL:
        return Contents(file.label, {file.path.name if file.path else "model": lambda: file}, is_container=False)
    # These load the libraries for archives, which a plain model does not need.
    from tflite2tf.containers.containers import Container
    from tflite2tf.containers.other_formats import describe_archive, describe_file, describe_folder

    if file.path and file.path.is_dir():
        raise InvalidModelError(f"{file.label} is {describe_folder(file.path)}")
    container = Container(file.data, file.path)
    if members := container.members():
        return Contents(container.label, members)
    raise NoModelError(f"{file.label} is {describe_archive(head, container.other_names) or describe_file(head)}")


def model_stem(name: str) -> str:
    """`assets/face.tflite.gz` is `face`."""
    base = name.rpartition("/")[2].removesuffix(".gz")
    return base.rpartition(".")[0] if base.lower().endswith(MODEL_SUFFIXES) else base


def _goes_by(name: str, wanted: str) -> bool:
    """In lower case, without any number of folders, and with or without the suffix or a language model's prefix."""
    folders, slash, base = name.lower().rpartition("/")
    bases = (base, model_stem(base), base.removeprefix("tf_lite_"))
    return any(f"/{folders}{slash}{each}".endswith(f"/{wanted}") for each in bases)


def _holders(name: str) -> Iterable[str]:
    return (name[:end] for end, character in enumerate(name) if character == "/")
