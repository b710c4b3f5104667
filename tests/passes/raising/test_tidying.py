import pytest

from tests.support.layer_cases import raised_nodes, reshape
from tests.support.models import feed, op, result
from tests.support.raising import raised_operators

CASES = {
    "reshapes merge": (lambda x: op("EXPAND_DIMS", reshape(op("SQUEEZE", x), 3, 8), 0), "RESHAPE"),
    "reshapes cancel": (lambda x: op("ABS", reshape(reshape(x, 24), 4, 1, 6)), "ABS"),
    "an output keeps its tensor": (lambda x: reshape(op("ABS", x), 4, 1, 6), "ABS"),
    "an input is not an output": (lambda x: reshape(x, 4, 1, 6), "RESHAPE"),
    "two outputs stay two": (lambda x: [y := op("ABS", x), reshape(y, 4, 1, 6)], "ABS RESHAPE"),
    "a unit axis moves": (lambda x: op("TRANSPOSE", x, [1, 0, 2]), "RESHAPE"),
    "a long axis moves": (lambda x: op("TRANSPOSE", x, [2, 1, 0]), "TRANSPOSE"),
    "transposes cancel": (lambda x: op("TRANSPOSE", op("ABS", op("TRANSPOSE", x, [2, 0, 1])), [1, 2, 0]), "ABS"),
    "a cast to the same type": (lambda x: op("ABS", op("CAST", x)), "ABS"),
    "casts that round": (lambda x: op("CAST", op("CAST", x, out="int32"), out="float32"), "CAST CAST"),
}


@pytest.mark.parametrize("name", CASES)
def test_tidying(name):
    case, expected = CASES[name]
    assert raised_operators(case(feed(4, 1, 6))) == expected.split()


def test_sizes_that_are_unknown_are_not_taken_to_be_equal():
    x = op("PAD", feed(4, 6, dynamic=(0, 1)), [[1, 0], [1, 0]])
    swapped = op("GATHER", op("SHAPE", x, out="int32", out_type="int32"), [1, 0])
    assert "RESHAPE" in raised_operators(op("ABS", op("RESHAPE", x, swapped)))


def test_the_operator_that_takes_over_an_output_remembers_its_own():
    (node,) = raised_nodes(op("RESHAPE", op("ABS", feed(4), out=result(name="abs")), [4], out=result(name="y")))
    assert (node.name_hint, node.output.name) == ("abs", "y")
