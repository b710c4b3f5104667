"""Cuts a long function into sections, each a function that is called once, where the fewest tensors cross."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from tflite2tf.codegen.expressions import Code, Variable, call, literal
from tflite2tf.codegen.labels import Label
from tflite2tf.codegen.layout import INDENT, body_lines
from tflite2tf.codegen.names import NamePool
from tflite2tf.codegen.statements import Body, Statement

LONGEST_FUNCTION = 60  # lines
_LONGEST_SECTION = 46  # lines of statements, which leaves room for its header and for blank lines
_MOST_ON_A_LINE = 5  # parameters or results
_COST_OF_A_SECTION = 4  # in tensors that cross
_COST_OF_A_BAD_CUT = 6
_UPSAMPLING = ("up_sampling", "upsample", "resiz", "d_transpose")  # in a layer's role


class Section(NamedTuple):
    name: str
    body: Body  # its parameters are the tensors that it reads, and it ends in a return


def split_into_sections(body: Body, span: range, taken: Iterable[str], prefix: str = "") -> list[Section]:
    """Replaces these statements by calls of `prefix` and a section's name. The variables must have names, for now."""
    last_reads = _last_reads(body)
    spans = [range(start, stop) for start, stop in pairwise(_cuts(body.statements, span, last_reads))]
    names = map(NamePool(taken).claim, _names([body.statements[each.start : each.stop] for each in spans]))
    options = last_reads.keys() - {target for statement in body.statements for target in _assigned(statement)}
    made = [_section(body, each, name, prefix, last_reads, options) for each, name in zip(spans, names)]
    made[0][1].heading = ""
    body.statements[span.start : span.stop] = [statement for _, statement in made]
    return [section for section, _ in made]


def as_section(body: Body, span: range, name: str) -> Section:
    """Replaces these statements by one call."""
    section, statement = _section(body, span, name, "", _last_reads(body), options=())
    body.statements[span.start : span.stop] = [statement]
    return section


def _last_reads(body: Body) -> dict[Variable, int]:
    return {variable: position for position, each in enumerate(body.statements) for variable in each.reads()}


def _section(
    body: Body, span: range, name: str, prefix: str, last_reads: dict[Variable, int], options: Container[Variable]
) -> tuple[Section, Statement]:
    """Returns the function for these statements, and its call."""
    statements = body.statements[span.start : span.stop]
    inputs = sorted(_inputs(statements), key=options.__contains__)
    assigned = dict.fromkeys(target for statement in statements for target in _assigned(statement))
    outputs = [variable for variable in assigned if last_reads.get(variable, 0) >= span.stop]
    outputs.sort(key=lambda variable: variable not in statements[-1].targets)  # the main one is likely made last
    return Section(name, _function_body(statements, inputs, outputs)), Statement(outputs, call(prefix + name, *inputs))


def _assigned(statement: Statement) -> Iterator[Variable]:
    yield from statement.targets
    if statement.block:
        yield from statement.block.parameters
        for inner in statement.block.statements:
            yield from _assigned(inner)


def _inputs(statements: Sequence[Statement]) -> list[Variable]:
    """Lists the variables that are read before they are assigned."""
    inputs: dict[Variable, None] = {}
    assigned: set[Variable] = set()
    for statement in statements:
        own = {variable for variable in _assigned(statement) if not variable.is_reassigned}
        inputs.update((each, None) for each in statement.reads() if each not in assigned and each not in own)
        assigned.update(_assigned(statement))
    return list(inputs)


