"""The statements of one generated function, and the names of its variables."""

from __future__ import annotations

import builtins
import keyword
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tflite2tf.backends.keras.code import INDENT, WIDTH, Code, Items, Variable
from tflite2tf.backends.keras.name_pool import NamePool

_LONGEST_NAME = 22
_LONGEST_INLINE = 66  # so that no expression without brackets to break at can pass the width
_RESERVED = {
    *keyword.kwlist,
    *dir(builtins),
    *"I O l x y keras layers model np ops self weights partial".split(),
    *"clamp constant eager_loop load_weights overlaps require_keras".split(),
}
# What Keras calls the operation behind each operator, and behind a function of another name.
_OPERATORS = {
    " + ": "add", " - ": "subtract", " * ": "multiply", " / ": "divide true_divide", " // ": "floor_divide",
    " % ": "mod", "[": "get_item", "ops.abs(": "absolute", "clamp(": "maximum minimum",
}  # fmt: skip
_LONGEST_UNTITLED = 3  # statements
_NEAR = 3  # statements: a result that is read once, and this soon, needs no name of its own


@dataclass(eq=False)
class Statement:
    """An assignment; or, with a `block`, the line that opens it."""

    targets: Sequence[Variable]
    code: Code
    comment: str = ""
    block: Body | None = None
    is_list: bool = False  # the code gives a list, even of one
    is_return: bool = False
    heading: str | None = None  # it opens a paragraph, with this comment
    group: str = ""  # the operator that it is a step of

    def reads(self) -> Iterator[Variable]:
        yield from self.code.variables()
        for inner in self.block.statements if self.block else ():
            yield from inner.reads()


class Body:
    def __init__(self, parameters: Sequence[Variable] = ()) -> None:
        self.parameters = parameters
        self.statements: list[Statement] = []

    def assign(self, code: Code, hint: str = "", comment: str = "", keeps_name: bool = False) -> Variable:
        """Without a hint, the result is a temporary."""
        variable = Variable(hint or "term", is_temporary=not hint, keeps_name=keeps_name)
        self.statements.append(Statement([variable], code, comment))
        return variable

    def unpack(self, code: Code, hints: Sequence[str]) -> list[Variable]:
        variables = [Variable(hint) for hint in hints]
        self.statements.append(Statement(variables, code, is_list=True))
        return variables

    def add(self, code: Code, block: Body | None = None, defines: Sequence[Variable] = ()) -> None:
        """A line that is no assignment. One that `defines` nothing is always kept."""
        self.statements.append(Statement(defines, code, block=block))

    def returns(self, code: Code) -> None:
        self.statements.append(Statement((), code, is_return=True))

    def group(self, first: int, title: str) -> None:
        """The statements from this position on are the steps of one operator. If many remain, a comment says which."""
        for statement in self.statements[first:]:
            statement.group = f"{title} {first}"

    def layer_name_of(self, variable: Variable) -> str:
        made = next((statement.code for statement in reversed(self.statements) if variable in statement.targets), None)
        return made.parts[0].layer_name if made and made.parts else ""

    def operation_names(self) -> set[str]:
        """What Keras calls the operations among these statements, before it numbers them."""
        text = "\n".join(str(statement.code) for statement in self.statements)
        operators = (names for symbol, names in _OPERATORS.items() if symbol in text)
        return {*re.findall(r"(?:ops|quantizers)\.(\w+)", text), *" ".join(operators).split()}

    def layer_names(self) -> set[str]:
        return {name for statement in self.statements for name in re.findall(r'name="([^"]*)"', str(statement.code))}

    def drop_unread(self) -> None:
        needed, kept = set[Variable](), []
        for statement in reversed(self.statements):
            if not statement.targets or not needed.isdisjoint(statement.targets):
                if statement.block:
                    statement.block.drop_unread()
                needed.update(statement.reads())
                kept.append(statement)
        self.statements = kept[::-1]

    def tidy(self) -> None:
        """Drops what nothing reads, and writes short temporaries where they are read."""
        self.drop_unread()
        self._inline()

    def _inline(self) -> None:
        for statement in self.statements:
            if statement.block:
                statement.block._inline()
        uses = Counter(variable for statement in self.statements for variable in statement.reads())
        waiting: dict[Variable, Statement] = {}
        inlined = set()
        for statement in self.statements:
            for variable in list(statement.code.variables()) if statement.block is None else ():
                source = waiting.get(variable)
                if source and _estimated_length(source.code) + _estimated_length(statement.code) <= _LONGEST_INLINE:
                    if statement.code is variable:
                        statement.code = source.code
                    else:
                        statement.code.replace(variable, source.code)
                    inlined.add(source)
            target = statement.targets[0] if len(statement.targets) == 1 and not statement.is_list else None
            if target and target.is_temporary and uses[target] == 1 and statement.block is None:
                waiting[target] = statement
        self.statements = [statement for statement in self.statements if statement not in inlined]

    def name_variables(self, outer: frozenset[str] = frozenset()) -> None:
        """`x` is the running tensor. A name is used again once its variable has been read for the last time."""
        reads: dict[Variable, list[int]] = {}
        for position, statement in enumerate(self.statements):
            for variable in dict.fromkeys(statement.reads()):
                reads.setdefault(variable, []).append(position)
        pool, used = NamePool(outer), set(outer)
        last_read_at: dict[int, list[str]] = defaultdict(list)
        captured = {variable for statement in self.statements if statement.block for variable in statement.reads()}

        def name(variable: Variable, position: int, may_run: bool) -> None:
            positions = reads.get(variable, [position + 1])
            is_near = (
                may_run
                and not variable.keeps_name
                and len(positions) == 1
                and positions[0] - position <= _NEAR
                and variable not in captured
            )
            running = [name for name in ("x", "y") if is_near and name not in pool.taken]
            variable.pattern = pool.claim(running[0] if running else _name(variable))
            used.add(variable.pattern)
            if variable not in captured:  # a nested function reads its variables when it is called
                last_read_at[positions[-1]].append(variable.pattern)

        for parameter in self.parameters:
            name(parameter, -1, may_run=False)
        for position, statement in enumerate(self.statements):
            for free in last_read_at.pop(position, []):
                pool.release(free)
            for target in statement.targets:
                if target not in reads and statement.is_list:
                    target.pattern = "_"
                else:
                    name(target, position, may_run=len(statement.targets) == 1 and statement.block is None)
            if statement.block:
                statement.block.name_variables(frozenset(used))

    def lines(self, indent: str) -> list[str]:
        self._annotate()
        found: list[str] = []
        for statement in self.statements:
            if statement.heading is not None:
                found += [""] * bool(found and found[-1]) + [f"{indent}# {statement.heading}"] * bool(statement.heading)
            if statement.block:
                is_function = str(statement.code).startswith("def")
                gap = [""] * is_function
                found += gap * bool(found and found[-1])
                found += [*statement.code.lines(indent, ":"), *statement.block.lines(indent + INDENT), *gap]
            else:
                found += _statement_lines(statement, indent)
        return found

    def _annotate(self) -> None:
        """Starts a paragraph at an operator of many steps, and after a fork. Shows shapes where they change."""
        uses = Counter(variable for statement in self.statements for variable in set(statement.reads()))
        steps = Counter(statement.group for statement in self.statements if statement.group)
        shape, length = "", 0
        for previous, statement in pairwise([Statement((), Code("")), *self.statements]):
            is_long, was_long = (steps[each.group] > _LONGEST_UNTITLED for each in (statement, previous))
            branches = any(uses[target] > 1 and target.shape for target in previous.targets) and not was_long
            if statement.heading is None and statement.group != previous.group and is_long:
                statement.heading = statement.group.split()[0]
            elif statement.heading is None and (
                (was_long and statement.group != previous.group) or (branches and length > 2)
            ):
                statement.heading = ""
            length = 1 if statement.heading is not None else length + 1
            if len(statement.targets) == 1 and statement.targets[0].shape not in ("", shape):
                shape = statement.targets[0].shape
                statement.comment = statement.comment or shape


