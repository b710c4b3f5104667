"""Cutting, input shapes and the channels-first layout."""

import numpy as np
import pytest

import tflite2tf
from tests.lowering.plain.test_state import accumulator
from tests.support.models import Subgraph, build, feed, op, random, result
from tests.support.networks import SAME, cnn, integer_cnn
from tests.support.runtimes import assert_same, calls_of, exported, op_types, run_graph_def, run_litert
from tflite2tf import UsageError

CNN = build(cnn()).data


def shapes(source, **options):
    with exported(source, **options) as conversion:
        return {
            key: tuple({name: info.shape for name, info in side.items()} for side in ends)
            for key, ends in conversion.signatures.items()
        }


def convolutional(x):
    return op("CONV_2D", x, random(5, 2, 3, 3), random(5), out=result(name="map"), **SAME)


@pytest.mark.parametrize(
    ("options", "inputs", "outputs"),
    [
        ({"outputs": ["features", "stem"]}, {"image": (1, 6, 8, 3)}, {"features": (1, 192), "stem": (1, 6, 8, 4)}),
        ({"inputs": "features"}, {"features": (1, 192)}, {"scores": (1, 5)}),
        (
            {"inputs": "stem", "outputs": "deep", "batch": "dynamic"},
            {"stem": (None, 6, 8, 4)},
            {"deep": (None, 6, 8, 4)},
        ),
        (
            {"outputs": "deep", "input_shape": {"image": (1, None, 11, 3)}},
            {"image": (1, None, 11, 3)},
            {"deep": (1, None, 11, 4)},
        ),
        ({"outputs": "stem", "channels_first": True, "batch": 2}, {"image": (2, 3, 6, 8)}, {"stem": (2, 4, 6, 8)}),
        ({"channels_first": True}, {"image": (1, 3, 6, 8)}, {"scores": (1, 5)}),
    ],
)
@pytest.mark.parametrize("suffix", ["", ".tflite"])
def test_edits_combine_and_validate(options, inputs, outputs, suffix):
    with exported(CNN, suffix, validate=True, **options) as conversion:
        ends = conversion.signatures["serving_default"]
    assert tuple({name: info.shape for name, info in side.items()} for side in ends) == (inputs, outputs)
    assert conversion.validation.verdict == "match"


def test_a_cut_drops_an_operator_that_nothing_runs():
    source = build(op("Mystery", cnn(), custom_options=b"x")).data
    with exported(source, outputs="scores", validate=True) as conversion:
        assert conversion.validation.verdict == "match"


def test_a_cut_keeps_the_state_that_it_reads():
    result = tflite2tf.validate(build(accumulator()).data, outputs="y")
    assert (result.verdict, [output.name for output in result.outputs]) == ("match", ["y"])


def test_one_signature_can_be_kept():
    source = build({"a": op("ABS", feed(2, name="x"), out=result(name="y")), "b": op("Mystery", feed(3))}).data
    assert shapes(source, signature="a") == {"a": ({"x": (2,)}, {"y": (2,)})}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": "featurs"}, 'no tensor "featurs"; the nearest are "features"'),
        ({"signature": "serving"}, 'no signature "serving"; the nearest are "serving_default"'),
        ({"input_shape": {"imag": (1, 6, 8, 3)}}, 'no input "imag"; the nearest are "image"'),
        ({"inputs": "logits", "outputs": "stem"}, 'no output depends on "logits"'),
        ({"input_shape": {"image": (6, 8, 3)}}, r"is \[1,6,8,3\], so it cannot be \[6,8,3\]"),
        ({"input_shape": {"image": (1, 7, 8, 3)}}, r"cannot take .* op 2, RESHAPE"),
        ({"input_shape": {"image": (1, None, None, 3)}}, r"cannot take .* op 2, RESHAPE"),
        ({"input_shape": {"image": (1, 6, 8, 4)}}, r"cannot take .* op 0, CONV_2D"),
    ],
)
def test_a_wrong_request_is_explained(options, message):
    with pytest.raises(UsageError, match=message):
        tflite2tf.to_graph_def(CNN, **options)


def test_a_dynamic_size_can_be_fixed():
    source = build(convolutional(feed(1, 1, 1, 3, dynamic=(1, 2), name="x"))).data
    assert shapes(source, input_shape={"x": (1, 4, 9, 3)}) == {
        "serving_default": ({"x": (1, 4, 9, 3)}, {"map": (1, 4, 9, 5)})
    }


def to_nchw(x):
    return op("TRANSPOSE", x, [0, 3, 1, 2])


def to_nhwc(x, **details):
    return op("TRANSPOSE", x, [0, 2, 3, 1], **details)


def wrapped_for_channels_last():
    """A model from PyTorch with NHWC ends, which normalizes in NCHW before it convolves in NHWC."""
    planes = op("MUL", to_nchw(op("TANH", feed(1, 4, 6, 3))), random(3, 1, 1), table="MulOptions")
    padded = op("PAD", planes, [[0, 0], [0, 0], [1, 0], [0, 2]])
    return to_nhwc(op("LOGISTIC", to_nchw(convolutional(to_nhwc(padded)))), out=result(name="y"))


@pytest.mark.parametrize("case", [convolutional(feed(1, 4, 6, 3)), wrapped_for_channels_last(), integer_cnn()])
def test_channels_first_gives_the_same_numbers(case):
    built = build(case)
    ((key, feeds),), ((name, want),) = calls_of(built), run_litert(built)[0].items()
    planes = {name: data.transpose(0, 3, 1, 2) for name, data in feeds.items()}
    got = run_graph_def(built.data, [(key, planes)], channels_first=True)[0][name]
    assert_same(np.moveaxis(want, 3, 1) if want.ndim == 4 else want, got)


def test_channels_first_cancels_the_transposes_inside():
    source = build(wrapped_for_channels_last()).data
    assert op_types(source).count("Transpose") == 4
    assert op_types(source, channels_first=True).count("Transpose") == 2
    assert tflite2tf.validate(source, channels_first=True, per_op=True).verdict == "match"


def test_channels_first_keeps_a_transpose_that_rescales():
    planes = op("TRANSPOSE", feed(1, 4, 5, 3, dtype="int8", scale=0.05), [0, 3, 1, 2], out=result("int8", scale=0.1))
    source = build(op("DEQUANTIZE", planes, out="float32")).data
    assert tflite2tf.validate(source, channels_first=True).verdict == "match"


def test_channels_first_with_an_input_that_is_an_output_too():
    image = feed(1, 4, 6, 3)
    assert tflite2tf.validate(build([image, convolutional(image)]).data, channels_first=True).verdict == "match"


def test_channels_first_leaves_alone_what_is_nchw_already_or_no_image():
    planes, cache = feed(1, 3, 4, 3, name="planes"), feed(1, 2, 7, 16, name="cache")
    outputs = [
        op("TRANSPOSE", convolutional(to_nhwc(planes)), [0, 3, 1, 2], out=result(name="y")),
        op("ABS", cache, out=result(name="z")),
    ]
    source = build(Subgraph(outputs)).data
    assert shapes(source, channels_first=True) == shapes(source)
