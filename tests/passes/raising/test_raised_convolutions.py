import struct

import numpy as np
import pytest

import tflite2tf
from tests.support.layer_cases import conv, depthwise, joined, parameter_names, raised_nodes, reshape, size, windowed
from tests.support.models import build, constant, feed, op, random, result
from tests.support.raising import raised, raised_operators
from tests.support.runtimes import assert_same_results, calls_of, run_graph_def
from tests.support.text_models import operators
from tflite2tf.passes.dequantization import dequantize
from tflite2tf.passes.pipeline import simplify
from tflite2tf.passes.raising import raise_layers
from tflite2tf.passes.rebatching import rebatch


def zeros(count):
    return constant(np.zeros(count, np.float32))


def squeeze(x, axis=1):
    return op("SQUEEZE", x, squeeze_dims=[axis])


def along(axis, number):
    """A height and a width, where `axis` is the one of size 1."""
    return (1, number) if axis == 1 else (number, 1)


def pool(name, x, axis):
    height, width = along(axis, 3)
    return windowed(name, x, padding="SAME", strides=along(axis, 2), filter_height=height, filter_width=width)


LAYERS_1D = {
    "Conv1D": lambda x, axis: conv(x, 4, *along(axis, 3), 3, strides=along(axis, 2), activation="RELU"),
    "DepthwiseConv1D": lambda x, axis: depthwise(x, 1, *along(axis, 2), 6, padding="SAME", strides=(2, 2)),
    "MaxPool1D": lambda x, axis: pool("MAX_POOL_2D", x, axis),
    "AveragePool1D": lambda x, axis: pool("AVERAGE_POOL_2D", x, axis),
    "Conv1DTranspose": lambda x, axis: windowed(
        "TRANSPOSE_CONV", [2, *along(axis, 19), 4], random(4, *along(axis, 3), 3), x, strides=along(axis, 2)
    ),
}


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("name", LAYERS_1D)
def test_1d_layer(name, axis):
    assert raised_operators(squeeze(LAYERS_1D[name](op("EXPAND_DIMS", feed(2, 9, 3), axis), axis), axis)) == [name]


def test_a_sequence_of_any_length_with_its_bias_after_the_reshape():
    row = op("EXPAND_DIMS", feed(2, 9, 3, dynamic=(0, 1)), 1)
    first = op("ADD", squeeze(conv(row, 4, 1, 3, 3, bias=zeros(4))), random(4), fused_activation_function="RELU")
    case = squeeze(pool("MAX_POOL_2D", op("EXPAND_DIMS", first, 1), 1))
    assert raised_operators(case) == ["Conv1D", "MaxPool1D"]


def test_operators_between_layers_whose_reshapes_were_merged():
    a = conv(reshape(feed(2, 9, 3), 2, 1, 9, 3), 4, 1, 1, 3)
    b = conv(op("PAD", op("MUL", a, random(1, 1, 1, 4)), [[0, 0], [0, 0], [2, 0], [0, 0]]), 4, 1, 3, 4)
    case = reshape(op("CONCATENATION", op("ADD", a, op("TANH", b)), a, axis=-1), 2, 72)
    assert raised_operators(case) == "Conv1D ScaleAndOffset PAD Conv1D TANH ADD CONCATENATION RESHAPE".split()


def test_channels_first_sequences_lose_their_transposes():
    def layer(x, channels):
        image = op("TRANSPOSE", reshape(x, 2, channels, 7, 1), [0, 2, 3, 1])
        return reshape(op("TRANSPOSE", conv(image, 4, 3, 1, channels, padding="SAME"), [0, 3, 1, 2]), 2, 4, 7)

    case = layer(op("MUL", layer(feed(2, 3, 7), 3), random(4, 1, name="scale")), 4)
    assert raised_operators(case) == "TRANSPOSE Conv1D ScaleAndOffset Conv1D TRANSPOSE".split()
    scale = raised_nodes(case)[2].input(1)
    assert (scale.name, scale.shape, scale.origin.shape) == ("scale", (4,), (4, 1))


