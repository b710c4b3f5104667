import numpy as np
import pytest

import tflite2tf
from tests.support.files import sparse
from tests.support.models import build, feed, op, random, result
from tests.support.networks import cnn, integer_cnn
from tflite2tf import ShapeError, UsageError, get_weight, insert_operator, replace_weight
from tflite2tf.ir import format_model

WEIGHTS = np.float32([[1, 0, 0, -2], [0, 0, 0, 0], [0, 0.5, 4, 0]])
STORED = {
    "float32": random(3, 4, name="w"),
    "float16": op("DEQUANTIZE", random(3, 4, dtype="float16"), out=result(name="w")),
    "int8": op("DEQUANTIZE", random(3, 4, dtype="int8", name="w").quantized([0.25, 1, 0.5]), out="float32"),
    "uint8": op("DEQUANTIZE", random(3, 4, dtype="uint8", name="w").quantized(0.125, 100), out="float32"),
    "sparse": op("DENSIFY", sparse(np.eye(3, 4, dtype="f4"), (0, 1), "ds"), out=result(name="w", shape=(3, 4))),
}


def layer(weights):
    return tflite2tf.load(build(op("FULLY_CONNECTED", feed(4, 4, name="x"), weights, None, out=result(name="y"))).data)


def outputs_of(model, data, folder, suffix=".tflite"):
    return tflite2tf.run(tflite2tf.convert(model, folder / f"edited{suffix}").destination, data).outputs


@pytest.mark.parametrize("suffix", [".tflite", ".pb"])
@pytest.mark.parametrize("storage", STORED)
def test_a_replaced_weight_is_what_the_export_computes_with(storage, suffix, tmp_path):
    model = replace_weight(layer(STORED[storage]), "w", WEIGHTS)
    np.testing.assert_array_equal(get_weight(model, "w"), WEIGHTS, strict=True)
    np.testing.assert_array_equal(outputs_of(model, np.eye(4), tmp_path, suffix)["y"], WEIGHTS.T)


@pytest.mark.parametrize(
    ("storage", "name", "data", "message"),
    [
        ("float32", "w", WEIGHTS.T, r"is \[3,4\], not \[4,3\]"),
        ("float16", "w", WEIGHTS * 2e4, "cannot hold 1 of"),
        ("int8", "w", WEIGHTS * [[1], [1], [16]], "cannot hold 1 of the numbers at its scales"),
        ("int8", "w", WEIGHTS * [[16], [1], [1]], "cannot hold 1 of the numbers at its scales"),  # it would be -128
        ("int8", "w", WEIGHTS * np.nan, "cannot hold 12 of"),
        ("float32", "y", WEIGHTS, 'is no weight; its operator reads "w"'),
        ("float32", "ww", WEIGHTS, 'the nearest are "w"'),
    ],
)
def test_a_weight_that_does_not_fit_is_refused(storage, name, data, message):
    with pytest.raises(UsageError, match=message):
        replace_weight(layer(STORED[storage]), name, data)


@pytest.mark.parametrize("suffix", [".tflite", ".pb"])
def test_operators_after_an_input_an_inner_tensor_and_an_output(suffix, tmp_path):
    model = tflite2tf.load(
        build(op("NEG", op("ABS", feed(1, 4, name="x"), out=result(name="a")), out=result(name="y"))).data
    )
    insert_operator(model, "a", "ADD", "x", fused_activation_function="RELU6")
    insert_operator(model, "%0", "MUL", 2.0)
    assert insert_operator(model, "y", "ARG_MIN", 1, output_type="int32").shape == (1,)
    assert insert_operator(model, "y", "RESHAPE", [1, 1]).shape == (1, 1)
    outputs = outputs_of(model, np.float32([[1, -5, 2, 7]]), tmp_path, suffix)  # -[4, 0, 6, 6]
    assert {name: y.tolist() for name, y in outputs.items()} == {"y": [[2]]}


@pytest.mark.parametrize(
    ("case", "arguments", "options", "error", "message"),
    [
        (cnn(), ("stem", "MUL", [1.0, 2, 3]), {}, ShapeError, "MUL"),
        (cnn(), ("deep", "MEAN", [1, 2]), {}, ShapeError, "RESHAPE"),
        (cnn(), ("stem", "ADD", "deep"), {}, tflite2tf.InvalidModelError, "nothing defines before it"),
        (cnn(), ("stem", "MULL"), {}, UsageError, 'the nearest are "MUL"'),
        (cnn(), ("stem", "LEAKY_RELU"), {"slope": 1}, UsageError, "it has alpha"),
        (cnn(), ("stem", "ADD", 1.0), {"fused_activation_function": "relu"}, UsageError, "must be one of NONE, RELU"),
        (integer_cnn(), ("stem", "ABS"), {}, UsageError, "scales of its own"),
    ],
)
def test_an_insertion_that_fails_changes_nothing(case, arguments, options, error, message):
    model = tflite2tf.load(build(case).data)
    before = format_model(model)
    with pytest.raises(error, match=message):
        insert_operator(model, *arguments, **options)
    assert format_model(model) == before
