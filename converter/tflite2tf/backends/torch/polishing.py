"""The last touches to a method's statements, which change how it reads and not what it does."""

from collections import Counter

from tflite2tf.backends.torch.members import Member
from tflite2tf.backends.torch.signatures import DIALECT
from tflite2tf.codegen.expressions import Call, Code, Literal, Name, Number, Operation, Subscript, Variable
from tflite2tf.codegen.layout import INDENT, WIDTH
from tflite2tf.codegen.statements import Body, Statement

_LONGEST_JOINED = 76  # which leaves room for a shape's comment
_PRECEDENCE = {"{} + {}": 1, "{} - {}": 1, "{} * {}": 2, "{} / {}": 2, "{} @ {}": 2}


def polish(body: Body) -> None:
    _read_members_in_place(body)
    _keep_layers_apart(body, set())
    body.tidy()
    body.rewrite(_without_idle_parentheses)
    body.rewrite(_as_difference)
    body.rewrite(_with_spaced_bounds)


def use_pytorch_names(body: Body) -> None:
    """Writes `torch.inf` and `torch.nan`, where `literal` has NumPy's."""
    for code in body.walk():
        if isinstance(code, Name) and code.root == "np":
            code.pattern = code.pattern.replace("np", "torch", 1)


def _read_members_in_place(body: Body) -> None:
    """Writes `self.table` wherever a variable would only stand for that."""
    members: dict[Code, Code] = {}
    bodies = [body]
    for each in bodies:
        for statement in each.statements:
            target = statement.only_target
            if target and isinstance(statement.code, Member) and not target.is_reassigned and not statement.unpacks:
                members[target] = statement.code
            bodies += filter(None, [statement.block])
        each.statements = [statement for statement in each.statements if statement.only_target not in members]
    body.rewrite(lambda code: members.get(code, code))


def _keep_layers_apart(body: Body, from_layers: set[Variable]) -> None:
    """Gives each layer with weights a line of its own, on which what follows it may stand too."""
    for statement in body.statements:
        calls = (code.function for code in statement.code.walk() if isinstance(code, Call))
        has_layer = any(isinstance(function, Member) and function.label.has_weights for function in calls)
        earlier = [variable for variable in statement.code.variables() if variable in from_layers]
        if has_layer:
            for variable in earlier:
                variable.is_temporary = False
        if has_layer or earlier:
            from_layers.update(target for target in statement.targets if target.is_temporary)
        if statement.block:
            _keep_layers_apart(statement.block, from_layers)


def _without_idle_parentheses(code: Code) -> Code:
    """Writes `a * b + c` for `(a * b) + c`, and `a + b + c` for `(a + b) + c`. An index needs none either."""
    if isinstance(code, Subscript):
        tensor, *index = code.parts
        return code.with_parts([tensor, *(entry.parts[0] if entry.pattern == "({})" else entry for entry in index)])
    if code.pattern not in _PRECEDENCE:
        return code
    parts = list(code.parts)
    for position, part in enumerate(parts):
        inner = _PRECEDENCE.get(part.parts[0].pattern, 0) if part.pattern == "({})" else 0
        if inner > _PRECEDENCE[code.pattern] or (inner == _PRECEDENCE[code.pattern] and position == 0):
            parts[position] = part.parts[0]
    return code.with_parts(parts)


def join_short_lines(body: Body, indent: int) -> None:
    """Writes a temporary into the next statement, if that alone reads it and stays short.

    `Body.tidy` must guess how long the names will be. Here the variables have them, and only a neighbour is safe.
    """
    uses = Counter(variable for statement in body.statements for variable in statement.reads())
    kept: list[Statement] = []
    for statement in body.statements:
        if statement.block:
            join_short_lines(statement.block, indent + len(INDENT))
        while kept and not statement.block and _can_join(kept[-1], statement, uses, indent):
            before = kept.pop()
            [variable] = before.targets
            if statement.code is variable:
                statement.code = before.code
            else:
                statement.code.replace(variable, before.code)
            statement.code = statement.code.rewritten(_without_idle_parentheses)
            statement.heading = before.heading
        kept.append(statement)
    body.statements = kept


def _can_join(before: Statement, statement: Statement, uses: Counter[Variable], indent: int) -> bool:
    variable = before.only_target
    if not variable or before.unpacks or before.block or before.comment or statement.heading is not None:
        return False
    if uses[variable] != 1 or variable not in statement.code.variables():
        return False
    if statement.is_return and statement.code is variable:
        return indent + len(f"return {before.code}") <= WIDTH
    targets = ", ".join(map(str, statement.targets))
    length = indent + len(f"{targets} = ({before.code}){statement.code}") - len(str(variable))
    return variable.is_temporary and not variable.is_reassigned and length <= _LONGEST_JOINED


def _as_difference(code: Code) -> Code:
    """Writes `x - 0.5` for `x + -0.5`."""
    if code.pattern == "{} + {}" and isinstance(term := code.parts[1], Number) and term.value < 0:
        return Operation("{} - {}", [code.parts[0], Number(-term.value)])
    return code


def _with_spaced_bounds(code: Code) -> Code:
    """Writes `x[: self.size]`, as `ruff format` does for a bound that is more than a name or a number."""
    if not set(code.pattern) <= set("{}:") or ":" not in code.pattern:
        return code
    if all(isinstance(bound, Variable | Literal) for bound in code.parts):
        return code
    return Code(code.pattern.replace("{}:", "{} :").replace(":{}", ": {}"), code.parts)


def by_position(constructor: Code) -> Code:
    """Writes `Conv2d(a, b, 3, stride)` for `Conv2d(a, b, 3, stride=stride)`."""
    if not isinstance(constructor, Call):
        return constructor
    keywords = constructor.keywords
    positional = list(constructor.parts[: len(constructor.parts) - len(keywords)])
    name = next(iter(keywords), "")
    names = list(DIALECT.signatures.get(constructor.function.pattern, ()))
    if name != "stride" or str(keywords[name]) != name or names[len(positional) - 1 :][:1] != [name]:
        return constructor
    return constructor.with_arguments([*positional, keywords.pop(name)], keywords)