@pytest.mark.parametrize(
    "case",
    [
        conv(feed(2, 1, 9, 3), 4, 1, 3, 3),  # an image from the start
        squeeze(conv(reshape(feed(2, 9, 3), 2, 1, 9, 3), 4, 3, 3, 3, padding="SAME")),  # a filter of three rows
        op("MUL", feed(2, 5, 5, 4), conv(reshape(feed(2, 3), 2, 1, 1, 3), 4, 1, 1, 3)),  # squeeze and excitation
    ],
)
def test_images_stay_images(case):
    assert "CONV_2D" in raised_operators(case)


def test_an_image_that_is_read_elsewhere_is_made_again():
    image = conv(op("EXPAND_DIMS", feed(2, 9, 3), 1), 4, 1, 3, 3)
    assert raised_operators([image, op("TANH", squeeze(image))]) == ["Conv1D", "EXPAND_DIMS", "TANH"]


def test_a_raised_layer_keeps_its_weights_place_and_names():
    filter, row = random(4, 1, 3, 30, name="kernel"), op("EXPAND_DIMS", feed(1, 9, 30), 1)
    sums = windowed("CONV_2D", row, filter, zeros(4), out=result(name="conv"))
    model = raised(build(op("ADD", squeeze(sums), random(1, 1, 4, name="bias"), out=result(name="y"))).data)
    layer = model.graphs[0].nodes[-1]
    assert (layer.position, layer.name_hint, layer.output.name) == ((0, 1), "conv", "y")
    assert layer.output.origin.subgraph == 0 and layer.input(1).origin.shape == (4, 1, 3, 30)
    assert parameter_names(model) == {"kernel", "bias"}
    np.testing.assert_array_equal(layer.input(1).constant.numpy(), filter.data[:, 0])


def test_the_batch_of_raised_layers_can_be_freed():
    row = conv(reshape(feed(1, 9, 3), 1, 1, 9, 3), 4, 1, 2, 3)
    row = windowed("TRANSPOSE_CONV", [1, 1, 16, 2], random(2, 1, 3, 4), row, padding="SAME", strides=(1, 2))
    built = build(reshape(op("RESIZE_NEAREST_NEIGHBOR", pool("MAX_POOL_2D", row, 1), [1, 24]), 1, 24, 2))
    model, calls = raised(built.data), calls_of(built, 2)
    assert operators(model) == ["Conv1D", "Conv1DTranspose", "MaxPool1D", "UpSampling1D"]

    def stacked(rows):
        return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}

    together = run_graph_def(rebatch(model, None), [(calls[0][0], stacked([feeds for _, feeds in calls]))])
    assert_same_results([stacked(run_graph_def(built.data, calls))], together)


@pytest.mark.parametrize("fake", [False, True])
def test_a_dequantized_layer(fake):
    row = op("EXPAND_DIMS", feed(2, 9, 3, dtype="int8", scale=0.02), 1)
    filter = random(1, 1, 3, 3, dtype="int8", scale=[0.01, 0.02, 0.03], axis=3)
    bias = random(3, dtype="int32", scale=[0.0002, 0.0004, 0.0006])
    built = build(squeeze(windowed("DEPTHWISE_CONV_2D", row, filter, bias, out=result("int8", scale=0.03))))
    plain, model = (simplify(dequantize(tflite2tf.load(built.data), fake_quantize=fake)) for _ in range(2))
    assert set(operators(raise_layers(model))) == {"DepthwiseConv1D", "FakeQuantize" if fake else "Clip"}
    calls = [(key, {name: x * np.float32(0.02) for name, x in feeds.items()}) for key, feeds in calls_of(built)]
    assert_same_results(run_graph_def(plain, calls), run_graph_def(model, calls))


def by_phases(x, layer, blocks, paddings, crops):
    return op("BATCH_TO_SPACE_ND", layer(op("SPACE_TO_BATCH_ND", x, blocks, paddings)), blocks, crops)


