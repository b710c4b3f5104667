"""The writing of Python, without any framework."""

import ast
from pathlib import Path

import pytest

from tflite2tf import codegen
from tflite2tf.codegen.expressions import (
    ALL,
    LateText,
    Name,
    Variable,
    call,
    literal,
    operation,
    shortest_index,
    subscript,
    text_of,
)
from tflite2tf.codegen.layout import INDENT, WIDTH, body_lines, expression_lines, function_lines
from tflite2tf.codegen.names import class_name, identifier, name_variables
from tflite2tf.codegen.statements import Body


def text(body):
    body.tidy()
    name_variables(body, lambda variable: identifier(text_of(variable.hint), {"taken"}))
    return "\n".join(function_lines("f", body.parameters, body_lines(body, INDENT)))


def test_it_names_no_framework():
    for path in Path(codegen.__file__).parent.rglob("*.py"):
        assert not any(word in path.read_text().lower() for word in ("keras", "torch", "tensorflow")), path


@pytest.mark.parametrize("value", [(1,), (), [[1, 2], (3.5, None)], 'a"\n{0}\\', "é\u2028", True, -0.25, 1e20])
def test_a_literal_reads_back(value):
    assert ast.literal_eval(str(literal(value))) == value


def test_a_body_needs_the_names_that_it_uses_and_none_from_text_or_dropped_statements():
    body, inner = Body(), Body()
    body.assign(call("unread.f"))
    inner.returns(call("math.sqrt", Name("limit"), -float("inf"), "quoted.f(x)"))
    body.returns(body.define("step", inner))
    body.tidy()
    assert body.needed_names() == {"math", "limit", "np"}


def test_a_temporary_is_written_inline_with_the_parentheses_that_it_needs():
    body = Body([a := Variable("a"), b := Variable("taken")])
    total = body.assign(operation("{} + {}", a, b))
    first = body.assign(subscript(body.assign(operation("{} - {}", a, b)), 0))
    body.returns(operation("{} * {}", total, first))
    assert text(body) == "def f(a, taken_tensor):\n    return (a + taken_tensor) * (a - taken_tensor)[0]"


def test_a_name_is_used_again_only_after_its_last_read():
    body = Body([value := Variable("start")])
    for _ in range(3):
        forked = body.assign(call("abs", value), "fork")
        value = body.assign(call("max", forked, body.assign(call("round", forked), "branch")), "joined")
    body.returns(value)
    assert text(body).count("fork = abs(") == 3
    assert text(body).count("x = max(fork, x)") == 3


def test_a_variable_that_a_nested_function_reads_keeps_its_name():
    body, inner = Body(), Body()
    inner.returns(body.assign(literal(1), "number"))
    function = body.define("first", inner)
    body.returns(literal([second := body.assign(literal(2), "number"), second, call(function)]))
    exec(text(body), namespace := {})
    assert namespace["f"]() == [2, 2, 1]


def test_late_text_is_decided_once_and_only_when_it_is_needed():
    choices = []
    name = LateText(choices.pop)
    body = Body()
    body.returns(body.assign(call("make", name=name), name.followed_by("_made"), keeps_name=True))
    body.drop_unread()
    choices.append("late")
    assert text(body) == 'def f():\n    late_made = make(name="late")\n    return late_made'


def test_a_long_call_is_broken_at_its_brackets():
    code = call(call("Class", list(range(40)), setting="s" * 30), Name("x"))
    lines = expression_lines(code, "y = ")
    assert max(map(len, lines)) <= WIDTH
    assert ast.dump(ast.parse("\n".join(lines))) == ast.dump(ast.parse(f"y = {code}"))


@pytest.mark.parametrize(
    ("index", "shortest"),
    [([ALL, ALL], []), ([0, ALL], [0]), ([ALL, 0], [ALL, 0]), ([ALL, ALL, 0], [..., 0]), ([ALL, 0, ALL], [ALL, 0])],
)
def test_whole_axes_at_the_ends_are_left_out(index, shortest):
    assert shortest_index(index) == shortest


def test_any_text_gives_a_name():
    assert [identifier(hint, ()) for hint in ("class", "1/a", "1/2", "", "a.B")] == [
        "class_tensor",
        "a_1",
        "tensor_1_2",
        "tensor",
        "a_b",
    ]
    assert [class_name(name) for name in ("MAX_POOL_2D", "post-Process")] == ["MaxPool2D", "PostProcess"]
