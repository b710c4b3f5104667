"""Writes a body as an `nn.Module`: its members in `__init__`, and its statements in `forward`."""

from collections.abc import Iterator, Sequence

from tflite2tf.backends.torch.helpers import GLOBALS
from tflite2tf.backends.torch.members import Member
from tflite2tf.codegen.expressions import Call, Code, Name, Variable, text_of
from tflite2tf.codegen.layout import INDENT, body_lines, expression_lines, function_lines
from tflite2tf.codegen.names import identifier, name_variables
from tflite2tf.codegen.statements import Body

IN_METHOD = 2 * INDENT


def members_of(*bodies: Body) -> list[Member]:
    return list({code.label: code for body in bodies for code in body.walk() if isinstance(code, Member)}.values())


def method_lines(name: str, parameters: Sequence[Code], lines: Sequence[str]) -> list[str]:
    return function_lines(name, [Code("self"), *parameters], lines, INDENT)


def statement_lines(body: Body) -> list[str]:
    """Returns the lines of a method, and names its variables."""
    _keep_layers_apart(body)
    body.tidy()
    for code in body.walk():
        if isinstance(code, Name) and code.root == "np":  # an infinity or a NaN
            code.pattern = code.pattern.replace("np", "torch", 1)
    name_variables(body, lambda variable: identifier(text_of(variable.hint), GLOBALS))
    return body_lines(body, IN_METHOD)


def class_text(name: str, body: Body, others: Sequence[tuple[str, Sequence[Code], Body]] = ()) -> str:
    forward = statement_lines(body)
    methods = [method_lines("forward", body.parameters, forward)]
    methods += [method_lines(name, parameters, statement_lines(other)) for name, parameters, other in others]
    if members := members_of(body, *(other for _, _, other in others)):
        methods.insert(0, method_lines("__init__", [], [f"{IN_METHOD}super().__init__()", *_member_lines(members)]))
    return f"class {name}(nn.Module):\n" + "\n\n".join(map("\n".join, methods))


def _member_lines(members: Sequence[Member]) -> Iterator[str]:
    for member in members:
        yield from expression_lines(member.constructor, f"{IN_METHOD}{member} = ")


def _keep_layers_apart(body: Body) -> None:
    """Gives each layer with weights a line of its own, on which what follows it may stand too."""
    from_layers: set[Variable] = set()
    for statement in body.statements:
        calls = (code.function for code in statement.code.walk() if isinstance(code, Call))
        has_layer = any(isinstance(function, Member) and function.label.has_weights for function in calls)
        earlier = [variable for variable in statement.code.variables() if variable in from_layers]
        if has_layer:
            for variable in earlier:
                variable.is_temporary = False
        if has_layer or earlier:
            from_layers.update(target for target in statement.targets if target.is_temporary)
