"""Faults that only zeros, the far tails or large integers show; and right exports that such inputs must not fail."""

import numpy as np
import pytest

import tflite2tf
from tests.importer.test_weights import WEIGHTS, hybrid
from tests.lowering.plain.test_control_flow import composite
from tests.support.models import build, constant, feed, op, random, result
from tflite2tf.analyses.integer_uses import largest_values
from tflite2tf.errors import UnsupportedError

KERNEL, TABLE = random(16, 64), random(97, 2)


def x():
    return feed(4, 64, name="x")


def add(a, b):
    return op("ADD", a, b, table="AddOptions")


def dense(source, **options):
    return op("FULLY_CONNECTED", source, KERNEL, None, table="FullyConnectedOptions", **options)


def mean_of_centered():
    """As in Keras's group normalization. On a flat input, its terms cancel and their roundings do not."""
    offset = add(feed(1, 2, 512, 2), np.float32([[[0.7123, 0.3]], [[0.1234, -0.9]]]))
    centered = op("SUB", offset, op("MEAN", offset, [1, 2], keep_dims=True), table="SubOptions")
    return op("MEAN", centered, [1, 2], keep_dims=True)


def ids(dtype="int64"):
    return feed(8, dtype=dtype, low=0, high=5, name="ids")


def hashed(modulus):
    product = op("FLOOR_MOD", op("MUL", ids(), np.int64(1_000_003), table="MulOptions"), np.int64(modulus))
    return op("GATHER", TABLE, op("FLOOR_MOD", product, np.int64(97)), axis=0)


def steep(factor):
    """As a step, unless its input is small. The factor is in a callee, whose inner tensors are not compared."""
    return composite(lambda source: op("TANH", op("MUL", source, factor)), x())


def clamped(most):
    return composite(lambda source: op("MINIMUM", source, most), x())


# The input that shows it; the model, by a number; that number in the original, and in the export.
FAULTS = [
    ("zeros", lambda term: op("LOG", add(op("ABS", x()), term)), 1e-9, 0.0),
    ("zeros", lambda least: op("LOG", op("MAXIMUM", op("ABS", x()), least)), 1e-10, 1e-11),
    ("small numbers", steep, 1e5, 2e5),
    ("large numbers", lambda term: op("LOG", add(op("EXP", op("MINIMUM", add(x(), 9.0), 9.0)), term)), 1e-30, 1e-31),
    ("huge numbers", clamped, 5e3, 1e30),
    ("large integers", hashed, 2**62, 2**32),
]


@pytest.mark.parametrize(("inputs", "model", "right", "wrong"), FAULTS)
def test_it_is_caught_and_the_input_is_named(inputs, model, right, wrong, tmp_path):
    data = build(model(right)).data
    assert tflite2tf.validate(data).verdict == "match"
    export = tflite2tf.convert(build(model(wrong)).data, tmp_path / "wrong.pb").destination
    found = tflite2tf.validate(data, export)
    assert found.verdict == "differs" and found.reason.startswith(f"on {inputs}: "), found.reason


def test_silence_after_sound(tmp_path):
    """The other rows are normalized by the loudest, so the model cannot take zeros alone."""

    def model(term):
        source = feed(64, 4)
        loudest = op("REDUCE_MAX", op("ABS", source), [0, 1], keep_dims=False)
        return build(op("LOG", add(op("ABS", op("DIV", source, loudest)), term))).data

    found = tflite2tf.validate(model(1e-12), tflite2tf.convert(model(0.0), tmp_path / "wrong.pb").destination)
    assert found.reason.startswith("on noise that ends in silence: ")


@pytest.mark.parametrize(
    "case",
    [
        dense(feed(512, 64), fused_activation_function="RELU6"),  # huge sums, of which it leaves the small ones
        op("MEAN", add(feed(1, 400, 400, 2), np.float32([0.7, 0.1234])), [1, 2], keep_dims=False),
        mean_of_centered(),
        op("ELU", x()),
        op("LOG", op("ABS", x())),
        op("EXP", x()),
        op("POW", ids("int32"), np.int32(3)),
    ],
)
@pytest.mark.parametrize("name", ["m.pb", "m.onnx"])
def test_a_right_export_matches(case, name, tmp_path):
    assert tflite2tf.convert(build(case).data, tmp_path / name, validate=True).validation.verdict == "match"


@pytest.mark.parametrize(
    ("use", "largest"),
    [
        (lambda i: op("ADD", i, np.int32(1)), 2**31 - 1),
        (lambda i: op("GATHER", TABLE, op("RESHAPE", i, [2, 1]), axis=0), 96),
        (lambda i: op("GATHER", TABLE, op("FLOOR_MOD", i, np.int32(97)), axis=0), 2**31 - 1),
        (lambda i: op("CAST", i, out="float32"), 10**5),
        (lambda i: op("FILL", op("ADD", i, np.int32(1)), 1.0), None),
        (lambda i: op("SLICE", TABLE, i, [1, 1]), None),
        (lambda i: op("TILE", TABLE, i), None),
    ],
)
def test_an_integer_is_as_large_as_its_use_allows(use, largest):
    graph = tflite2tf.load(build(use(feed(2, dtype="int32"))).data).graphs[0]
    assert largest_values(graph).get(graph.inputs[0]) == largest


def test_a_second_rounding_of_a_tensor_does_not_reach_its_other_readers(tmp_path):
    codes = op(
        "LOGISTIC", feed(1, 64, dtype="int8").quantized(0.05), out=result("int8", scale=1 / 256, zero_point=-128)
    )
    coarser = op("QUANTIZE", codes, out=result("int8", scale=0.02, zero_point=-128))
    outputs = [op("SQRT", op("DEQUANTIZE", codes, out="float32")), op("RESHAPE", coarser, [1, 8, 8])]
    assert tflite2tf.convert(build(outputs).data, tmp_path / "m.py", validate=True).validation.passed


def test_weights_that_are_fed_to_a_dynamic_range_kernel(tmp_path):
    data = build(op("FULLY_CONNECTED", x(), feed(8, 64, dtype="int8", low=-127).quantized(0.01), None)).data
    assert tflite2tf.convert(data, tmp_path / "m.onnx", validate=True).validation.passed


def test_uint8_weights_that_are_read_in_two_ways_get_no_wrong_float_form(tmp_path):
    weights = WEIGHTS.but(zero_point=0)
    data = build([hybrid(weights), op("DEQUANTIZE", weights, out=result())]).data
    assert tflite2tf.convert(data, tmp_path / "m.onnx", validate=True).validation.verdict == "match"
    with pytest.raises(UnsupportedError, match="takes uint8 weights for int8"):
        tflite2tf.convert(data, tmp_path / "m.py")


def test_a_mean_that_was_calibrated_at_about_zero(tmp_path):
    codes = op(
        "CONCATENATION",
        source := feed(256, 6, dtype="int8", low=-127).quantized(0.0123),
        op("MUL", source, constant(-1, "int8").quantized(1.0)),
        axis=1,
    )
    mean = op("MEAN", codes, [1], keep_dims=False, out=result("int8", scale=4e-9, zero_point=0))
    assert tflite2tf.convert(build(mean).data, tmp_path / "m.onnx", validate=True).validation.passed


def test_drift_on_an_extreme_input_of_one_signature_among_several():
    """Huge numbers make the last bits of a sum an angle. The other signature is not called then."""
    found = tflite2tf.validate(build({"sine": op("NEG", op("SIN", dense(x()))), "other": op("ABS", x())}).data)
    assert found.passed, found.reason
