"""Python expressions as trees, which know the variables that they read and the names that they need."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

ALL = slice(None)  # in an index, the whole of an axis
_Kind = TypeVar("_Kind", bound="Code")


class Code:
    """An expression, whose `pattern` has a `{}` for each part. Text from a model enters it only through `literal`."""

    def __init__(self, pattern: str, parts: Sequence[Code] = ()) -> None:
        self.pattern = pattern
        self.parts = parts

    def __str__(self) -> str:
        return self.pattern.format(*self.parts) if self.parts else self.pattern

    def walk(self) -> Iterator[Code]:
        """Yields this expression and all those inside it, from left to right."""
        pending: list[Code] = [self]
        while pending:
            code = pending.pop()
            yield code
            pending += reversed(code.parts)

    def variables(self) -> list[Variable]:
        """Lists the variables that it reads, once for each read."""
        return [code for code in self.walk() if isinstance(code, Variable)]

    def key(self) -> Hashable:
        """Returns what is equal for expressions that are written alike, whatever their names turn out to be."""
        return self.pattern, *(part.key() for part in self.parts)

    def is_same(self, other: Code) -> bool:
        return self.key() == other.key()

    def with_parts(self: _Kind, parts: Sequence[Code]) -> _Kind:
        changed = copy.copy(self)
        changed.parts = parts
        return changed

    def rewritten(self, rewrite: Callable[[Code], Code]) -> Code:
        """Returns a copy in which `rewrite` has replaced each expression, from the inside out."""
        return rewrite(self.with_parts([part.rewritten(rewrite) for part in self.parts]) if self.parts else self)

    def replaced(self, replacements: Mapping[Code, Code]) -> Code:
        return self.rewritten(lambda code: replacements.get(code, code))

    def replace(self, variable: Variable, code: Code) -> None:
        """Writes `code` wherever a part reads the variable."""
        placed = _as_operand(code) if isinstance(self, Operation | Subscript) else code
        for part in self.parts:
            part.replace(variable, code)
        self.parts = [placed if part is variable else part for part in self.parts]


class Name(Code):
    """A name from outside the function's body, perhaps with attributes: `np.zeros`."""

    @property
    def root(self) -> str:
        """What must be imported or defined: `np`."""
        return self.pattern.partition(".")[0]


class LateText(Code):
    """A string that cannot be decided yet, such as a name that must differ from those of later statements.

    It may stand in an expression or be a variable's hint. `decide` is called once, when the text is first needed.
    """

    def __init__(self, decide: Callable[[], str]) -> None:
        super().__init__("")
        self._decide = decide

    @cached_property
    def text(self) -> str:
        return self._decide()

    def key(self) -> Hashable:
        return self

    def followed_by(self, ending: str) -> LateText:
        return LateText(lambda: self.text + ending)

    def __str__(self) -> str:
        return _quoted(self.text)


def text_of(text: str | LateText) -> str:
    return text if isinstance(text, str) else text.text


class Variable(Code):
    """A local variable, which has no name until `names.name_variables` gives it one."""

    def __init__(self, hint: str | LateText, *, is_temporary: bool = False, keeps_name: bool = False) -> None:
        super().__init__("")
        self.hint = hint  # what it is named after
        self.is_temporary = is_temporary  # its expression may be written where it is read
        self.keeps_name = keeps_name  # it is never just `x` or `y`
        self.shape = ""  # for a comment
        self.is_main = False  # a block's first input, which is `x`
        self.is_reassigned = False  # in a branch or a loop

    def key(self) -> Hashable:
        return self


class Literal(Code):
    """A number, a string or None."""


class Number(Literal):
    """A finite float, with the digits that float32 needs."""

    def __init__(self, value: np.float32) -> None:
        super().__init__(repr(float(str(value))).replace("e+", "e"))
        self.value = value


class Operation(Code):
    """Operands between operators, as in `{} * {} + 1`. It needs parentheses to be an operand itself."""

    @property
    def operators(self) -> set[str]:
        return {"+", "-", "*", "/", "//", "%"}.intersection(self.pattern.split())


class Subscript(Code):
    """An indexed tensor or sequence: `x[0, 1:]`."""


class Brackets(Code):
    """A list or a tuple, whose `pattern` is its two brackets. Its items may go on lines of their own."""

    def items(self) -> list[tuple[str, Code]]:
        """Lists the items, each with the text that stands before it."""
        return [("", part) for part in self.parts]

    def joined_items(self) -> str:
        return ", ".join(f"{label}{item}" for label, item in self.items())

    def __str__(self) -> str:
        if self.pattern == "()" and len(self.parts) == 1:
            return f"({self.parts[0]},)"
        return self.pattern[0] + self.joined_items() + self.pattern[1]


