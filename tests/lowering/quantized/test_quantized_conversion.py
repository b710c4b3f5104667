import numpy as np
import pytest

from tests.support.cases import check, refusal
from tests.support.codes import CODES, Draw, check_all
from tests.support.models import build, constant, feed, given, op, random, result
from tests.support.runtimes import all_nodes, assert_same, run_graph_def
from tflite2tf import to_graph_def

REQUANTIZED = {
    "uint8": CODES,
    "int8": CODES,
    "int16": ("int8", "int16", "int32"),
}


@pytest.mark.parametrize("dtype", [*CODES, "int4", "uint4"])
def test_floats_at_and_beside_ties(dtype):
    draw = Draw(dtype)

    def case(out):
        ties = ((np.arange(-300, 300) + 0.5) * np.float32(out.scale)).astype(np.float32)
        extremes = np.float32([1e5, -1e5, 1e30, -1e30, np.inf, -np.inf, np.nan, 0])
        x = given(np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, ties * 2), extremes]))
        codes = op("QUANTIZE", x, out=out)
        return codes if dtype in CODES else op("DEQUANTIZE", codes, out="float32")

    check_all(map(case, [draw.result(scale=0.25), *(draw.result() for _ in range(6))]))


@pytest.mark.parametrize("dtype", CODES)
def test_quantizing_per_channel(dtype):
    out = result(dtype, (2, 3, 40), scale=[0.01, 0.02, 0.005], zero_point=[3, 0, 9], axis=1)
    check(op("QUANTIZE", feed(2, 3, 40), out=out))


@pytest.mark.parametrize("source", REQUANTIZED)
def test_requantizing(source):
    draw = Draw(source)
    outs = [Draw(target) for target in REQUANTIZED[source]]
    spans = {"int32": (1e4, 1e6)}
    check_all(
        op("QUANTIZE", draw.every_code(), out=out.result(spans.get(out.dtype, (0.5, 30)), **fixed))
        for out in outs
        for fixed in [{"zero_point": 0}] + [{}] * 2 * (out.dtype != "int32")
    )


def test_requantizing_int32():
    x = feed(999, dtype="int32", low=-(2**20), high=2**20, scale=1e-5, zero_point=7)
    check_all(op("QUANTIZE", x, out=Draw(dtype).result()) for dtype in ("int8", "int16"))


@pytest.mark.parametrize("dtype", CODES)
def test_dequantizing_is_exact(dtype):
    case = op("DEQUANTIZE", Draw(dtype).every_code(), out="float32")
    [want], built = check(case), build(case)
    [got] = run_graph_def(built.data, [("serving_default", {"t0": case.producer.inputs[0].data})])
    np.testing.assert_array_equal(got["t1"], want["t1"])


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int4", "uint4", "int2"])
def test_dequantizing_weights(dtype):
    weights = random(5, 3, 7, dtype=dtype)
    kinds = [weights.quantized(0.3, 1), weights.quantized([0.1, 0.2, 0.7], [1, 0, 1], axis=1)]
    case = [op("DEQUANTIZE", kind, out="float32") for kind in kinds]
    check(case, variants=())
    constants = [node for node in all_nodes(to_graph_def(build(case).data)) if node.op == "Const"]
    assert max(len(node.attr["value"].tensor.tensor_content) for node in constants) == 105


@pytest.mark.parametrize("columns", [32, 27])
def test_dequantizing_blocks(columns):
    scales = random(3, 4, dtype="float16", low=0.1)
    weights = random(3, columns, dtype="int4", blocks=(scales, 8))
    [got] = run_graph_def(build(op("DEQUANTIZE", weights, out="float32")).data, [("serving_default", {})])
    assert_same(weights.data * scales.data.astype(np.float32).repeat(8, 1)[:, :columns], *got.values())


def test_a_zero_scale_is_refused():
    assert "scale" in refusal(op("QUANTIZE", feed(3), out=result("int8", scale=0.0)))
    assert "scale" in refusal(op("QUANTIZE", constant([1], "int8", scale=0.0), out=result("int8", scale=1.0)))