def _cuts(statements: Sequence[Statement], span: range, last_reads: dict[Variable, int]) -> list[int]:
    """Returns where the sections begin and end, such that they are few, alike in length, and pass few tensors."""
    lengths = {position: line_count(statements[position]) for position in span}
    reads = {position: set(statements[position].reads()) for position in span}
    bad_cuts = {position for position in span[1:] if _belong_together(*statements[position - 1 : position + 1])}
    best: dict[int, tuple[float, int]] = {span.start: (0, span.start)}  # for each end: the cost, and the last start
    for stop in range(span.start + 1, span.stop + 1):
        inputs: set[Variable] = set()
        outputs = lines = 0
        choices: list[tuple[float, int]] = []
        for start in reversed(range(span.start, stop)):
            lines += lengths[start]
            targets = statements[start].targets
            inputs = inputs.difference(targets) | reads[start]
            outputs += sum(last_reads.get(target, 0) >= stop for target in targets)
            listed = sum(count for count in (len(inputs), outputs) if count > _MOST_ON_A_LINE)
            if choices and lines + listed > _LONGEST_SECTION:
                break
            cost = _COST_OF_A_SECTION + len(inputs) + outputs + (lines / _LONGEST_SECTION) ** 2
            if start in bad_cuts:
                cost += _COST_OF_A_BAD_CUT
            choices.append((best[start][0] + cost, start))
        best[stop] = min(choices)
    cuts = [span.stop]
    while cuts[-1] > span.start:
        cuts.append(best[cuts[-1]][1])
    return cuts[::-1]


def line_count(statement: Statement) -> int:
    alone = Body()
    alone.statements = [replace(statement, heading=None)]
    return len(body_lines(alone, INDENT)) + bool(statement.heading)


def _belong_together(previous: Statement, following: Statement) -> bool:
    """Tells whether they are steps of one operator or one layer, uses of one block, or a loop and its preparation."""
    if (previous.group and previous.group is following.group) or following.is_loop:
        return True
    if previous.code.parts and following.code.parts and previous.code.parts[0].is_same(following.code.parts[0]):
        return True
    return not set(_labels([previous])).isdisjoint(_labels([following]))


def _labels(statements: Sequence[Statement]) -> list[Label]:
    return [code for statement in statements for code in statement.walk() if isinstance(code, Label)]


def _names(pieces: Sequence[Sequence[Statement]]) -> list[str]:
    """Names each for its part in the model, as far as its place and its layers tell that."""
    with_weights = [
        number
        for number, piece in enumerate(pieces)
        if any(label.has_weights for label in _labels(piece)) or any(statement.is_loop for statement in piece)
    ]
    names: list[str] = []
    for number, piece in enumerate(pieces):
        if number not in with_weights:
            name = "preprocess" if "backbone" not in names else "postprocess"
        elif "backbone" not in names:
            name = "backbone"
        elif number != with_weights[-1] and any(word in label.role for label in _labels(piece) for word in _UPSAMPLING):
            name = "neck"
        else:
            goes_on = names[-1] == "backbone" and number != with_weights[-1] and _takes_over(pieces[number - 1], piece)
            name = "backbone" if goes_on else "head"
        names.append(name)
    counts = Counter(names)
    seen: Counter[str] = Counter()
    for number, name in enumerate(names):
        seen[name] += 1
        if counts[name] > 1:
            names[number] = f"{name}_{seen[name]}"
    return names


def _takes_over(previous: Sequence[Statement], piece: Sequence[Statement]) -> bool:
    """Tells whether a piece reads just one result of the one before."""
    results = {target for statement in previous for target in _assigned(statement)}
    return len(results.intersection(_inputs(piece))) == 1


def _function_body(statements: Sequence[Statement], inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Body:
    """Returns the statements with variables of their own, and a return."""
    variables = (*inputs, *(target for statement in statements for target in _assigned(statement)))
    copies = {variable: variable.with_parts(()) for variable in variables}
    replacements: dict[Code, Code] = dict(copies.items())

    def copied(parameters: Sequence[Variable], statements: Sequence[Statement]) -> Body:
        body = Body([copies[parameter] for parameter in parameters])
        for statement in statements:
            targets = [copies[target] for target in statement.targets]
            block = statement.block and copied(statement.block.parameters, statement.block.statements)
            code = statement.code.replaced(replacements)
            body.statements.append(replace(statement, targets=targets, code=code, block=block))
        return body

    body = copied(inputs, statements)
    if inputs and not inputs[0].keeps_name:
        copies[inputs[0]].is_main = True
    results = [copies[output] for output in outputs]
    body.returns(results[0] if len(results) == 1 else literal(tuple(results)))
    body.return_directly()
    return body
