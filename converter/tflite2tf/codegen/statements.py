"""The statements of a generated function.

A generator assigns every intermediate result to a variable of its own. `Body.tidy` then drops what nothing reads, and
writes short expressions where they are read.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from tflite2tf.codegen.expressions import Code, LateText, Name, Variable, call, text_of
from tflite2tf.ir.blocks import Use

LONGEST_NAME = 22  # of a variable, before it is numbered
_LONGEST_INLINE = 66  # so that no expression without brackets to break at can pass the width


@dataclass(eq=False)
class Group:
    """Statements that are the steps of one operator."""

    title: str


@dataclass(eq=False)
class Statement:
    """An assignment, an expression, a `return`, or the line that opens a `block`."""

    targets: Sequence[Variable]
    code: Code
    comment: str = ""
    heading: str | None = None  # if not None, it opens a paragraph, with this comment unless that is empty
    block: Body | None = None  # with a target, it is the body of that function
    unpacks: bool = False  # the code gives a sequence, even if there is one target
    is_return: bool = False
    is_loop: bool = False  # it assigns its block's parameters
    group: Group | None = None
    use: Use | None = None  # the innermost use of a block that it belongs to
    is_shared: bool = False  # it prepares something for the whole model, wherever that was first needed

    @property
    def only_target(self) -> Variable | None:
        return self.targets[0] if len(self.targets) == 1 else None

    @property
    def is_function(self) -> bool:
        return bool(self.block and self.targets)

    def walk(self) -> Iterator[Code]:
        """Yields every expression in it and in its block."""
        yield from self.code.walk()
        if self.block:
            yield from self.block.walk()

    def reads(self) -> list[Variable]:
        return [code for code in self.walk() if isinstance(code, Variable)]


class Body:
    def __init__(self, parameters: Sequence[Variable] = ()) -> None:
        self.parameters = parameters
        self.statements: list[Statement] = []

    def assign(
        self,
        code: Code,
        hint: str | LateText = "",
        comment: str = "",
        *,
        keeps_name: bool = False,
        heading: str | None = None,
    ) -> Variable:
        """Returns a new variable that holds the result. Without a hint, it is a temporary."""
        variable = Variable(hint or "term", is_temporary=not hint, keeps_name=keeps_name)
        self.statements.append(Statement([variable], code, comment, heading))
        return variable

    def unpack(self, code: Code, hints: Sequence[str | LateText]) -> list[Variable]:
        """Returns a new variable for each item of the result."""
        variables = [Variable(hint) for hint in hints]
        self.statements.append(Statement(variables, code, unpacks=True))
        return variables

    def add(self, code: Code, block: Body | None = None) -> None:
        """Adds a line that assigns nothing, and so is never dropped."""
        self.statements.append(Statement((), code, block=block))

    def define(self, hint: str, body: Body) -> Variable:
        """Returns the variable that holds a new nested function."""
        function = Variable(hint)
        header = call(Code("def {}", [function]), *body.parameters)
        self.statements.append(Statement([function], header, block=body))
        return function

    def returns(self, code: Code) -> None:
        self.statements.append(Statement((), code, is_return=True))

    def copy(self) -> Body:
        """Returns statements that can be given headings and comments, and leave those of this body as they are."""
        copy = Body(self.parameters)
        copy.statements = [replace(each, block=each.block and each.block.copy()) for each in self.statements]
        return copy

    def return_directly(self) -> None:
        """Makes `return f(x)` of `y = f(x)` and `return y`."""
        if len(self.statements) < 2:
            return
        *before, last, returning = self.statements
        if last.only_target is returning.code and not last.unpacks:
            comment = last.targets[0].shape
            self.statements = [*before, Statement((), last.code, comment, last.heading, is_return=True)]

    def group(self, first: int, title: str) -> None:
        """Marks the statements from this position on as the steps of one operator."""
        group = Group(title)
        for statement in self.statements[first:]:
            statement.group = None if statement.is_shared else group

    def place(self, first: int, use: Use | None) -> None:
        """Marks the statements from this position on as belonging to a use of a block."""
        for statement in self.statements[first:]:
            statement.use = use

    def walk(self) -> Iterator[Code]:
        """Yields every expression in it."""
        for statement in self.statements:
            yield from statement.walk()

    def rewrite(self, rewrite: Callable[[Code], Code]) -> None:
        """Replaces each expression in it, from the inside out."""
        for statement in self.statements:
            statement.code = statement.code.rewritten(rewrite)
            if statement.block:
                statement.block.rewrite(rewrite)

    def needed_names(self) -> set[str]:
        """Returns the modules, functions and other names that must exist around it."""
        return {code.root for code in self.walk() if isinstance(code, Name)}

    def tidy(self) -> None:
        """Drops what nothing reads, and writes short temporaries where they are read."""
        self.drop_unread()
        self._inline_temporaries()

    def drop_unread(self) -> None:
        needed: set[Variable] = set()
        kept = []
        for statement in reversed(self.statements):
            if statement.targets and needed.isdisjoint(statement.targets):
                continue
            if statement.block and statement.is_function:  # what a branch or a loop assigns is read after it
                statement.block.drop_unread()
            needed.update(statement.reads())
            kept.append(statement)
        self.statements = kept[::-1]

    def _inline_temporaries(self) -> None:
        uses = Counter(variable for statement in self.statements for variable in statement.reads())
        candidates: dict[Variable, Statement] = {}  # the temporaries that are read once, with their assignments
        inlined = set()
        for statement in self.statements:
            if statement.block:
                statement.block._inline_temporaries()
                if not statement.is_function:
                    candidates.clear()  # it may reassign what they read
                continue
            for variable in statement.code.variables():
                source = candidates.get(variable)
                if source is None or _likely_length(source.code) + _likely_length(statement.code) > _LONGEST_INLINE:
                    continue
                if statement.code is variable:
                    statement.code = source.code
                else:
                    statement.code.replace(variable, source.code)
                inlined.add(source)
            if any(target.is_reassigned for target in statement.targets):
                candidates.clear()
            target = statement.only_target
            if target and target.is_temporary and uses[target] == 1:
                candidates[target] = statement
        self.statements = [statement for statement in self.statements if statement not in inlined]


def _likely_length(code: Code) -> int:
    """Estimates the length of its text once its variables have names, which may end in a number such as `_1`."""
    length = len(str(code))
    for variable in code.variables():
        length += min(len(text_of(variable.hint)), LONGEST_NAME) + len("_1") - len(str(variable))
    return length
