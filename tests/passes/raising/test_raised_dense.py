import pytest

from tests.support.layer_cases import conv, joined, parameter_names, raised_nodes, reshape, size
from tests.support.models import build, feed, op, random
from tests.support.raising import raised, raised_operators


def dense(x, units, width, bias=None, **options):
    return op("FULLY_CONNECTED", x, random(units, width), bias, **{"keep_num_dims": False} | options)


def test_reshapes_bias_and_activation_become_one_layer():
    sums = reshape(dense(reshape(feed(2, 3, 4), -1, 4), 5, 4), 2, 3, 5)
    case = op("ADD", random(5), sums, fused_activation_function="RELU")
    assert raised_operators(case) == ["FULLY_CONNECTED"]
    (layer,) = raised_nodes(case)
    assert (layer.options.fused_activation_function, layer.options.keep_num_dims) == ("RELU", True)


def test_tensordot_on_sizes_that_inference_cannot_name():
    x = conv(feed(2, 5, 6, 3, dynamic=(0, 1, 2)), 4, 2, 2, 3)
    sums = op("RESHAPE", dense(reshape(x, -1, 4), 5, 4), joined(size(x, 0), size(x, 1), size(x, 2), [5]))
    assert raised_operators(op("ADD", sums, random(5))) == ["CONV_2D", "FULLY_CONNECTED"]


def test_layers_that_share_one_pair_of_reshapes():
    hidden = op("TANH", dense(reshape(feed(2, 3, 4), 6, 4), 5, 4, random(5)))
    case = reshape(op("MUL", dense(hidden, 2, 5), random(2)), 2, 3, 2)
    assert raised_operators(case) == ["FULLY_CONNECTED", "TANH", "FULLY_CONNECTED", "ScaleAndOffset"]


def test_consecutive_layers_each_with_its_reshapes():
    first = op("ADD", reshape(dense(reshape(feed(2, 3, 4), 6, 4), 5, 4), 2, 3, 5), random(5))
    assert raised_operators(reshape(dense(reshape(first, 6, 5), 2, 5), 2, 3, 2)) == ["FULLY_CONNECTED"] * 2


def test_rows_that_are_read_elsewhere_or_split_stay():
    rows = dense(reshape(feed(2, 3, 4), 6, 4), 6, 4)
    expected = ["RESHAPE", "FULLY_CONNECTED", "RESHAPE"]
    assert raised_operators([rows, reshape(rows, 2, 3, 6)]) == raised_operators(reshape(rows, 2, 6, 3)) == expected


@pytest.mark.parametrize(("shape", "adj_y"), [((4, 5), False), ((1, 4, 4), False), ((5, 4), True)])
def test_a_product_with_a_constant_matrix(shape, adj_y):
    product = op("BATCH_MATMUL", feed(2, 3, 4), random(*shape, name="kernel"), adj_y=adj_y)
    case = op("ADD", product, random(shape[-1 - adj_y], name="bias"))
    assert raised_operators(case) == ["FULLY_CONNECTED"]
    assert parameter_names(raised(build(case).data)) == {"kernel", "bias"}


def test_a_shared_matrix_stays_shared():
    matrix = random(4, 4)
    first, second = raised_nodes(op("BATCH_MATMUL", op("BATCH_MATMUL", feed(2, 3, 4), matrix), matrix))
    assert first.op == "FULLY_CONNECTED" and first.input(1).constant is second.input(1).constant


@pytest.mark.parametrize(
    "case",
    [
        op("BATCH_MATMUL", feed(2, 3, 4), random(2, 4, 5)),
        op("BATCH_MATMUL", feed(2, 3, 4), feed(4, 5)),
        op("BATCH_MATMUL", feed(2, 4, 4), random(4, 5), adj_x=True),
        op("BATCH_MATMUL", feed(3, 4), random(1, 4, 5)),
        op("ADD", op("BATCH_MATMUL", feed(4, 4), tied := random(4, 4)), tied),
    ],
)
def test_other_products_stay(case):
    assert "BATCH_MATMUL" in raised_operators(case)


def test_a_bias_after_the_channels_are_split_into_heads():
    case = op("ADD", reshape(dense(feed(2, 4), 6, 4), 2, 3, 2), random(3, 2))
    assert raised_operators(case) == ["FULLY_CONNECTED", "RESHAPE"]


NOT_BIASES = {
    "along the rows": lambda x: op("ADD", dense(x, 3, 4), random(3, 1)),
    "a mask": lambda x: op("ADD", dense(x, 3, 4), [0.0, -1e9, 0.0]),
    "a lone number": lambda x: op("ADD", dense(x, 1, 4), [0.5]),
    "more axes": lambda x: op("ADD", dense(x, 3, 4), random(1, 1, 3)),
}
OFFSETS = {
    "a second bias": lambda x: op("ADD", dense(x, 3, 4, random(3)), random(3)),
    "after the activation": lambda x: op("ADD", dense(x, 3, 4, fused_activation_function="RELU"), random(3)),
    "sums read elsewhere": lambda x: [sums := dense(x, 3, 4), op("ADD", sums, random(3))],
}


@pytest.mark.parametrize("name", NOT_BIASES)
def test_an_addition_that_is_no_bias(name):
    assert raised_operators(NOT_BIASES[name](feed(3, 4))) == ["FULLY_CONNECTED", "ADD"]


@pytest.mark.parametrize("name", OFFSETS)
def test_a_trained_vector_that_cannot_be_the_bias_gets_a_layer_of_its_own(name):
    assert raised_operators(OFFSETS[name](feed(3, 4))) == ["FULLY_CONNECTED", "ScaleAndOffset"]
