import math

import numpy as np
import pytest
from flatbuffers import flexbuffers

from tests.support.layer_cases import conv, raised_nodes
from tests.support.models import constant, feed, op, random
from tests.support.raising import raised_operators
from tflite2tf_schema.tensorflow import message


def wide():
    return feed(3, 5, 4, low=-8, high=8)


def add(a, b, activation="NONE"):
    return op("ADD", a, b, fused_activation_function=activation)


def mul(a, *others, activation="NONE"):
    for other in others[:-1]:
        a = op("MUL", a, other)
    return op("MUL", a, others[-1], fused_activation_function=activation)


def relu(x):
    return op("RELU", x)


def tanh_gate(x, cube, factor=0.044715):
    return add(op("TANH", mul(add(x, mul(cube, factor)), math.sqrt(2 / math.pi))), 1.0)


def softplus(x):
    return op("LOG", add(op("EXP", x), 1.0))


def selu(x):
    below = mul(op("SUB", op("EXP", x), 1.0), 1.7580993408473766)
    return op("SELECT_V2", op("GREATER", x, 0.0), mul(x, 1.0507009873554805), below)


SPELLINGS = [
    ("Silu", lambda x: mul(x, op("LOGISTIC", x))),
    ("Silu", lambda x: op("DIV", x, add(op("EXP", op("NEG", x)), 1.0))),
    ("Silu RELU6", lambda x: mul(op("LOGISTIC", x), x, activation="RELU6")),
    ("HardSigmoid", lambda x: mul(add(x, 3.0, "RELU6"), 1 / 6)),
    ("HardSigmoid", lambda x: op("DIV", op("MINIMUM", add(x, 3.0, "RELU"), 6.0), 6.0)),
    ("HardSigmoid", lambda x: op("RELU_0_TO_1", add(mul(x, 1 / 6), 0.5))),
    ("HARD_SWISH", lambda x: mul(x, add(x, 3.0, "RELU6"), 1 / 6)),
    ("HARD_SWISH", lambda x: mul(op("RELU6", add(x, 3.0)), 1 / 6, x)),
    ("GELU", lambda x: mul(x, mul(tanh_gate(x, mul(x, x, x)), 0.5))),
    ("GELU", lambda x: mul(x, 0.5, tanh_gate(x, op("POW", x, 3.0)))),
    ("LEAKY_RELU", lambda x: op("MAXIMUM", mul(x, 0.1), x)),
    ("LEAKY_RELU", lambda x: op("SUB", relu(x), mul(relu(op("NEG", x)), 0.3))),
    ("PRELU", lambda x: op("SUB", relu(x), mul(relu(op("NEG", x)), random(4)))),
    ("PRELU", lambda x: add(relu(x), mul(op("SUB", x, op("ABS", x)), random(5, 4), 0.5))),
    ("PRELU", lambda x: add(op("MAXIMUM", x, 0.0), mul(op("MINIMUM", x, 0.0), random(1, 1, 4)))),
    ("Softplus Clip", softplus),
    ("Mish", lambda x: mul(x, op("TANH", softplus(x)))),
    ("Selu", selu),
    ("ELU", lambda x: op("SELECT_V2", op("GREATER", x, 0.0), x, op("SUB", op("EXP", op("MINIMUM", x, 0.0)), 1.0))),
    ("Softplus", lambda x: add(relu(x), softplus(op("NEG", op("ABS", x))))),
]


@pytest.mark.parametrize(("expected", "spelling"), SPELLINGS)
def test_spelling(expected, spelling):
    assert raised_operators(spelling(wide())) == expected.split()


def flex(name, x):
    node = message("NodeDef")(op=name)
    node.attr["T"].type = 1  # float32
    builder = flexbuffers.Builder()
    with builder.Vector():
        builder.String(name)
        builder.String(node.SerializeToString().decode())
    return op(f"Flex{name}", x, custom_options=bytes(builder.Finish()))


