import numpy as np

from tests.support.cases import check, table
from tests.support.models import build, constant, feed, given, op, random, result
from tests.support.runtimes import op_types

ACTIVATIONS = ("NONE", "RELU", "RELU6", "RELU_N1_TO_1", "TANH")
POSITIVE = {"low": 0.1, "high": 3}
INF, NAN = np.inf, np.nan


@table(
    [
        *(
            op(name, feed(2, 1, 4, low=-6, high=6), feed(3, 4, **POSITIVE), fused_activation_function=activation)
            for name in ("ADD", "SUB", "MUL", "DIV")
            for activation in ACTIVATIONS
        ),
        *(
            op(name, feed(3, 4, dtype=dtype), feed(4, dtype=dtype), fused_activation_function=activation)
            for name in ("ADD", "SUB", "MUL")
            for dtype in ("int32", "int64")
            for activation in ("NONE", "RELU6")
        ),
        op("ADD", feed(), feed(), table="AddOptions"),
        op("ADD", feed(0, 3), feed(3), table="AddOptions"),
        op("ADD", feed(2, 1, 2, 1, 2, 1), feed(1, 3, 1, 3, 1, 3), table="AddOptions"),
        op("DIV", given([7, -7, 7, -7, 1]), given([2, 2, -2, -2, 3]), table="DivOptions"),
        *(op(name, given([7, -7, 7, -7, 6]), given([2, 2, -2, -2, 3])) for name in ("FLOOR_DIV", "FLOOR_MOD")),
        *(op(name, feed(3, 4, low=-9, high=9), given([0.7, -1.3, 2.0, -3.0])) for name in ("FLOOR_DIV", "FLOOR_MOD")),
        op("FLOOR_DIV", given([1.0, 3.0, -1.0]), given([0.1, 0.3, 0.1])),
        *(
            op(name, feed(2, 3, dtype=dtype), feed(3, dtype=dtype))
            for name in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")
            for dtype in ("float32", "int32")
        ),
        op("POW", feed(2, 3, **POSITIVE), feed(3)),
        op("POW", given([2, -3, 5]), given([3, 3, 0])),
        op("ATAN2", feed(2, 3), feed(2, 3)),
        op("BITWISE_XOR", feed(2, 3, dtype="int16"), feed(3, dtype="int16")),
        op("RIGHT_SHIFT", feed(2, 5, dtype="int32"), given([0, 3, 31, 40, -2])),
        *(
            op(name, feed(4, 5, dtype=dtype, low=0, high=2), feed(5, dtype=dtype, low=0, high=2))
            for name in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
            for dtype in ("float32", "int32", "int64")
        ),
        *(op(name, given([b"a", b"bc", b""]), given([b"a", b"b", b""])) for name in ("EQUAL", "NOT_EQUAL")),
        *(op(name, feed(3, 4, dtype="bool"), feed(4, dtype="bool")) for name in ("LOGICAL_AND", "LOGICAL_OR", "EQUAL")),
        op("LOGICAL_NOT", feed(3, 4, dtype="bool")),
        *(op(name, feed(2, 5)) for name in ["ABS", "CEIL", "COS", "EXP", "FLOOR", "NEG", "SIGN", "SIN", "SQUARE"]),
        *(op(name, feed(2, 5, **POSITIVE)) for name in ("LOG", "SQRT", "RSQRT")),
        *(op(name, feed(2, 5, dtype="int32")) for name in ("ABS", "NEG", "SIGN")),
        op("ROUND", given([0.5, 1.5, 2.5, -0.5, -1.5, 0.49, 2.51])),
        op("ADD_N", feed(2, 3), feed(2, 3), random(2, 3)),
        op("SELECT", feed(3, 4, dtype="bool"), feed(3, 4), feed(3, 4)),
        op("SELECT", given([True, False, False]), feed(3, 3), feed(3, 3)),  # picks rows
        op("SELECT_V2", given([True, False, False]), feed(3, 3), feed(3, 3)),  # picks columns
        op("SELECT", given(True), feed(2, 3, dtype="int32"), feed(2, 3, dtype="int32")),
        op("SELECT_V2", feed(2, 1, 1, dtype="bool"), feed(3, 1), feed(4)),
        *(
            [
                op(f"STABLEHLO_{name}", feed(2, 3, dtype=t), feed(2, 3, dtype=t))
                for t in ("int8", "uint64", "bool", last)
            ]
            for name, last in [
                ("ADD", "float32"),
                ("MULTIPLY", "float64"),
                ("MAXIMUM", "float32"),
                ("MINIMUM", "float16"),
                ("AND", "int32"),
            ]
        ),
        *(op(f"STABLEHLO_{name}", given([NAN, 1.0, 2.0]), given([1.0, NAN, 3.0])) for name in ("MAXIMUM", "MINIMUM")),
        *(
            op("STABLEHLO_SHIFT_LEFT", feed(7, dtype=dtype), given([0, 1, 7, 8, 15, 16, 31], dtype))
            for dtype in ("int8", "int16", "int32")
        ),
        op("ADD", feed(2, 1, 2, 1, 2, 1, 0), feed(1, 3, 1, 3, 1, 3, 1), table="AddOptions"),
        op("BITWISE_XOR", feed(2, 1, 2, 1, 2, 1, dtype="uint16"), feed(1, 3, 1, 3, 1, 3, dtype="uint16")),
        op("RIGHT_SHIFT", given([-100, 100, -100, 100], "int8"), given([-1, -3, 8, 100], "int8")),
    ]
)
def test_arithmetic(case):
    check(case)


