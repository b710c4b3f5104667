"""Writes uses of one block that follow each other as a loop, whose settings may be the rows of a table."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tflite2tf.codegen.definitions import BlockCall
from tflite2tf.codegen.expressions import Code, Variable, call, literal, operation, subscript, text_of
from tflite2tf.codegen.lists import Item, plural
from tflite2tf.codegen.statements import Body, Statement


class Loop(NamedTuple):
    """How a generator spells a run: `for variables in sequence: results = turn(inputs)`."""

    variables: Sequence[Variable]
    sequence: Code
    turn: Callable[[Sequence[Code]], Code]
    counter: Code  # counts the turns from 0. It is read only if the run `needs_index`.
    before: Sequence[Statement] = ()  # such as a table


class Run:
    """Uses of one block, of which each reads a result of the one before."""

    def __init__(self, statements: Sequence[Statement], is_tapped: bool) -> None:
        self.statements = statements
        self.turns = [statement.code for statement in statements if isinstance(statement.code, BlockCall)]
        self.carried = _carried(*statements[:2])  # for an input's position, that of the result that it takes
        self.is_tapped = is_tapped  # something else reads every turn's carried results too
        columns = zip(*(turn.inputs for turn in self.turns))
        self.per_turn = {
            position: column
            for position, column in enumerate(columns)
            if position not in self.carried and not all(map(column[0].is_same, column))
        }

    @property
    def needs_index(self) -> bool:
        return bool(self.per_turn)

    @property
    def is_chain(self) -> bool:
        """Whether each turn takes one tensor and gives one, for the next turn alone."""
        return len(self.turns[0].inputs) == len(self.statements[0].targets) == 1 and not self.is_tapped


def write_loops(
    body: Body,
    spell: Callable[[Run], Loop | Code | None],
    may_follow: Callable[[BlockCall, BlockCall], bool] = lambda previous, following: True,
) -> None:
    """Replaces each run for which `spell` gives a loop, or an expression for the result of a chain."""
    writer = _LoopWriter(body)
    position = 0
    while position < len(body.statements):
        run = writer.run_from(position, may_follow)
        length = len(run.statements) if run else 1
        spelled = spell(run) if run else None
        if run is None or spelled is None:
            writer.written += body.statements[position : position + length]
        elif isinstance(spelled, Loop):
            writer.write(run, spelled, position)
        else:
            writer.written.append(Statement(run.statements[-1].targets, spelled))
        position += length
    body.statements = writer.written
    body.rewrite(lambda code: writer.replacements.get(code, code))


def _carried(previous: Statement, following: Statement) -> dict[int, int]:
    assert isinstance(following.code, BlockCall)
    targets = list(previous.targets)
    inputs = enumerate(following.code.inputs)
    return {
        position: targets.index(code) for position, code in inputs if isinstance(code, Variable) and code in targets
    }


class _LoopWriter:
    def __init__(self, body: Body) -> None:
        self.written: list[Statement] = []
        self.replacements: dict[Code, Code] = {}  # for the results of turns
        self._statements = body.statements
        self._last_reads: dict[Code, int] = {
            variable: position for position, statement in enumerate(body.statements) for variable in statement.reads()
        }

    def run_from(self, start: int, may_follow: Callable[[BlockCall, BlockCall], bool]) -> Run | None:
        statements = self._statements
        if start + 1 == len(statements) or not self._are_turns(start, may_follow):
            return None
        carried = _carried(statements[start], statements[start + 1])
        if not carried or len(set(carried.values())) < len(carried):
            return None

        def is_tapped(position: int) -> bool:
            targets = statements[position].targets
            return any(self._last_reads.get(targets[index], 0) > position + 1 for index in carried.values())

        results: set[Code] = set()  # of all turns but the last
        last = start
        while last + 1 < len(statements) and self._are_turns(last, may_follow):
            following = statements[last + 1]
            if _carried(statements[last], following) != carried or not results.isdisjoint(following.reads()):
                break
            if is_tapped(last) != is_tapped(start) or (is_tapped(start) and not is_tapped(start + 1)):
                break
            results.update(statements[last].targets)
            last += 1
        return Run(statements[start : last + 1], is_tapped(start)) if last > start else None

    def _are_turns(self, position: int, may_follow: Callable[[BlockCall, BlockCall], bool]) -> bool:
        """Tells whether this statement and the next could be turns of one loop."""
        pair = self._statements[position : position + 2]
        first, second = (statement.code for statement in pair)
        if not isinstance(first, BlockCall) or not isinstance(second, BlockCall):
            return False
        if any(target.is_reassigned for statement in pair for target in statement.targets):
            return False
        return first.definition is second.definition and may_follow(first, second)

    def write(self, run: Run, loop: Loop, start: int) -> None:
        first, end = len(self.written), start + len(run.statements)
        after: list[Statement] = []
        self.written += loop.before
        inputs = list(run.turns[0].inputs)
        targets = [Variable(target.hint) for target in run.statements[0].targets]
        for position, index in run.carried.items():
            inputs[position] = targets[index] = self._carrier(run, inputs[position], index, start)
        for position, column in run.per_turn.items():
            inputs[position] = self._entry(column, loop.counter)
        block = Body(loop.variables)
        block.statements.append(Statement(targets, loop.turn(inputs)))
        for index, target in enumerate(targets):
            results = [statement.targets[index] for statement in run.statements]
            if run.is_tapped or index not in run.carried.values():
                block.add(call(Code("{}.append", [self._collection(results)]), target))
            if index not in run.carried.values():
                target.hint = self._stem(results[0])
            elif run.is_tapped:
                for following in self._statements[end : end + 1]:
                    # A use may begin a run of its own, and what reads every turn's result is better off with the list.
                    if not isinstance(following.code, BlockCall) and results[0] not in following.reads():
                        following.code = following.code.replaced({results[-1]: target})
            elif self._lives_on(results[-1], end):
                after.append(Statement([results[-1]], target))
            else:
                self.replacements[results[-1]] = target
        names = Code(", ".join("{}" for _ in loop.variables), loop.variables)
        self.written.append(Statement((), Code("for {} in {}", [names, loop.sequence]), block=block, is_loop=True))
        if any(statement.targets and statement.targets[0].keeps_name for statement in self.written[first:]):
            self._set_apart(self.written[first], end)
        self.written += after

    def _set_apart(self, first: Statement, end: int) -> None:
        """Makes one paragraph of a loop and what prepares for it."""
        for statement in (first, *self._statements[end : end + 1]):
            statement.heading = statement.heading or ""

    def _carrier(self, run: Run, initial: Code, index: int, start: int) -> Variable:
        """Returns the variable that goes from turn to turn. It is the first input's, unless that is needed again."""
        is_spent = self._last_reads.get(initial) == start and run.turns[0].inputs.count(initial) == 1
        carrier = self.replacements.get(initial, initial)
        if not is_spent or not isinstance(carrier, Variable) or carrier.keeps_name:
            carrier = Variable(run.statements[0].targets[index].hint)
            self.written.append(Statement([carrier], initial))
        carrier.is_reassigned = True
        carrier.is_temporary = False
        return carrier

    def _lives_on(self, variable: Variable, end: int) -> bool:
        """Tells whether a loop's result is read after the next statement, and so needs a name of its own."""
        return variable.keeps_name or self._last_reads.get(variable, 0) > end

    def _entry(self, column: Sequence[Code], index: Code) -> Code:
        """Returns what gives each turn its own one of these inputs."""
        items = [self.replacements.get(code, code) for code in column]
        first = items[0]
        if isinstance(first, Item) and all(map(Item.is_same, items, first.and_following())):
            return subscript(first.sequence, operation("{} + {}", index, first.number) if first.number else index)
        variables = [code for code in column if isinstance(code, Variable)]
        listed = Variable(plural(self._stem(variables[0])) if variables else "inputs", keeps_name=True)
        self.written.append(Statement([listed], literal(items)))
        return subscript(listed, index)

    def _collection(self, results: Sequence[Variable]) -> Variable:
        collection = Variable(plural(self._stem(results[0])), keeps_name=True)
        self.written.append(Statement([collection], literal([])))
        for number, result in enumerate(results):
            self.replacements[result] = Item(collection, number, len(results))
        return collection

    @staticmethod
    def _stem(variable: Variable) -> str:
        return re.sub(r"_\d+$", "", text_of(variable.hint))


def table_of(run: Run) -> Statement:
    """Returns the assignment of a table that has a row of settings for each turn, under the names of its columns."""
    rows = [literal(tuple(turn.settings.values())) for turn in run.turns]
    heading = ", ".join(setting.pattern for setting in run.turns[0].definition.settings)
    return Statement([Variable("rows", keeps_name=True)], literal(rows), heading=heading)