@pytest.mark.parametrize(
    ("paddings", "expected", "padding"),
    [
        ([[2, 3], [3, 4]], ["CONV_2D"], "SAME"),
        ([[0, 1], [0, 1]], ["CONV_2D"], "VALID"),
        ([[4, 1], [0, 1]], ["PAD", "CONV_2D"], "VALID"),
    ],
)
def test_dilation(paddings, expected, padding):
    sums = by_phases(feed(2, 7, 8, 2), lambda x: conv(x, 3, 3, 3, 2, bias=zeros(3)), [2, 3], paddings, [[0, 1], [0, 1]])
    case = op("ADD", sums, random(3), fused_activation_function="RELU6")
    assert raised_operators(case) == expected
    assert raised_nodes(case)[-1].options[:6] == (padding, 1, 1, "RELU6", 3, 2)


def test_depthwise_dilation_with_a_clamp_inside():
    def layer(x):
        return op("MINIMUM", depthwise(x, 1, 2, 2, 4), 1.0)

    case = by_phases(feed(1, 6, 6, 2), layer, [3, 3], [[1, 2], [1, 2]], [[0, 0], [0, 0]])
    assert raised_operators(case) == ["DEPTHWISE_CONV_2D", "Clip"]


@pytest.mark.parametrize("is_cropped", [True, False])
def test_1d_dilation_with_paddings_that_are_computed(is_cropped):
    def layer(phases):
        return squeeze(conv(op("EXPAND_DIMS", phases, 1), 4, 1, 3, 3))

    x = feed(2, 9, 3, dynamic=(0, 1))
    rest = op("FLOOR_MOD", size(x, 1), [2])
    paddings, crops = reshape(joined([2], op("ADD", rest, [2])), 1, 2), reshape(joined([0], rest), 1, 2)
    found = raised_operators(by_phases(x, layer, [2], paddings, crops if is_cropped else [[0, 0]]))
    assert found == ["Conv1D"] if is_cropped else "SPACE_TO_BATCH_ND" in found


@pytest.mark.parametrize(
    ("options", "blocks", "crop"),
    [({"strides": (2, 2)}, [2, 2], 0), ({"padding": "SAME"}, [2, 2], 0), ({}, [4, 1], 0), ({}, [2, 2], 1)],
)
def test_phases_that_are_no_dilation(options, blocks, crop):
    phases = op("SPACE_TO_BATCH_ND", feed(1, 8, 8, 2), [2, 2], [[0, 0], [0, 0]])
    case = op("BATCH_TO_SPACE_ND", conv(phases, 3, 2, 2, 2, **options), blocks, [[crop, 0], [0, 0]])
    assert raised_operators(case) == ["SPACE_TO_BATCH_ND", "CONV_2D", "BATCH_TO_SPACE_ND"]


@pytest.mark.parametrize("is_computed", [False, True])
@pytest.mark.parametrize(
    ("padding", "filter_size", "surplus", "is_usual"),
    [
        ("SAME", 3, 0, True),
        ("VALID", 3, 1, True),
        ("VALID", 1, 0, True),
        ("SAME", 3, -1, False),
        ("VALID", 3, 2, False),
    ],
)
def test_transposed_convolution(padding, filter_size, surplus, is_usual, is_computed):
    x, filter = feed(2, 3, 4, 2, dynamic=(0, 1, 2) * is_computed), random(5, filter_size, filter_size, 2)
    grown = [op("ADD", op("MUL", size(x, axis), [2]), [surplus]) for axis in (1, 2)]
    sums = windowed("TRANSPOSE_CONV", joined(size(x, 0), *grown, [5]), filter, x, padding=padding, strides=(2, 2))
    found = raised_operators(op("ADD", sums, random(5)))
    assert found == ["Conv2DTranspose"] if is_usual else found[-1] == "TRANSPOSE_CONV"


@pytest.mark.parametrize(("height", "expected"), [(6, "Conv2DTranspose"), (5, "CUSTOM")])
def test_mediapipes_transposed_convolution(height, expected):
    operands, same_padding = (feed(1, 3, 4, 2), random(5, 2, 2, 2), random(5)), struct.pack("<3i", 1, 2, 2)
    out = result(shape=(1, height, 8, 5))
    built = build(op("Convolution2DTransposeBias", *operands, custom_options=same_padding, out=out))
    model, calls = raised(built.data), calls_of(built)
    assert operators(model) == [expected]
    assert_same_results(run_graph_def(built.data, calls), run_graph_def(model, calls))
