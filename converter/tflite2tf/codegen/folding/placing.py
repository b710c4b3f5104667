"""Decides which uses each statement of a flat body lies in, such that the uses of a block come out alike."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, takewhile
from typing import NamedTuple

from tflite2tf.codegen.expressions import Code, LateText, Variable
from tflite2tf.codegen.statements import Body, Statement
from tflite2tf.ir.blocks import Block, Use

_STEPS_OF_A_LONG_OPERATOR = 12  # statements, before short ones are written where they are read


class Placed(NamedTuple):
    statement: Statement
    uses: list[Use]  # outermost first


def placed_statements(body: Body) -> tuple[list[Placed], set[Variable]]:
    """Also returns the variables that are shared: options, tables, layers, and what is made of those alone."""
    statements = list(_with_constants_repeated(list(_with_long_operators_as_blocks(body.statements))))
    shared = _shared_variables(statements, body.parameters)
    return _with_shared_moved_out(statements, shared), shared


def _with_long_operators_as_blocks(statements: Sequence[Statement]) -> Iterator[Statement]:
    """Makes a use of the steps of each operator that takes many, so that those are written once too."""
    blocks: dict[str, Block] = {}
    for (group, parent), members in groupby(statements, lambda statement: (statement.group, statement.use)):
        steps = list(members)
        if group is None or len(steps) < _STEPS_OF_A_LONG_OPERATOR:
            yield from steps
            continue
        use = Use(blocks.setdefault(group.title, Block(group.title, is_told=True)), parent)
        yield from (replace(statement, use=use) for statement in steps)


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


def _shared_variables(statements: Sequence[Statement], parameters: Sequence[Variable]) -> set[Variable]:
    """Returns the variables that could be assigned earlier: all that does not depend on the model's data."""
    assigned = {*parameters, *(target for statement in statements for target in statement.targets)}
    shared = {variable for statement in statements for variable in statement.reads()} - assigned
    for statement in statements:
        if statement.is_shared or (statement.use and shared.issuperset(statement.reads())):
            shared.update(statement.targets)
    return shared


def _with_shared_moved_out(statements: Sequence[Statement], shared: set[Variable]) -> list[Placed]:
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
    return [Placed(statements[position], lineages[position]) for position in order]


def _are_one(uses: Sequence[Use]) -> bool:
    return len(set(uses)) == 1