def _statement_lines(statement: Statement, indent: str) -> list[str]:
    if statement.is_return:
        return statement.code.lines(indent + "return ")
    names = ", ".join(map(str, statement.targets))
    targets = f"[{names}]" if statement.is_list and len(statement.targets) == 1 else names
    lines = statement.code.lines(f"{indent}{targets} = " if targets else indent)
    if len(lines[0]) > WIDTH and len(statement.targets) > 1:
        one_on_each_line = [f"{indent}{INDENT}{target}," for target in statement.targets]
        return [f"{indent}(", *one_on_each_line, *statement.code.lines(f"{indent}) = ")]
    label = statement.comment or (statement.targets[0].shape if len(statement.targets) == 1 else "")
    code = statement.code if len(lines) > 1 and label else None
    if isinstance(code, Items) and (compact := code.lines_with_comment(f"{indent}{targets} = ", label)):
        return compact
    if statement.comment and len(commented := f"{lines[-1]}  # {statement.comment}") <= WIDTH:
        lines[-1] = commented
    return lines


def _estimated_length(code: Code) -> int:
    names = sum(min(len(v.hint), _LONGEST_NAME) + 2 - len(v.pattern) for v in code.variables())
    return len(str(code)) + names


def _name(variable: Variable) -> str:
    return "model" if variable.keeps_name and variable.hint == "model" else identifier(variable.hint)


def identifier(hint: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", hint.lower()).strip("_")
    while len(name) > _LONGEST_NAME and "_" in name:
        name = name.partition("_")[2]
    name = name[-_LONGEST_NAME:]
    return f"tensor_{name}".rstrip("_") if not name[:1].isalpha() else f"{name}_tensor" if name in _RESERVED else name
