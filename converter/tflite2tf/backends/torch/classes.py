"""Writes a body as an `nn.Module`: its members in `__init__`, and its statements in `forward`."""

from collections.abc import Iterator, Sequence

from tflite2tf.backends.torch.helpers import GLOBALS
from tflite2tf.backends.torch.members import ONE, Member
from tflite2tf.backends.torch.numbered_inputs import Rest
from tflite2tf.backends.torch.polishing import by_position, join_short_lines, polish, use_pytorch_names
from tflite2tf.backends.torch.sequences import ListMember, constructor_of, write_sequences
from tflite2tf.codegen.definitions import BlockCall, Setting
from tflite2tf.codegen.expressions import Code, call, literal, text_of
from tflite2tf.codegen.layout import INDENT, body_lines, expression_lines, function_lines
from tflite2tf.codegen.lists import spread_lists
from tflite2tf.codegen.names import identifier, name_variables
from tflite2tf.codegen.sections import LONGEST_FUNCTION, split_into_sections
from tflite2tf.codegen.statements import Body

_IN_METHOD = 2 * INDENT
_LONGEST_OUTLINE = LONGEST_FUNCTION // 2  # beyond which the sections pass so many tensors that they do not help


def members_of(body: Body) -> list[Member]:
    return list({code.label: code for code in body.walk() if isinstance(code, Member)}.values())


def class_text(
    name: str, body: Body, settings: Sequence[Setting] = (), docstring: str = "", initial_state: Body | None = None
) -> str:
    """Also decides the last names of the labels in the body."""
    write_sequences(body)
    spread_lists(body)
    body.rewrite(_as_member)
    body.drop_unread()
    use_pytorch_names(body)
    _share_ones(body)
    kept = _keep_settings(body)
    members = list(_member_lines(body, _IN_METHOD, set()))
    methods = _forward_and_sections(body)
    if initial_state:
        use_pytorch_names(initial_state)
        polish(initial_state)
        methods.append(_method("initial_state", initial_state, [Code("batch_size=1")]))
        members += _member_lines(initial_state, _IN_METHOD, set())
    if members or settings:
        parameters = [Code("{}={}", [each, each.default]) if each.default else each for each in settings]
        lines = [f"{_IN_METHOD}super().__init__()", *kept, *members]
        methods.insert(0, "\n".join(function_lines("__init__", [Code("self"), *parameters], lines, INDENT)))
    if docstring:
        methods.insert(0, f'{INDENT}"""{docstring}"""')
    return f"class {name}(nn.Module):\n" + "\n\n".join(methods)


def _as_member(code: Code) -> Code:
    return call(Member(code.label, constructor_of(code)), *code.inputs) if isinstance(code, BlockCall) else code


def _share_ones(body: Body) -> None:
    """Has one buffer serve all the steps that are always taken, and that only need the model's type or device."""
    codes = (code for statement in body.statements for code in statement.code.walk())
    labels = [code.label for code in codes if isinstance(code, Member) and code.label.role == ONE]
    is_free = all(member.label.local != ONE for member in members_of(body))
    for label in labels:
        label.local = ONE if is_free else labels[0].local


class _KeptSetting(Code):
    """A setting as `forward` reads it."""

    def __init__(self, name: str, setting: Setting) -> None:
        super().__init__(f"self.{name}")
        self.setting = setting


def _keep_settings(body: Body) -> list[str]:
    """Makes attributes of the settings that are read outside the members' constructors, and returns their lines."""
    taken = {member.label.local for member in members_of(body)}
    kept: dict[Setting, _KeptSetting] = {}

    def reading_attributes(code: Code) -> Code:
        if isinstance(code, Setting):
            name = f"{code.pattern}_value" if code.pattern in taken else code.pattern
            return kept.setdefault(code, _KeptSetting(name, code))
        if isinstance(code, Member) or not code.parts:
            return code
        return code.with_parts(list(map(reading_attributes, code.parts)))

    bodies = [body]
    for each in bodies:
        for statement in each.statements:
            statement.code = reading_attributes(statement.code)
            bodies += filter(None, [statement.block])
    return [f"{_IN_METHOD}{attribute} = {setting}" for setting, attribute in kept.items()]


def _member_lines(body: Body, indent: str, seen: set[str]) -> Iterator[str]:
    """Yields the assignment of each member. That of an optional step is made only if the step is taken."""
    for statement in body.statements:
        for member in statement.code.walk():
            if not isinstance(member, Member) or member.label.local in seen:
                continue
            seen.add(member.label.local)
            if isinstance(member, ListMember) and member.table:
                yield f"{indent}# {member.table.heading}"
                yield from expression_lines(member.table.code, f"{indent}rows = ")
            yield from expression_lines(by_position(member.constructor), f"{indent}{member} = ")
        if not statement.block:
            continue
        if statement.is_function or statement.is_loop:
            yield from _member_lines(statement.block, indent, seen)
        elif lines := list(_member_lines(statement.block, indent + INDENT, seen)):
            condition = statement.code.rewritten(lambda code: code.setting if isinstance(code, _KeptSetting) else code)
            yield from (f"{indent}{condition}:", *lines)


def _forward_and_sections(body: Body) -> list[str]:
    """Returns `forward`. If that would be too long, it calls further methods, which follow it."""
    polish(body)
    parameters = [Code("*{}", [each]) if isinstance(each, Rest) else each for each in body.parameters]
    whole = _method("forward", body, parameters)
    has_control_flow = any(statement.block and not statement.is_loop for statement in body.statements)
    if len(whole.splitlines()) <= LONGEST_FUNCTION or has_control_flow:  # whose branches must stay together
        return [whole]
    outline = body.copy()
    outline.rewrite(_without_constructor)
    taken = {member.label.local for member in members_of(body)}
    sections = split_into_sections(outline, range(len(body.statements) - 1), taken, prefix="self.")
    forward = _method("forward", outline, parameters)
    if len(sections) == 1 or len(forward.splitlines()) > _LONGEST_OUTLINE:
        return [whole]
    return [forward, *(_method(name, section, section.parameters) for name, section in sections)]


def _without_constructor(code: Code) -> Code:
    """What a member's constructor reads lies in `__init__`, and no method needs to be given that."""
    return Member(code.label, literal(None)) if isinstance(code, Member) else code


def _method(name: str, body: Body, parameters: Sequence[Code]) -> str:
    name_variables(body, lambda variable: identifier(text_of(variable.hint), GLOBALS))
    join_short_lines(body, len(_IN_METHOD))
    lines = body_lines(body.copy(), _IN_METHOD)
    return "\n".join(function_lines(name, [Code("self"), *parameters], lines, INDENT))