class Comprehension(Code):
    """A list with one item for each value of a variable."""

    def __init__(self, item: Code, variable: str, values: Code) -> None:
        super().__init__(f"[{{}} for {variable} in {{}}]", [item, values])
        self.variable = variable


class Call(Brackets):
    """A call, whose parts are the function and then its arguments. The last arguments have `keywords`."""

    def __init__(self, function: Code, arguments: Sequence[Code], keywords: Sequence[str]) -> None:
        super().__init__("()", [function, *arguments])
        self._keywords = keywords

    @property
    def function(self) -> Code:
        return self.parts[0]

    @property
    def keywords(self) -> dict[str, Code]:
        return dict(zip(self._keywords, self.parts[len(self.parts) - len(self._keywords) :]))

    def key(self) -> Hashable:
        return super().key(), *self._keywords

    def with_arguments(self, parts: Sequence[Code], keywords: Mapping[str, Code]) -> Call:
        """Returns a copy with other `parts`, which are the function and the arguments without keywords."""
        changed = self.with_parts([*parts, *keywords.values()])
        changed._keywords = list(keywords)
        return changed

    def items(self) -> list[tuple[str, Code]]:
        positional = self.parts[1 : len(self.parts) - len(self._keywords)]
        return [*(("", part) for part in positional), *((f"{key}=", part) for key, part in self.keywords.items())]

    def __str__(self) -> str:
        return f"{self.function}({self.joined_items()})"


def literal(value: Any) -> Code:
    """Returns the code for a number, a string, None, or a list or tuple of those. Code is returned as it is."""
    if isinstance(value, Code):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return literal(value.tolist())
    if isinstance(value, list | tuple):
        return Brackets("[]" if isinstance(value, list) else "()", [literal(item) for item in value])
    if isinstance(value, str):
        return Literal(_quoted(value))
    if isinstance(value, float):
        return _float32(value)
    return Literal(repr(value))


def _quoted(text: str) -> str:
    return '"' + text.encode("unicode_escape").decode().replace('"', r"\x22") + '"'


def _float32(value: float) -> Code:
    with np.errstate(over="ignore"):
        single = np.float32(value)
    if math.isfinite(single):
        return Number(single)
    if math.isnan(single):
        return Name("np.nan")
    return Name("np.inf") if single > 0 else Code("-{}", [Name("np.inf")])


def one_or_list(items: Sequence[Code]) -> Code:
    """Returns a single item as it is, and any other number of them as a list."""
    return items[0] if len(items) == 1 else literal(list(items))


def call(function: str | Code, /, *arguments: Any, **keywords: Any) -> Call:
    """Returns the call of an expression or of a dotted name. Each argument is anything that `literal` takes."""
    values = [literal(value) for value in (*arguments, *keywords.values())]
    return Call(Name(function) if isinstance(function, str) else function, values, list(keywords))


def unless_default(**settings: tuple[Any, Any]) -> dict[str, Any]:
    """Returns the keywords that a call needs, given each as a pair of its value and its default."""
    return {name: value for name, (value, default) in settings.items() if value != default}


def operation(pattern: str, *operands: Any) -> Operation:
    return Operation(pattern, [_as_operand(literal(operand)) for operand in operands])


def _as_operand(code: Code) -> Code:
    return Code("({})", [code]) if isinstance(code, Operation) else code


def subscript(x: Code, *index: Any) -> Subscript:
    """Returns `x[index]`. Each entry is a number, code, a slice of those, or `...`."""
    places = ", ".join("{}" for _ in index)
    return Subscript("{}[" + places + "]", [_as_operand(x), *map(_index_entry, index)])


def _index_entry(entry: Any) -> Code:
    if entry is ...:
        return Code("...")
    if not isinstance(entry, slice):
        return literal(entry)
    bounds = [entry.start, entry.stop]
    if entry.step is not None:
        bounds.append(entry.step)
    pattern = ":".join("" if bound is None else "{}" for bound in bounds)
    return Code(pattern, [literal(bound) for bound in bounds if bound is not None])


def shortest_index(index: Sequence[Any]) -> list[Any]:
    """Returns a tensor's index without the whole axes at its ends: `[:, :, 0]` is `[..., 0]`, and `[0, :]` is `[0]`."""
    picking = [axis for axis, entry in enumerate(index) if not (isinstance(entry, slice) and entry == ALL)]
    if not picking:
        return []
    if picking[0] > 1 and picking[-1] == len(index) - 1:
        return [..., *index[picking[0] :]]
    return list(index[: picking[-1] + 1])
