"""A block that is written once, and the calls that are its uses."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tflite2tf.codegen.expressions import Call, Code, Name, Variable
from tflite2tf.codegen.labels import Label
from tflite2tf.codegen.statements import Body

REQUIRED: Any = object()  # in a signature, for a parameter without a default


def signature(positional: str, **defaults: Any) -> dict[str, Any]:
    """Returns an entry of `Dialect.signatures`, given the names of the required parameters."""
    return dict.fromkeys(positional.split(), REQUIRED) | defaults


class Dialect(NamedTuple):
    """What folding must know of a framework."""

    # For a function's name, its parameters in their order, with their defaults. Calls that leave out different keywords
    # fold only if those are listed here, and a setting is named after its parameter.
    signatures: Mapping[str, Mapping[str, Any]] = {}
    reserved: Container[str] = ()  # no layer, block or setting may have one of these names
    is_taken: Callable[[str], bool] = lambda name: False  # tells the framework's own names for parts of a model
    keeps_odd_names: bool = False  # a layer whose name breaks its block's pattern keeps it, through a setting


class Setting(Variable):
    """What varies between the uses of a block, apart from their tensors. `pattern` is its name."""

    def __init__(self, default: Code | None) -> None:
        super().__init__("setting")
        self.default = default

    def is_default(self, value: Code) -> bool:
        return self.default is not None and not value.variables() and value.is_same(self.default)


@dataclass(eq=False)
class Definition:
    name: str  # as a class would have it
    body: Body  # its parameters are the tensors that it reads, and it ends in a return
    settings: list[Setting]  # those with a default come last
    endings: set[str] = field(
        default_factory=set
    )  # what the names of its layers add to that of a use; none if it has no layers


class BlockCall(Call):
    """One use of a block. It passes all settings, and then its label as `name`."""

    def __init__(self, definition: Definition, inputs: Sequence[Code], values: Sequence[Code], label: Label) -> None:
        keywords = [*(setting.pattern for setting in definition.settings), "name"]
        super().__init__(Name(definition.name), [*inputs, *values, label], keywords)
        self.definition = definition

    @property
    def inputs(self) -> Sequence[Code]:
        return self.parts[1 : 1 + len(self.definition.body.parameters)]

    @property
    def settings(self) -> dict[Setting, Code]:
        return dict(zip(self.definition.settings, self.parts[1 + len(self.inputs) :]))

    @property
    def label(self) -> Label:
        assert isinstance(self.parts[-1], Label)
        return self.parts[-1]

    def arguments(self, most_positional: int = 3) -> tuple[list[Code], dict[str, Code]]:
        """Returns the settings as a person would pass them: a few by position, and none that has its default."""
        given = {setting: value for setting, value in self.settings.items() if not setting.is_default(value)}
        required = [value for setting, value in given.items() if setting.default is None]
        positional = required if len(required) <= most_positional else []
        return positional, {setting.pattern: value for setting, value in list(given.items())[len(positional) :]}


class Folded(NamedTuple):
    definitions: list[Definition]  # each comes after those that it uses
    body: Body
    names: set[str]  # of all uses, and of all that lies in them
