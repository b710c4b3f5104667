"""Cuts a flat body into instances, which are the statements of one use each, and describes what each looks like."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, takewhile
from typing import NamedTuple

from tflite2tf.codegen.definitions import REQUIRED, Definition, Dialect
from tflite2tf.codegen.expressions import Brackets, Call, Code, LateText, Literal, Variable, literal
from tflite2tf.codegen.labels import Label
from tflite2tf.codegen.statements import Body, Statement
from tflite2tf.ir.blocks import Block, Use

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
        statements = list(_with_constants_repeated(body.statements))
        self._shared = _shared_variables(statements)
        placed = _with_shared_moved_out(statements, self._shared)
        self._first: dict[Code, int] = {}  # for each variable and label, where it first and last occurs
        self._last: dict[Code, int] = {}
        for position, (statement, _) in enumerate(placed):
            for code in (*statement.targets, *statement.walk()):
                if isinstance(code, Variable | Label):
                    self._first.setdefault(code, position)
                    self._last[code] = position
        self._items, _ = self._nested(placed, range(len(placed)), depth=0)

    def _nested(
        self, placed: Sequence[tuple[Statement, list[Use]]], span: range, depth: int
    ) -> tuple[list[Statement | Instance], int]:
        """Returns the items of a span, and the level above all of them."""
        items: list[Statement | Instance] = []
        above = 0
        for uses, group in groupby(span, lambda position: placed[position][1][depth : depth + 1]):
            positions = list(group)
            if not uses:
                items += [placed[position][0] for position in positions]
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

    def replace(self, instance: Instance, call: Statement, label: Label) -> None:
        instance.call = call
        self._first[label] = self._last[label] = instance.span.start

    def close(self, instance: Instance) -> None:
        """Finds what it reads and gives, and its steps."""
        statements = list(_flattened(instance.items))
        assigned = [target for statement in statements for target in statement.targets]
        given = [variable for variable in assigned if self._last[variable] not in instance.span]
        instance.outputs = given[-1:] + given[:-1]  # the last is likely the main one
        result = instance.outputs[0] if len(given) == 1 else literal(tuple(instance.outputs))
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


def _with_constants_repeated(statements: Sequence[Statement]) -> Iterator[Statement]:
    """Has each use assign a small constant again, which would otherwise be an argument of the block."""
    constants: dict[Variable, Statement] = {}
    copies: dict[Use | None, dict[Code, Code]] = defaultdict(dict)
    for statement in statements:
        foreign = [each for each in statement.reads() if each in constants and constants[each].use is not statement.use]
        if foreign and not statement.block:
            own = copies[statement.use]
            for variable in dict.fromkeys(foreign):
                if variable not in own:
                    own[variable] = copy = Variable(variable.hint, is_temporary=True)
                    yield Statement([copy], constants[variable].code, group=statement.group, use=statement.use)
            statement = replace(statement, code=statement.code.replaced(own))
        target = statement.only_target
        is_plain = not any(isinstance(code, Variable | LateText) for code in statement.walk())
        if target and target.is_temporary and is_plain and not statement.unpacks:
            constants[target] = statement
        yield statement


def _shared_variables(statements: Sequence[Statement]) -> set[Variable]:
    """Returns the variables that could be assigned earlier: tables, shared layers, and what is made of those."""
    shared: set[Variable] = set()
    for statement in statements:
        if statement.is_shared or (statement.use and shared.issuperset(statement.reads())):
            shared.update(statement.targets)
    return shared


def _with_shared_moved_out(statements: Sequence[Statement], shared: set[Variable]) -> list[tuple[Statement, list[Use]]]:
    """Pairs each statement with the uses around it. What later uses need too moves ahead of the first that does."""
    lineages = [statement.use.lineage() if statement.use else [] for statement in statements]
    starts: dict[Use, int] = {}
    for position, lineage in enumerate(lineages):
        for use in lineage:
            starts.setdefault(use, position)
    readers: dict[Variable, list[list[Use]]] = defaultdict(list)
    places = list(range(len(statements)))
    for position in reversed(range(len(statements))):
        statement, own = statements[position], lineages[position]
        if statement.targets and shared.issuperset(statement.targets):
            others = [lineage for target in statement.targets for lineage in readers[target]]
            common = [] if statement.is_shared else [uses[0] for uses in takewhile(_are_one, zip(own, *others))]
            if len(common) < len(own):
                lineages[position] = common
                places[position] = starts[own[len(common)]]
        for variable in shared.intersection(statement.reads()):
            readers[variable].append(lineages[position])
    order = sorted(range(len(statements)), key=lambda position: (places[position], len(lineages[position])))
    return [(statements[position], lineages[position]) for position in order]


def _are_one(uses: Sequence[Use]) -> bool:
    return len(set(uses)) == 1
