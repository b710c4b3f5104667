"""Cuts a flat body into instances, which are the statements of one use each, and describes what each looks like."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from tflite2tf.codegen.definitions import REQUIRED, Definition, Dialect
from tflite2tf.codegen.expressions import Brackets, Call, Code, LateText, Literal, Variable, literal
from tflite2tf.codegen.folding.placing import Placed, placed_statements
from tflite2tf.codegen.labels import Label
from tflite2tf.codegen.statements import Body, Statement
from tflite2tf.ir.blocks import Block

INPUTS = -1  # the position of the statement that a block's inputs come from


class Source(NamedTuple):
    """Where a variable is assigned."""

    statement: int
    target: int


class Step(NamedTuple):
    """A statement without its literals. Its variables and labels go by numbers, in the order of `parts_of`."""

    form: Hashable
    reads: tuple[Source, ...]
    labels: tuple[int, ...]


@dataclass(eq=False)
class Instance:
    block: Block
    span: range  # in the flat body
    items: list[Statement | Instance]
    # The rest is set once the instances inside it are folded.
    statements: list[Statement] = field(default_factory=list)  # and a last one that returns the outputs
    inputs: list[Variable] = field(default_factory=list)
    outputs: list[Variable] = field(default_factory=list)
    labels: dict[Label, int] = field(default_factory=dict)  # those that occur nowhere else
    steps: tuple[Step, ...] = ()
    call: Statement | None = None

    def is_literal(self, code: Code) -> bool:
        """Tells whether the code could be passed as a setting."""
        if isinstance(code, LateText):
            return code not in self.labels
        if isinstance(code, Brackets) and not isinstance(code, Call):
            return all(map(self.is_literal, code.parts))
        return isinstance(code, Literal)


def parts_of(code: Code) -> dict[int | str, Code]:
    """Returns an expression's parts by position or keyword, in an order that does not depend on the keywords'."""
    keywords = code.keywords if isinstance(code, Call) else {}
    positional: dict[int | str, Code] = dict(enumerate(code.parts[: len(code.parts) - len(keywords)]))
    return positional | {keyword: keywords[keyword] for keyword in sorted(keywords)}


class Outline:
    def __init__(self, body: Body, dialect: Dialect) -> None:
        self.dialect = dialect
        self.levels: list[list[Instance]] = []  # an instance lies a level above the highest that it holds
        self.absolute: set[Label] = set()  # these keep their own names, whatever block they lie in
        self.definitions: dict[Label, Definition] = {}  # by the label of each use that is folded
        placed, self._shared = placed_statements(body)
        # For each variable and label, where it first and last occurs.
        self._first: dict[Code, int] = dict.fromkeys(body.parameters, INPUTS)
        self._last: dict[Code, int] = {}
        for position, (statement, _) in enumerate(placed):
            for code in (*statement.targets, *statement.walk()):
                if isinstance(code, Variable | Label):
                    self._first.setdefault(code, position)
                    self._last[code] = position
        self._items, _ = self._nested(placed, range(len(placed)), depth=0)

    def _nested(self, placed: Sequence[Placed], span: range, depth: int) -> tuple[list[Statement | Instance], int]:
        """Returns the items of a span, and the level above all of them."""
        items: list[Statement | Instance] = []
        above = 0
        for uses, group in groupby(span, lambda position: placed[position].uses[depth : depth + 1]):
            positions = list(group)
            if not uses:
                items += [placed[position].statement for position in positions]
                continue
            inner_span = range(positions[0], positions[-1] + 1)
            inner_items, level = self._nested(placed, inner_span, depth + 1)
            instance = Instance(uses[0].block, inner_span, inner_items)
            if level == len(self.levels):
                self.levels.append([])
            self.levels[level].append(instance)
            items.append(instance)
            above = max(above, level + 1)
        return items, above

    def outermost(self) -> list[Statement]:
        return list(_flattened(self._items))

    def main_input(self, instance: Instance) -> int:
        """Returns the position of the input that was computed last."""
        ages = [(variable not in self._shared, self._first[variable]) for variable in instance.inputs]
        return ages.index(max(ages)) if ages else 0

    def replace(self, instance: Instance, call: Statement, label: Label) -> None:
        instance.call = call
        self._first[label] = self._last[label] = instance.span.start

    def close(self, instance: Instance) -> None:
        """Finds what it reads and gives, and its steps."""
        statements = list(_flattened(instance.items))
        assigned = [target for statement in statements for target in statement.targets]
        instance.outputs = [variable for variable in assigned if self._last[variable] not in instance.span]
        result = instance.outputs[0] if len(instance.outputs) == 1 else literal(tuple(instance.outputs))
        instance.statements = [*statements, Statement((), result, is_return=True)]

        codes = [code for statement in statements for code in statement.walk()]
        inner = set(assigned)
        read = dict.fromkeys(code for code in codes if isinstance(code, Variable) and code not in inner)
        instance.inputs = sorted(read, key=self._shared.__contains__)
        for code in codes:
            if isinstance(code, Label) and self._lies_in(code, instance.span):
                instance.labels.setdefault(code, len(instance.labels))

        sources = {variable: Source(INPUTS, index) for index, variable in enumerate(instance.inputs)}
        for position, statement in enumerate(statements):
            sources.update((target, Source(position, index)) for index, target in enumerate(statement.targets))
        instance.steps = tuple(self._step(statement, instance, sources) for statement in instance.statements)

    def _lies_in(self, label: Label, span: range) -> bool:
        return label not in self.absolute and self._first[label] in span and self._last[label] in span

    def _step(self, statement: Statement, instance: Instance, sources: dict[Variable, Source]) -> Step:
        if statement.block:
            return Step(statement, (), ())  # which is like no other
        reads: list[Source] = []
        labels: list[int] = []

        def form_of(code: Code) -> Hashable:
            if instance.is_literal(code):
                return Literal
            if isinstance(code, Variable):
                reads.append(sources[code])
                return Variable
            if isinstance(code, Label):
                labels.append(instance.labels[code])
                return Label
            signature = self.dialect.signatures.get(code.function.pattern, {}) if isinstance(code, Call) else {}
            forms = ((key, form_of(part)) for key, part in parts_of(code).items())
            defaults = {key for key, default in signature.items() if default is not REQUIRED}
            return (
                type(code),
                code.pattern,
                *(item for item in forms if item[1] is not Literal or item[0] not in defaults),
            )

        form = form_of(statement.code), len(statement.targets), statement.unpacks, statement.is_return
        return Step(form, tuple(reads), tuple(labels))


def _flattened(items: Sequence[Statement | Instance]) -> Iterator[Statement]:
    for item in items:
        if isinstance(item, Statement):
            yield item
        elif item.call:
            yield item.call
        else:
            yield from _flattened(item.items)