@table(
    [
        op("DIV", given([1.0, -1.0, 0.0, 6.0]), given([0.0, 0.0, 0.0, 3.0]), table="DivOptions"),
        op("ADD", given([INF, -INF, NAN, 3e38]), given([1.0, 1.0, 1.0, 3e38]), table="AddOptions"),
        op("SUB", op("TANH", feed(3)), constant([0.0, INF, -INF]), table="SubOptions"),
        op("MUL", op("LOG", op("RELU6", given([0.0, -1.0]))), 0.5, table="MulOptions"),
        *(op(name, given([NAN, 1.0, NAN, 2.0]), given([1.0, NAN, NAN, 3.0])) for name in ("MAXIMUM", "MINIMUM")),
        op("ADD_N", given([INF, -INF, 1.0]), given([1.0, 2.0, 3.0])),
        op("MUL", given([300, -300, INF, 2], "float16"), given([300, 300, 1, 3], "float16"), table="MulOptions"),
        op("SIGN", given([NAN, -INF, 0.0])),
    ]
)
def test_infinities_and_nans(case):
    check(case)


def test_lone_elements_keep_the_declared_shape():
    case = op("SELECT_V2", given([True]), feed(1, 1), feed(), out=result(shape=[1]))
    assert check(case, variants=["folded"])[0]["t3"].shape == (1,)


def test_arithmetic_on_bounded_values_is_not_clamped():
    x = op("TANH", feed(3))
    guarded = op("SQRT", op("ADD", op("SQUARE", x), 1e-5, table="AddOptions"))
    assert op_types(build(op("DIV", x, guarded, table="DivOptions")).data) == [
        "Tanh",
        "Square",
        "AddV2",
        "Sqrt",
        "RealDiv",
    ]


def mask(*is_kept):
    return op("SELECT_V2", given(is_kept, "bool"), 0.0, float(np.finfo(np.float32).min), out="float32")


def counts(*numbers):
    return op("CAST", given(numbers), out="float32")


@table(
    [
        op("SOFTMAX", op("ADD", op("ADD", counts(1, 2), mask(False, False)), mask(False, False)), beta=1.0),
        op("MUL", counts(0, 1, 3), float(np.finfo(np.float32).min)),
        op("DIV", mask(False, True), 0.5),
        op("MUL", op("MUL", op("LOG", counts(0, 1, 3)), 0.4), 8.0),
    ]
)
def test_a_mask_or_a_clamped_infinity_does_not_overflow(case):
    [want] = check(case)
    assert all(np.isfinite(array).all() for array in want.values())


def test_one_mask_is_added_without_a_clamp():
    assert "Maximum" not in op_types(build(op("ADD", counts(1, 2), mask(False, True))).data)
