"""Makes one list of the inputs that differ only in the number that their names end in, as a decoder's caches do."""

from collections.abc import Hashable, Sequence

from tflite2tf.codegen.expressions import Call, Code, Comprehension, Variable, literal
from tflite2tf.codegen.labels import Label
from tflite2tf.codegen.lists import Item, numbered_families, numbered_name, numbers
from tflite2tf.codegen.statements import Body, Statement

_FEWEST_STATES = 3


def list_numbered_inputs(body: Body) -> None:
    """The state is one list too, whatever its names and shapes."""
    inputs: dict[Variable, Statement] = {}
    names: dict[Variable, tuple[str, Hashable]] = {}
    checks: dict[Code, Statement] = {}  # of each input's batch
    for statement in body.statements:
        code = statement.code
        if not isinstance(code, Call):
            continue
        if code.function.pattern == "keras.Input" and isinstance(code.parts[-1], Label):
            inputs[statement.targets[0]] = statement
            names[statement.targets[0]] = code.parts[-1].text, _with_part(code, -1, literal(None)).key()
        elif code.function.pattern == "ops.reshape" and code.parts[1] in inputs and statement.comment:
            checks[code.parts[1]] = statement

    items: dict[Code, Code] = {}
    replaced: dict[Statement, Statement | None] = {}

    def as_list(statements: Sequence[Statement], hint: str, code: Code) -> Variable:
        family = Variable(hint, keeps_name=True)
        replaced.update(dict.fromkeys(statements))
        replaced[min(statements, key=positions.__getitem__)] = Statement([family], code, statements[0].comment)
        for number, statement in enumerate(statements):
            items[statement.targets[0]] = Item(family, number, len(statements))
        return family

    positions = {statement: position for position, statement in enumerate(body.statements)}
    states = [variable for variable in inputs if variable.hint == "state"]
    if len(states) >= _FEWEST_STATES:
        as_list([inputs[state] for state in states], "states", literal([inputs[state].code for state in states]))
    for stem, first, members in numbered_families({each: name for each, name in names.items() if each not in items}):
        are_checked = all(member in checks for member in members)
        each = _with_part(inputs[members[0]].code, -1, numbered_name(stem, Code("n")))
        made = Comprehension(each, "n", numbers(first, len(members)))
        family = as_list([inputs[member] for member in members], f"{stem}_in" if are_checked else stem, made)
        if are_checked:
            each = _with_part(checks[members[0]].code, 1, Code("n"))
            as_list([checks[member] for member in members], stem, Comprehension(each, "n", family))
    body.statements = list(filter(None, (replaced.get(statement, statement) for statement in body.statements)))
    body.rewrite(lambda code: items.get(code, code))


def _with_part(code: Code, position: int, part: Code) -> Code:
    parts = list(code.parts)
    parts[position] = part
    return code.with_parts(parts)
