"""Two models that were not made from each other, under a pairing that the caller gives."""

import numpy as np
import pytest

import tflite2tf
from tests.support.models import build, feed, op, result
from tflite2tf.backends.tflite.original import Original
from tflite2tf.comparison.distances import Distance, Distances, distance
from tflite2tf.comparison.gaps import float_gap, integer_gap, mismatch
from tflite2tf.comparison.pairing import Output, Pairing
from tflite2tf.comparison.side_by_side import Call, Comparison
from tflite2tf.containers import open_source
from tflite2tf.exports import open_export, read_tflite, session_class_of
from tflite2tf.ir import DType, Value
from tflite2tf.runtimes.export_session import Setting
from tflite2tf.runtimes.session import INNER, Tap
from tflite2tf.runtimes.worker import LITERT, started

STEP = 1 / 16


def in_floats():
    doubled = op("MUL", feed(50, name="x"), np.float32(2), out=result(name="doubled"))
    return build(op("NEG", doubled, out=result(name="x_negated"))).data


def in_codes():
    """It rounds the doubled input to codes, and its output is off by 0.5."""
    x = feed(50, name="input")
    codes = op("QUANTIZE", op("ADD", x, x), out=result("int8", scale=STEP, zero_point=3, name="codes"))
    return build(op("SUB", np.float32(0.5), op("DEQUANTIZE", codes), out=result(name="y"))).data


@pytest.mark.parametrize("format", ["tflite", "onnx"])
def test_outputs_and_layers_are_measured_in_real_numbers(format, tmp_path):
    export = open_export(tflite2tf.convert(in_floats(), tmp_path / "first", format=format).destination)
    session_class = session_class_of(export)
    model = tflite2tf.load(in_codes())
    [signature] = model.signatures.values()
    codes = tflite2tf.find_tensor(model, "codes")
    rng = np.random.default_rng(0)
    run = [Call(signature.key, [{"x": rng.uniform(-1, 1, 50).astype(np.float32)}]) for _ in range(4)]
    with started(LITERT, session_class.worker_for(export)) as scratch:
        first = session_class(export, Setting(scratch, read_tflite))
        second = Original(open_source(in_codes()), model).session({signature.key: [codes.tensor_index]})
        second.taps = {codes: Tap(codes.tensor_index)}
        doubled = "doubled"
        if format == "tflite":
            doubled = tflite2tf.find_tensor(tflite2tf.load(export.path), "doubled").tensor_index
        sources = {signature.inputs["input"]: "x", codes: doubled, signature.outputs["y"]: Output("x_negated")}

        def expected(value, parts, rows):
            return parts[0][sources[value]]

        pairing = Pairing("serving_default", [doubled], signature.inputs, signature.outputs, [codes], expected)
        comparison = Comparison(first, second, {signature.key: pairing})
        distances = Distances()
        for call in comparison.expected_calls([run]):
            found = comparison.call_second(call.key, call.feeds, [codes], way=INNER)
            distances.add("layer", codes, call.wants[codes], found.values[codes])
            distances.add("output", signature.outputs["y"], call.wants[signature.outputs["y"]], found.outputs["y"])
    means = distances.means()
    assert means["layer"].step == STEP and means["layer"].error == pytest.approx(STEP / 12**0.5, rel=0.15)
    assert means["output"].error == pytest.approx(0.5, rel=0.02)


def test_plain_integers_are_apart_by_the_share_that_differ():
    classes = Value(dtype=DType.INT32)
    assert distance(classes, np.int32([1, 2, 3, 4]), np.int32([1, 2, 3, 900])) == Distance(0.25, 1, 0)
    assert distance(classes, np.int32([1]), None) == Distance(1, 1, 0)


def test_gaps():
    assert integer_gap(np.int8([-128]), np.int8([127])) == 255
    assert float_gap(np.float32([1, 1000]), np.float32([1.5, 1100]), scale=2) == 0.5
    assert mismatch(np.int8([1]), np.int8([2])) == ""
    assert mismatch(np.int8([1]), np.float32([1, 2])) == "is float32[2], not int8[1]"