@pytest.mark.parametrize(
    "gate", [lambda x: add(flex("Erf", op("DIV", x, 2**0.5)), 1.0), lambda x: flex("Erfc", mul(x, -(0.5**0.5)))]
)
def test_exact_gelu(gate):
    x = wide()
    (gelu,) = raised_nodes(mul(x, 0.5, gate(x)))
    assert (gelu.op, gelu.options.approximate) == ("GELU", False)


NEAR_MISSES = {
    "another gate": lambda x: mul(x, op("LOGISTIC", wide())),
    "a steeper gate": lambda x: mul(x, op("LOGISTIC", mul(x, 1.702))),
    "gate read elsewhere": lambda x: [op("NEG", gate := op("LOGISTIC", x)), mul(x, gate)],
    "another slope": lambda x: op("RELU_0_TO_1", add(mul(x, 0.2), 0.5)),
    "no upper bound": lambda x: mul(add(x, 3.0, "RELU"), 1 / 6),
    "another cubic": lambda x: mul(x, 0.5, tanh_gate(x, mul(x, x, x), 0.045)),
    "a far clamp": lambda x: mul(add(x, 0.0, "RELU6"), op("LOGISTIC", x)),
    "slopes that may pass 1": lambda x: op("MAXIMUM", x, mul(x, random(4, low=0, high=1))),
    "negated slopes": lambda x: add(relu(x), mul(relu(op("NEG", x)), random(4))),
    "a mask for slopes": lambda x: op("SUB", relu(x), mul(relu(op("NEG", x)), [0.0, 1.0, 1.0, 0.0])),
    "more axes": lambda x: mul(add(x, constant(np.full((1, 1, 1, 1), 3, np.float32)), "RELU6"), 1 / 6),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_miss(name):
    found = set(raised_operators(NEAR_MISSES[name](wide())))
    assert not found & {"Silu", "HardSigmoid", "HARD_SWISH", "GELU", "PRELU", "LEAKY_RELU"}


def test_a_clamp_beyond_the_usual_inputs_is_not_lost():
    x = wide()
    assert raised_operators(mul(op("MINIMUM", x, 5000.0), op("LOGISTIC", x))) == ["Clip", "LOGISTIC", "MUL"]


@pytest.mark.parametrize(
    ("chain", "bounds"),
    [
        (lambda x: op("MINIMUM", op("MAXIMUM", x, -1.5), 2.0), (-1.5, 2)),
        (lambda x: op("MAXIMUM", constant(0.5), x), (0.5, math.inf)),
        (lambda x: relu(op("MINIMUM", op("RELU6", x), 7.0)), None),
        (lambda x: op("MINIMUM", op("MAXIMUM", x, 3.0), 1.0), (1, 1)),
    ],
)
def test_clamps_merge(chain, bounds):
    case = chain(wide())
    assert raised_operators(case) == ["Clip" if bounds else "RELU6"]
    assert raised_nodes(case)[0].options == bounds


def test_a_fused_clamp_moves_into_the_clip_and_its_tensor_is_not_compared():
    case = op("MINIMUM", conv(feed(1, 4, 4, 2), 3, 1, 1, 2, activation="RELU"), 1.5)
    assert raised_operators(case) == ["CONV_2D", "Clip"]
    layer, clip = raised_nodes(case)
    assert (layer.options.fused_activation_function, clip.options) == ("NONE", (0, 1.5))
    assert (layer.output.origin.subgraph, clip.output.origin.subgraph) == (-1, 0)


def test_clamps_that_are_read_elsewhere_or_differ_by_channel_stay():
    layer = conv(feed(1, 4, 4, 2), 3, 1, 1, 2, activation="RELU")
    assert raised_operators([layer, op("MINIMUM", layer, 1.5)]) == ["CONV_2D", "Clip"]
    assert raised_operators([low := relu(wide()), op("MINIMUM", low, 2.0)]) == ["RELU", "Clip"]
    assert raised_operators(op("MINIMUM", relu(wide()), random(4))) == ["RELU", "MINIMUM"]
