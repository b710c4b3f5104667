import numpy as np
import pytest

from tests.support.models import build, constant, feed, op, random
from tests.support.raised_layers import after, is_left_alone, proven
from tflite2tf.analyses.parameters import parameters
from tflite2tf.passes.raising.normalization import raise_normalizations
from tflite2tf.passes.raising.scale_and_offset import raise_scales_and_offsets
from tflite2tf.passes.untying import untie_parameters

EPSILON = 2**-10


def mean(x, axes=(-1,), keep_dims=True):
    return op("MEAN", x, list(axes), keep_dims=keep_dims)


def inverse_deviation(x, axes=(-1,), epsilon=EPSILON):
    return op("RSQRT", op("ADD", mean(op("SQUARED_DIFFERENCE", x, mean(x, axes)), axes), epsilon))


def normalized(x, axes=(-1,)):
    return op("MUL", op("SUB", x, mean(x, axes)), inverse_deviation(x, axes))


def affine(x, *shape, **options):
    return op("ADD", op("MUL", x, random(*shape, name="gamma")), random(*shape, name="beta"), **options)


def distributed(x, scale, offset, axes=(-1,)):
    factor = op("MUL", inverse_deviation(x, axes), scale)
    return op("ADD", op("MUL", x, factor), op("SUB", offset, op("MUL", mean(x, axes), factor)))


def by_sums(x, count=6):
    centered = op("SUB", x, op("RESHAPE", op("MUL", op("SUM", x, [2]), 1 / 6), [2, 5, 1]))
    variance = op("DIV", op("SUM", op("MUL", centered, centered), [2]), float(count))
    return op("DIV", centered, op("RESHAPE", op("SQRT", op("ADD", variance, EPSILON)), [2, 5, 1]))


def by_mean_square(x):
    variance = op("SUB", mean(op("SQUARE", x)), op("SQUARE", mean(x)), fused_activation_function="RELU")
    return op("MUL", op("SUB", x, mean(x)), op("POW", op("ADD", variance, EPSILON), -0.5))


def as_batch_normalization(x):
    rows = op("TRANSPOSE", op("RESHAPE", x, [1, 10, 6, 1]), [0, 2, 3, 1])
    y = distributed(rows, np.ones(10, "f"), np.zeros(10, "f"), (0, 1, 2))
    return op("RESHAPE", op("TRANSPOSE", y, [0, 3, 1, 2]), [2, 5, 6])


def broadcast_by_operators(x):
    centered = op("SUB", x, mean(x))
    shape = op("SHAPE", centered, out="int32", out_type="int32")
    return op("MUL", centered, op("BROADCAST_TO", inverse_deviation(x), shape))


def rms(x, axes=(-1,)):
    return op("MUL", x, op("RSQRT", op("ADD", mean(op("SQUARE", x), axes), EPSILON)))


