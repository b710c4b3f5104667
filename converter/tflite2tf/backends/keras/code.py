"""Python expressions as trees, laid out so that `ruff format` changes nothing at any line length from 88 up."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

WIDTH = 88
INDENT = "    "


@dataclass(eq=False)
class Code:
    """`pattern` has a `{}` for each part. Text from a model enters it only through `literal`."""

    pattern: str
    parts: Sequence[Code] = ()
    is_operation: bool = False  # it needs parentheses inside another operation
    layer_name: str = ""  # of the layer that it makes

    def __str__(self) -> str:
        return self.pattern.format(*self.parts) if self.parts else self.pattern

    def variables(self) -> Iterator[Variable]:
        for part in self.parts:
            yield from part.variables()

    def lines(self, before: str = "", after: str = "") -> list[str]:
        """`before` holds the indentation too."""
        return [f"{before}{self}{after}"]

    def replace(self, variable: Variable, code: Code) -> None:
        def placed(part: Code) -> Code:
            if part is not variable:
                part.replace(variable, code)
                return part
            needs_parentheses = code.is_operation and (self.is_operation or self.pattern.startswith("{}"))
            return Code("({})", [code]) if needs_parentheses else code

        self.parts = [placed(part) for part in self.parts]


class Variable(Code):
    def __init__(self, hint: str, *, is_temporary: bool = False, keeps_name: bool = False) -> None:
        """It is named after `hint`, or else is only the running tensor. A temporary one may be written inline."""
        super().__init__(hint)
        self.hint, self.is_temporary, self.keeps_name = hint, is_temporary, keeps_name
        self.shape = ""  # for a comment

    def variables(self) -> Iterator[Variable]:
        yield self


class Number(Code):
    """A finite float, with the digits that float32 needs."""

    def __init__(self, value: np.float32) -> None:
        super().__init__(repr(float(str(value))).replace("e+", "e"))
        self.value = value


class Items(Code):
    """What stands between brackets: all on one line, or each on its own with a comma after it."""

    def __init__(self, brackets: str, items: Sequence[Code], keywords: Sequence[str] = (), head: Code | None = None):
        """The last items have `keywords`. `head` is the function that they are the arguments of."""
        super().__init__(brackets, [*filter(None, [head]), *items])
        self._has_head = head is not None
        self._labels = [""] * (len(items) - len(keywords)) + [f"{keyword}=" for keyword in keywords]

    def _inside(self) -> str:
        items = [f"{label}{item}" for label, item in zip(self._labels, self.parts[self._has_head :])]
        is_lone_in_tuple = len(items) == 1 and self.pattern == "()" and not self._has_head
        return self.pattern[0] + ", ".join(items) + "," * is_lone_in_tuple + self.pattern[1]

    def __str__(self) -> str:
        return f"{self.parts[0] if self._has_head else ''}{self._inside()}"

    def lines(self, before: str = "", after: str = "") -> list[str]:
        if len(line := f"{before}{self}{after}") <= WIDTH or not self._labels:
            return [line]
        head = self.parts[0] if self._has_head else ""
        if not isinstance(head, Items):
            return self._one_on_each_line(f"{before}{head}", after)
        *opening, closing = head._one_on_each_line(f"{before}{head.parts[0]}", "")  # a layer, made and then called
        line = f"{closing}{self._inside()}{after}"
        return [*opening, *([line] if len(line) <= WIDTH else self._one_on_each_line(closing, after))]

    def lines_with_comment(self, before: str, comment: str) -> list[str] | None:
        """The arguments together on a line of their own, if they fit. A comment after the bracket keeps them there."""
        inner = self.parts[0] if self._has_head and isinstance(self.parts[0], Items) else self
        if not inner._has_head or not inner._labels:
            return None
        indent = before[: len(before) - len(before.lstrip())]
        lines = [
            f"{before}{inner.parts[0]}(  # {comment}",
            indent + INDENT + inner._inside()[1:-1],
            f"{indent}){'' if inner is self else self._inside()}",
        ]
        return lines if max(map(len, lines)) <= WIDTH else None

    def _one_on_each_line(self, before: str, after: str) -> list[str]:
        indent = before[: len(before) - len(before.lstrip())]
        items = zip(self._labels, self.parts[self._has_head :])
        inside = [line for label, item in items for line in item.lines(indent + INDENT + label, ",")]
        return [before + self.pattern[0], *inside, indent + self.pattern[1] + after]


def literal(value: Any) -> Code:
    """Numbers, text, None, and lists and tuples of them or of code. Floats have the digits that float32 needs."""
    if isinstance(value, Code):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return literal(value.tolist())
    if isinstance(value, list | tuple):
        return Items("[]" if isinstance(value, list) else "()", [literal(item) for item in value])
    if isinstance(value, str):
        return Code('"' + value.encode("unicode_escape").decode().replace('"', r"\x22") + '"')
    if isinstance(value, float) and not math.isfinite(value):
        return Code("np.nan" if math.isnan(value) else "np.inf" if value > 0 else "-np.inf")
    if isinstance(value, float):
        with np.errstate(over="ignore"):
            single = np.float32(value)
        return Number(single) if np.isfinite(single) else literal(float(single))
    return Code(repr(value))


def call(function: str | Code, /, *arguments: Any, **keywords: Any) -> Items:
    head = Code(function) if isinstance(function, str) else function
    return Items("()", [literal(item) for item in (*arguments, *keywords.values())], list(keywords), head)


def ops(name: str, /, *arguments: Any, **keywords: Any) -> Items:
    return call(f"ops.{name}", *arguments, **keywords)


def unless_default(**settings: tuple[Any, Any]) -> dict[str, Any]:
    """Each is a pair of a value and its default."""
    return {name: value for name, (value, default) in settings.items() if value != default}


def operation(pattern: str, *operands: Any) -> Code:
    parts = [Code("({})", [part]) if part.is_operation else part for part in map(literal, operands)]
    return Code(pattern, parts, is_operation=True)


def indexed(x: Code, index: Sequence[Any], is_list: bool = False) -> Code:
    """Each entry is a number, a variable or a slice of those. Whole axes at either end are left out."""
    entries, whole = list(index), slice(None)
    is_whole = [isinstance(entry, slice) and entry == whole for entry in entries]
    if all(is_whole):
        return x
    first, last = is_whole.index(False), len(entries) - is_whole[::-1].index(False)
    entries = [..., *entries[first:]] if first > 1 and last == len(entries) else entries[:last]
    if len(entries) == 1 and not is_list and isinstance(entries[0], slice):  # a functional model takes no lone slice
        entries.append(...)

    def spelled(entry: Any) -> Code:
        if not isinstance(entry, slice):
            return Code("...") if entry is ... else literal(entry)
        bounds = [entry.start, entry.stop, *([] if entry.step is None else [entry.step])]
        return Code(":".join("" if b is None else "{}" for b in bounds), [literal(b) for b in bounds if b is not None])

    return Code("{}[" + ", ".join(["{}"] * len(entries)) + "]", [x, *map(spelled, entries)])
