"""What an ONNX user expects to find in the graph. The operators' own tables check the numbers of each."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.flex_nodes import flex
from tests.support.layer_cases import conv, depthwise, windowed
from tests.support.models import build, feed, given, op, random, variable
from tests.support.networks import cnn, integer_cnn
from tests.support.onnx_runtime import check_onnx, export, op_types, run_onnx
from tests.support.recurrent_loops import add, dense, fused_lstm, layer, mul, one_minus, sigmoid, split, tanh
from tests.support.runtimes import assert_same_results, calls_of, run_graph_def, run_litert
from tests.support.state_models import accumulated_in_a_loop, assigned_in_a_branch, handle
from tflite2tf.errors import Tflite2tfError, UnsupportedError

Attr = tf.compat.v1.AttrValue
FLOAT, INT32 = Attr(type=1), Attr(type=3)


def checked_types(case, **options):
    built = build(case)
    check_onnx(built, calls_of(built, 2), run_litert(built, calls_of(built, 2)))
    return op_types(built.data, **options)


def segmenter():
    """Between its convolutions stands one of each kind of operator that has to follow the layout."""
    stem = conv(op("PAD", feed(1, 8, 6, 3), [[0, 0], [1, 1], [1, 1], [0, 0]]), 4, 3, 3, 3)
    x = op("PRELU", depthwise(stem, 1, 3, 3, 4, padding="SAME"), random(1, 1, 4))
    x = op("MUL", x, op("LOGISTIC", conv(op("MEAN", x, [1, 2], keep_dims=True), 4, 1, 1, 4)))
    small = windowed("MAX_POOL_2D", x, strides=(2, 2), filter_height=2, filter_width=2)
    grown = op("RESIZE_BILINEAR", op("HARD_SWISH", small), [8, 6], half_pixel_centers=True)
    joined = op("CONCATENATION", op("ADD", grown, stem), op("SLICE", stem, [0, 0, 0, 1], [1, 8, 6, 2]), axis=3)
    return op("SOFTMAX", conv(joined, 5, 1, 1, 6), beta=1.0)


@pytest.mark.parametrize(("network", "ends"), [(segmenter, 2), (cnn, 1), (integer_cnn, 1)])
def test_only_the_ends_of_a_convolutional_network_are_transposed(network, ends):
    assert checked_types(network()).count("Transpose") == ends
    assert "Transpose" not in op_types(build(network()).data, channels_first=True)


def test_padding_goes_into_the_convolution():
    assert "Pad" not in op_types(build(segmenter()).data)


def test_a_prelu_after_a_convolution_is_spelled_out_and_keeps_a_nan():
    x = feed(1, 4, 3, 8)
    x.data[0, 0, 0, 0] = np.nan
    slopes = random(1, 1, 8, low=-3, high=3)
    assert "PRelu" not in checked_types(op("PRELU", conv(x, 8, 1, 1, 8), slopes))
    assert "PRelu" in checked_types(op("PRELU", x, slopes))


def layer_normalization(x):
    mean = op("MEAN", x, [-1], keep_dims=True)
    variance = op("MEAN", op("SQUARED_DIFFERENCE", x, mean), [-1], keep_dims=True)
    return op("MUL", op("MUL", op("SUB", x, mean), op("RSQRT", op("ADD", variance, 1e-3))), random(6))


def gru_cell(x, state):
    from_input, from_state = split(dense(x, 3, True), 3), split(dense(state, 3, True), 3)
    update, reset = (sigmoid(add(a, b)) for a, b in zip(from_input[:2], from_state))
    return [add(mul(one_minus(update), tanh(add(mul(from_state[2], reset), from_input[2]))), mul(state, update))]


NAMED = {
    "LayerNormalization": layer_normalization(feed(2, 5, 6)),
    "Gelu": op("GELU", feed(2, 5), approximate=True),
    "HardSwish": op("HARD_SWISH", feed(2, 5)),
    "LSTM": fused_lstm(),
    "GRU": layer(gru_cell),
    "Resize": op("RESIZE_NEAREST_NEIGHBOR", feed(1, 3, 4, 2), [6, 8]),
    "Loop": accumulated_in_a_loop(),
    "If": assigned_in_a_branch(),
}


@pytest.mark.parametrize("name", NAMED)
def test_an_operator_that_onnx_has_by_name(name):
    assert checked_types(NAMED[name]).count(name) == 1


@pytest.mark.parametrize(("case", "opset"), [(cnn(), 18), (integer_cnn(), 19), (NAMED["Gelu"], 20)])
def test_the_opset_is_the_lowest_that_serves(case, opset):
    assert export(build(case).data)[0].opset_import[0].version == opset


def sizes(info):
    return [size.dim_param or size.dim_value for size in info.type.tensor_type.shape.dim]


def test_free_axes_have_names_that_inputs_and_outputs_share():
    graph = export(build(op("TANH", feed(1, 7, 3, dynamic=(0, 1), name="sound"))).data)[0].graph
    assert sizes(graph.input[0]) == sizes(graph.output[0]) == ["batch", "sound_axis_1", 3]
    assert sizes(export(build(cnn()).data, batch="dynamic")[0].graph.output[0]) == ["batch", 5]


def test_unseeded_numbers_are_drawn_anew_and_seeded_ones_are_refused():
    built = build(op("RANDOM_UNIFORM", [400], out="float32"))
    (first,), (second,) = (result.values() for result in run_onnx(built.data, calls_of(built, 2)))
    assert first.shape == (400,) and 0.4 < first.mean() < 0.6 and (first != second).any()
    with pytest.raises(UnsupportedError, match=r"op 0, RANDOM_UNIFORM: .* seeds"):
        export(build(op("RANDOM_UNIFORM", [400], out="float32", seed=1, seed2=2)).data)


def test_each_row_of_a_multinomial_draws_from_its_own_classes():
    built = build(op("MULTINOMIAL", given([[0.0, -90.0, -90.0], [-90.0, 0.0, 0.0]]), 60, out="int32"))
    (drawn,) = run_onnx(built.data, calls_of(built))[0].values()
    assert [set(row) for row in drawn.tolist()] == [{0}, {1, 2}]


def test_every_tensorflow_op_without_a_form_is_named():
    cases = [flex(name, feed(3, 3), T=FLOAT) for name in ("MatrixInverse", "Cholesky")]
    with pytest.raises(UnsupportedError) as raised:
        export(build(cases).data)
    assert [problem.split()[-1] for problem in raised.value.problems] == ["MatrixInverse", "Cholesky"]


def computed_axes():
    x = feed(2, 3)
    return op("REVERSE_V2", x, op("MUL", op("SHAPE", x, out_type="INT32"), 2))


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (computed_axes(), "of 2 axes has no axis 4"),
        (op("RESHAPE", handle(), [1]), "takes the handle of a variable"),
        (op("ADD", variable(2**15, 2**15), feed(1)), "expands to over"),
    ],
)
def test_a_senseless_model_gets_a_clear_error(case, message):
    with pytest.raises(Tflite2tfError, match=message):
        export(build(case).data)


def window(padding, **entries):
    return {"T": FLOAT, "padding": Attr(s=padding), **{k: Attr(list={"i": [1, *v, 1]}) for k, v in entries.items()}}


def normalization_and_gradient(**attrs):
    x, scale, attrs = feed(2, 3, 4, 5), random(5), {"T": FLOAT, "U": FLOAT, **attrs}
    operands = x, scale, random(5), random(5), random(5, low=0.5)
    forward = flex("FusedBatchNormV3", *operands, out=6, exponential_avg_factor=Attr(f=0.25), **attrs)
    # Outside training the kernel leaves its spare results unset, and TensorFlow's gradient reads the given moments.
    moments = forward[3:] if attrs["is_training"].b else [*operands[3:], forward[5]]
    return [*forward[:3], *flex("FusedBatchNormGradV3", feed(2, 3, 4, 5), x, scale, *moments, out=5, **attrs)[:3]]


def pooling_gradient():
    x, attrs = feed(2, 5, 6, 3), window(b"SAME", ksize=(3, 2), strides=(2, 2))
    return flex("MaxPoolGrad", x, flex("MaxPool", x, **attrs), feed(2, 3, 3, 3), **attrs)


def filter_gradient(padding, *image):
    attrs = window(padding, strides=(2, 1))
    return flex("Conv2DBackpropFilter", feed(2, 6, 5, 3), [3, 2, 3, 4], feed(2, *image, 4), **attrs)


@pytest.mark.parametrize(
    "case",
    [
        normalization_and_gradient(is_training=Attr(b=True)),
        normalization_and_gradient(is_training=Attr(b=False)),
        pooling_gradient(),
        [filter_gradient(b"SAME", 3, 5), filter_gradient(b"VALID", 2, 4)],
        flex("ReluGrad", feed(4, 3), feed(4, 3), T=FLOAT),
        *(
            flex("BroadcastGradientArgs", given(np.array(a, np.int32)), given(np.array(b, np.int32)), out=2, T=INT32)
            for a, b in (([2, 1, 3, 1], [4, 3, 1]), ([1, 3], [1, 3]), ([], [2, 3]))
        ),
    ],
)
def test_the_ops_of_on_device_training(case):
    built = build(case)
    assert_same_results(run_graph_def(built.data, calls_of(built)), run_onnx(built.data, calls_of(built)))