def grouped(groups, shape=(2, 3, 5, 6), **options):
    x = op("RESHAPE", feed(2, 3, 5, 6), [2, 3, 5, groups, -1])
    return op("RESHAPE", affine(normalized(x, (1, 2, 4)), groups, 6 // groups, **options), list(shape))


LAYER, BOTH = ("LayerNormalization", ((2,), EPSILON)), [(6,), (6,)]
RAISED = {
    "plain": (affine(normalized(feed(2, 5, 6)), 6), *LAYER, BOTH),
    "no weights": (normalized(feed(2, 5, 6)), *LAYER, []),
    "offset only": (op("ADD", normalized(feed(2, 5, 6)), random(6)), *LAYER, [None, (6,)]),
    "distributed": (distributed(feed(2, 5, 6), random(6), random(1, 1, 6)), *LAYER, BOTH),
    "sums": (affine(by_sums(feed(2, 5, 6)), 6), *LAYER, BOTH),
    "mean square": (by_mean_square(feed(2, 5, 6, low=3, high=7)), *LAYER, []),
    "fused": (affine(as_batch_normalization(feed(2, 5, 6)), 6), *LAYER, BOTH),
    "broadcast": (broadcast_by_operators(feed(2, 5, 6, dynamic=(0,))), *LAYER, []),
    "middle axis": (affine(normalized(feed(2, 5, 6), [1]), 5, 1), "LayerNormalization", ((1,), EPSILON), [(5,)] * 2),
    "rms": (op("MUL", rms(feed(2, 5, 6)), random(6)), "RMSNormalization", ((2,), EPSILON), [(6,)]),
    "instance": (affine(normalized(feed(2, 3, 5, 6), (1, 2)), 6), "InstanceNormalization", (EPSILON,), BOTH),
    "groups of one": (grouped(6), "InstanceNormalization", (EPSILON,), BOTH),
    "groups": (grouped(2), "GroupNormalization", (2, EPSILON), BOTH),
    "one group": (grouped(1), "GroupNormalization", (1, EPSILON), BOTH),
}


@pytest.mark.parametrize(("case", "name", "options", "weights"), RAISED.values(), ids=RAISED)
def test_it_becomes_one_layer(case, name, options, weights):
    (node,) = proven(case, raise_normalizations)
    assert (node.op, node.options, [value and value.shape for value in node.inputs[1:]]) == (name, options, weights)


def with_inner_reader():
    x = feed(2, 5, 6)
    inverse = inverse_deviation(x)
    return [op("MUL", op("SUB", x, mean(x)), inverse), op("ABS", inverse)]


def with_scaled_reader():
    scaled = op("MUL", normalized(feed(2, 5, 6)), random(6))
    return [op("ADD", scaled, random(6)), op("ABS", scaled)]


PARTLY_RAISED = {
    "activation": (affine(normalized(feed(2, 6)), 6, fused_activation_function="RELU6"), "LayerNormalization RELU6"),
    "activation before the reshape": (grouped(2, fused_activation_function="RELU"), "GroupNormalization RELU"),
    "flattened": (grouped(2, (2, 90)), "GroupNormalization RESHAPE"),
    "twice": (normalized(as_batch_normalization(feed(2, 5, 6))), "LayerNormalization LayerNormalization"),
    "read before the offset": (with_scaled_reader(), "LayerNormalization ADD ABS"),
    "a mask is no scale": (op("MUL", normalized(feed(2, 3)), [1.0, 0.0, 1.0]), "LayerNormalization MUL"),
    "scale on another axis": (op("MUL", normalized(feed(2, 6, 6)), random(6, 1)), "LayerNormalization MUL"),
    "rms has no offset": (affine(rms(feed(2, 6)), 6), "RMSNormalization ADD"),
    "computed style": (
        distributed(feed(2, 3, 5, 6), feed(2, 1, 1, 6), feed(2, 1, 1, 6), (1, 2)),
        "InstanceNormalization MUL ADD",
    ),
}


@pytest.mark.parametrize(("case", "expected"), PARTLY_RAISED.values(), ids=PARTLY_RAISED)
def test_what_is_no_part_of_the_layer_stays(case, expected):
    assert [node.op for node in proven(case, raise_normalizations)] == expected.split()


SQUARE = feed(2, 6, 6)
CENTERED = op("SUB", SQUARE, mean(SQUARE))
DECLINED = {
    "inner tensor read elsewhere": with_inner_reader(),
    "deviation of another axis": op("MUL", CENTERED, inverse_deviation(SQUARE, [1])),
    "deviation of another tensor": op("MUL", CENTERED, inverse_deviation(feed(2, 6, 6))),
    "deviation spread along another axis": op("MUL", CENTERED, op("RESHAPE", inverse_deviation(SQUARE), [2, 1, 6])),
    "not centered": op("MUL", SQUARE, inverse_deviation(SQUARE)),
    "negated": op("MUL", op("SUB", mean(SQUARE), SQUARE), inverse_deviation(SQUARE)),
    "times the deviation": op("DIV", CENTERED, inverse_deviation(SQUARE)),
    "no epsilon": op("MUL", CENTERED, inverse_deviation(SQUARE, epsilon=0.0)),
    "unbiased variance": by_sums(feed(2, 5, 6), count=5),
    "across the batch": normalized(feed(4, 6), [0]),
    "rms of a middle axis": rms(SQUARE, [1]),
}


@pytest.mark.parametrize("case", DECLINED.values(), ids=DECLINED)
def test_a_near_miss_is_declined(case):
    assert is_left_alone(case, raise_normalizations)


def test_the_weights_and_the_result_can_be_traced_to_the_file():
    data = build(distributed(feed(2, 5, 6), random(6, name="gamma"), random(1, 1, 6, name="beta"))).data
    before, model = after(data), after(data, raise_normalizations)
    tensors = {value.name: value.origin.tensor for value in parameters(before)}
    assert {value.name: value.origin.tensor for value in parameters(model)} == tensors
    node = model.graphs[0].outputs[0].producer
    assert [value.origin.subgraph for value in (*node.inputs, node.output)] == [0, 0, -1, 0]
    assert node.position == next(old.position for old in before.nodes() if old.op == "RSQRT")


SCALED = op("MUL", feed(2, 6), random(6))
LEFT_OVER = {
    "both": (affine(feed(2, 5, 6), 1, 1, 6, fused_activation_function="RELU"), [BOTH]),
    "scale": (op("MUL", random(6), feed(2, 6)), [[(6,), None]]),
    "offset": (op("ADD", feed(2, 6), random(6)), [[None, (6,)]]),
    "read in between": ([SCALED, op("ADD", SCALED, random(6))], [[(6,), None], [None, (6,)]]),
    "clamped in between": (
        op("ADD", op("MUL", feed(2, 6), random(6), fused_activation_function="RELU"), random(6)),
        [[(6,), None], [None, (6,)]],
    ),
}


@pytest.mark.parametrize(("case", "weights"), LEFT_OVER.values(), ids=LEFT_OVER)
def test_left_over_vectors_get_a_layer(case, weights):
    nodes = proven(case, raise_scales_and_offsets)
    assert {node.op for node in nodes} == {"ScaleAndOffset"}
    assert [[value and value.shape for value in node.inputs[1:]] for node in nodes] == weights


@pytest.mark.parametrize("other", [2.0, [1.0, 0.0, 1.0], random(3, 1), random(3, 3), random(1, 1, 3), feed(3)])
def test_other_factors_stay(other):
    assert is_left_alone(op("MUL", feed(3, 3), other), raise_scales_and_offsets)


def test_layers_that_shared_a_vector_still_do():
    shared = constant([[0.5, 2.0, 3.0]])
    case = op("MUL", op("MUL", feed(2, 3), shared), shared)
    first, second = proven(case, raise_scales_and_offsets, untie_parameters)
    assert first.input(1).constant is second.input(1).constant


def test_a_layer_does_not_read_a_reshape_that_comes_after_it():
    x = feed(2, 3, 5, 6)
    result = op("RESHAPE", normalized(x), [2, 15, 6])
    nodes = proven(op("ADD", result, op("RESHAPE", x, [2, 15, 6])), raise_normalizations)
    assert [node.op for node in nodes] == ["LayerNormalization", "RESHAPE", "RESHAPE", "ADD"]
