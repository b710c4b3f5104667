"""Every operator says what kind it is, in a way that fits its operands; and the passes go by that."""

import numpy as np
import pytest

import tflite2tf
from tests.support.cases import refusal
from tests.support.models import build, feed, op, random, result
from tests.support.runtimes import run_graph_def
from tflite2tf.ops import DEFINITIONS, define
from tflite2tf.ops.registry import ANY_FLEX
from tflite2tf.ops.traits import Axes, Codes, NonFinite, Parameters, Values, computing
from tflite2tf.passes.rebatching.rules import rule_for

BUILT_IN = dict(DEFINITIONS)  # before any test registers a plugin


def open_questions(definition):
    traits, operands = definition.traits, [name.rstrip("?*") for name in definition.operands]
    product, fields = traits.product, getattr(definition.options, "_fields", ())
    is_dense_layer = {"filter", "weights"} & set(operands) and not definition.updates and "table" not in operands
    answered = {
        "the four questions": tuple(map(type, traits[:4])) == (Axes, Codes, Values, NonFinite),
        "codes": traits.codes is not Codes.UNKNOWN or definition.name == ANY_FLEX,
        "batch rule": (rule_for(definition.name, traits) is None) == (traits.axes is Axes.OPAQUE),
        "unused batch rule": traits.axes is Axes.OWN_RULE
        or rule_for(definition.name, computing(Axes.OWN_RULE)) is None,
        "elementwise": traits.axes is not Axes.ELEMENTWISE or len(operands) == 1,
        "images": bool(traits.images) == (traits.axes is Axes.IMAGE),
        "windows": not {"stride_h", "block_size"} & set(fields) or traits.axes is Axes.IMAGE,
        "product": product is not None or not is_dense_layer,
        "weights": product is None or operands[product.weights] in ("filter", "weights", "y"),
        "input": product is None or operands[product.input] in ("input", "x"),
        "bias": product is None or product.bias == (operands.index("bias") if "bias" in operands else None),
        "output shape": traits.axes is not Axes.IMAGE
        or traits.shape_operand == (operands.index("output_shape") if "output_shape" in operands else None),
        "parameters": not (product or definition.updates or traits.lookup) or traits.parameters is Parameters.WEIGHTS,
        "recurrence": not definition.updates or traits.axes is Axes.RECURRENT,
        "clamp": not traits.fuses_clamp or "fused_activation_function" in fields,
    }
    return [question for question, is_answered in answered.items() if not is_answered]


def test_no_operator_leaves_a_question_open():
    assert {name: found for name, definition in BUILT_IN.items() if (found := open_questions(definition))} == {}


@pytest.mark.parametrize(
    ("name", "change", "question"),
    [
        ("CONV_3D_TRANSPOSE", {"product": None}, "product"),
        ("TRANSPOSE_CONV", {"shape_operand": None}, "output shape"),
        ("MAX_POOL_2D", {"axes": Axes.OPAQUE, "images": ()}, "windows"),
        ("DILATE", {"axes": Axes.OWN_RULE}, "batch rule"),
        ("ATAN2", {"codes": Codes.UNKNOWN}, "codes"),
    ],
)
def test_a_question_left_open_is_noticed(name, change, question):
    definition = BUILT_IN[name]
    assert open_questions(definition._replace(traits=definition.traits._replace(**change))) == [question]


def test_a_definition_without_traits_fails():
    with pytest.raises(TypeError, match="traits"):
        define("NOTHING", "input", dtype=len, shape=len)


def test_a_transposed_3d_convolution_with_16_bit_weights_matches():
    steps = dict(padding="SAME", stride_d=1, stride_h=1, stride_w=1)
    x = feed(1, 3, 3, 3, 256)
    case = op("CONV_3D_TRANSPOSE", [1, 3, 3, 3, 2], random(3, 3, 3, 2, 256), x, out="float32", **steps)
    assert tflite2tf.validate(build(case).data, weights_dtype="float16").verdict == "match"


@pytest.mark.parametrize("name", ["STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM", "ATAN2"])
def test_operands_of_one_shape_are_batched(name):
    assert tflite2tf.validate(build(op(name, feed(1, 4), random(1, 4))).data, batch=3).verdict == "match"


def test_float_mode_is_recommended_only_where_it_works():
    y, x = (feed(6, dtype="int8", name=name).quantized(0.1) for name in "yx")
    angle = op("ATAN2", y, x, out=result("int8", scale=0.03, name="angle"))
    assert refusal(angle).endswith("try --quantization float")
    feeds = {"y": np.float32(y.data * 0.1), "x": np.float32(x.data * 0.1)}
    [got] = run_graph_def(build(angle).data, [("serving_default", feeds)], quantization="float")
    np.testing.assert_allclose(got["angle"], np.arctan2(*feeds.values()), atol=1e-5)
    assert "--quantization float" not in refusal(op("STABLEHLO_ADD", y, x))
