"""Turns expressions and statements into lines that `ruff format` leaves alone."""

from collections import Counter
from collections.abc import Sequence

from tflite2tf.codegen.expressions import Brackets, Call, Code, Comprehension, Variable, call
from tflite2tf.codegen.statements import Body, Statement

WIDTH = 88
INDENT = "    "
_LONGEST_UNTITLED = 3  # statements of one operator
_LONGEST_PARAGRAPH = 12  # statements, of a body that has only one
_SHORTEST_PARAGRAPH = 3  # statements, of one that ends at a fork


def function_lines(name: str, parameters: Sequence[Code], lines: Sequence[str], indent: str = "") -> list[str]:
    """Puts a function's header before its lines, which are indented already."""
    return [*expression_lines(call(Code(f"def {name}"), *parameters), indent, ":"), *lines]


def body_lines(body: Body, indent: str, is_inner: bool = False) -> list[str]:
    """Returns the lines of a body whose variables have names."""
    _start_paragraphs(body.statements)
    if not is_inner:  # the shapes in a loop may change
        _comment_on_new_shapes(body.statements)
    lines: list[str] = []
    for statement in body.statements:
        is_function = statement.is_function
        if (statement.heading is not None or is_function) and lines and lines[-1]:
            lines.append("")
        if statement.heading:
            lines.append(f"{indent}# {statement.heading}")
        if statement.block:
            lines += expression_lines(statement.code, indent, ":")
            lines += body_lines(statement.block, indent + INDENT, is_inner=not is_function)
        elif statement.is_return:
            lines += _return_lines(statement, indent)
        elif statement.targets:
            lines += _assignment_lines(statement, indent)
        else:
            lines += expression_lines(statement.code, indent)
        if is_function:
            lines.append("")
    return lines


def _start_paragraphs(statements: Sequence[Statement]) -> None:
    """Gives an operator of many steps a paragraph with its title, and ends a paragraph where a tensor forks."""
    uses = Counter(variable for statement in statements for variable in set(statement.reads()))
    steps = Counter(statement.group for statement in statements)
    titled = {group for group, count in steps.items() if group and count > _LONGEST_UNTITLED}
    is_long = len(statements) > _LONGEST_PARAGRAPH
    previous_group = None
    follows_fork = False
    length = 0  # of the paragraph so far
    for statement in statements:
        group = statement.group if statement.group in titled else None
        if statement.heading is None:
            if group is not previous_group:
                statement.heading = group.title if group else ""
            elif group is None and not statement.is_loop and follows_fork and length >= _SHORTEST_PARAGRAPH and is_long:
                statement.heading = ""
        length = length + 1 if statement.heading is None else 1
        previous_group = group
        follows_fork = any(
            target.shape and not target.is_reassigned and uses[target] > 1 for target in statement.targets
        )


def _comment_on_new_shapes(statements: Sequence[Statement]) -> None:
    shape = ""
    for statement in statements:
        target = statement.only_target
        if target and " " not in target.shape and target.shape not in ("", shape):  # a block's may be several
            shape = target.shape
            statement.comment = statement.comment or shape


def _return_lines(statement: Statement, indent: str) -> list[str]:
    code, before = statement.code, f"{indent}return "
    if type(code) is Brackets and code.pattern == "()" and len(code.parts) > 1:
        line = before + code.joined_items()
        if len(line) <= WIDTH:
            return [line]
    lines = expression_lines(code, before)
    if len(lines) > 1 and isinstance(code, Call) and isinstance(code.function, Call) and statement.comment:
        return _arguments_on_one_line(code, before, statement.comment) or lines
    return lines


def _assignment_lines(statement: Statement, indent: str) -> list[str]:
    code = statement.code
    only_target = statement.only_target
    if (
        isinstance(code, Variable) and not statement.unpacks and str(only_target) == str(code)
    ):  # a copy that got its name
        return []
    targets = ", ".join(map(str, statement.targets))
    if statement.unpacks and only_target:
        targets = f"[{targets}]"
    before = f"{indent}{targets} = "
    lines = expression_lines(code, before)

    if len(lines[0]) > WIDTH and not only_target:
        target_lines = [f"{indent}{INDENT}{target}," for target in statement.targets]
        return [f"{indent}(", *target_lines, *expression_lines(code, f"{indent}) = ")]
    if len(lines) > 1 and isinstance(code, Call) and isinstance(code.function, Call):
        comment = statement.comment or (only_target.shape if only_target else "")
        if comment and (compact := _arguments_on_one_line(code, before, comment)):
            return compact
    commented = f"{lines[-1]}  # {statement.comment}"
    if statement.comment and len(commented) <= WIDTH:
        lines[-1] = commented
    return lines


def _arguments_on_one_line(code: Call, before: str, comment: str) -> list[str] | None:
    """Returns the call in three lines, if they fit. A comment after the bracket keeps them apart in `ruff`."""
    first_call = code.function if isinstance(code.function, Call) else code
    if not first_call.items():
        return None
    indent = _indent_of(before)
    second_call = "" if first_call is code else f"({code.joined_items()})"
    lines = [
        f"{before}{first_call.function}(  # {comment}",
        f"{indent}{INDENT}{first_call.joined_items()}",
        f"{indent}){second_call}",
    ]
    return lines if max(map(len, lines)) <= WIDTH else None


def expression_lines(code: Code, before: str = "", after: str = "") -> list[str]:
    """Returns one line if it fits, and else one for each item between its brackets. `before` holds the indentation."""
    line = f"{before}{code}{after}"
    if len(line) > WIDTH and isinstance(code, Comprehension):
        item, values = code.parts
        indent = _indent_of(before)
        clause = f"{indent}{INDENT}for {code.variable} in {values}"
        inside = [*expression_lines(item, indent + INDENT), clause]
        joined = f"{inside[0]} {clause.lstrip()}"
        return [f"{before}[", *([joined] if len(inside) == 2 and len(joined) <= WIDTH else inside), f"{indent}]{after}"]
    if len(line) <= WIDTH or not isinstance(code, Brackets) or not code.items():
        return [line]
    if not isinstance(code, Call):
        return _item_lines(code, before, after)
    if not isinstance(code.function, Call):
        return _call_lines(code, f"{before}{code.function}", after)

    # As in `Class(settings)(x)`: the first call is broken, unless the second has a list.
    head = f"{before}{code.function}"
    if len(head) < WIDTH and any(type(part) is Brackets for part in code.parts[1:]):
        return _call_lines(code, head, after)
    break_first = _item_lines if len(head) < WIDTH else _call_lines  # `ruff` would join what fits
    *opening, closing = break_first(code.function, f"{before}{code.function.function}", "")
    line = f"{closing}({code.joined_items()}){after}"
    if len(line) <= WIDTH:
        return [*opening, line]
    return [*opening, *_call_lines(code, closing, after)]


def _call_lines(code: Brackets, before: str, after: str) -> list[str]:
    """Returns the arguments on one line between the brackets, or else on one line each."""
    indent = _indent_of(before)
    lines = [f"{before}(", f"{indent}{INDENT}{code.joined_items()}", f"{indent}){after}"]
    return lines if max(map(len, lines)) <= WIDTH else _item_lines(code, before, after)


def _item_lines(code: Brackets, before: str, after: str) -> list[str]:
    indent = _indent_of(before)
    lines = [before + code.pattern[0]]
    for label, item in code.items():
        lines += expression_lines(item, indent + INDENT + label, ",")
    return [*lines, indent + code.pattern[1] + after]


def _indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]
