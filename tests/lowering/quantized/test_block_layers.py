"""Weights with a `block_shape`, and `quant_spec`: identical to LiteRT's reference kernels, floats too."""

from itertools import cycle

import numpy as np
import pytest

import tflite2tf
from tests.support.blocks import BLOCK_TYPES, in_blocks, quant_spec
from tests.support.cases import refusal, table
from tests.support.models import build, constant, feed, given, op, random, result
from tests.support.runtimes import calls_of, exported, read_graph_def, run_graph_def, run_litert
from tflite2tf.runtimes.worker import LITERT

RNG = np.random.default_rng(3)
LAYOUTS = cycle(
    [
        {},
        {"scales": "float16", "zero_points": "float32", "shared_zero_points": (0, 1)},
        {"scales": "bfloat16", "zero_points": "int8", "shared_scales": (1,)},
        {"zero_points": "int32", "shared_scales": (0, 1)},
        {"zero_points": "int16", "shared_zero_points": (0,)},
    ]
)
CODES = result("int8", scale=0.11, zero_point=-7)


def weights(dtype, shape, block):
    return in_blocks(RNG, dtype, shape, block, **next(LAYOUTS))


def codes(*shape):
    return feed(*shape, dtype="int8").quantized(0.02, 11)


def dense(*operands, **options):
    return op("FULLY_CONNECTED", *operands, table="FullyConnectedOptions", **options)


def product(x, y, **options):
    return op("BATCH_MATMUL", x, y, out=CODES, table="BatchMatMulOptions", **options)


def by_spec(x, stored=None, name="cint2_fp32_int4_e8m0_drq", bias=None, dilation=1.5, **options):
    stored = stored or random(5, x.shape[-1], dtype="int2").quantized([0.03, 0.2, 0.11, 0.07, 0.5])
    return dense(x, stored, bias, quant_spec=quant_spec(name, act_dilation=dilation), **options)


def family(dtype):
    own_scales = random(5, dtype="int32").quantized([1e-3, 2e-3, 3e-4, 4e-3, 5e-3])
    return [
        dense(feed(3, 64), weights(dtype, (5, 64), (1, 32)), random(5)),
        dense(feed(2, 2, 21), weights(dtype, (5, 21), (2, 8)), asymmetric_quantize_inputs=True, keep_num_dims=True),
        dense(feed(3, 20, dtype="float16"), weights(dtype, (5, 20), (1, 64)), random(5, dtype="float16")),
        dense(codes(3, 21), weights(dtype, (5, 21), (2, 8)), own_scales, out=CODES, fused_activation_function="RELU6"),
        product(codes(2, 1, 3, 10), weights(dtype, (3, 10, 4), (2, 4, 3))),
        product(codes(10, 3), weights(dtype, (4, 10), (1, 4)), adj_x=True, adj_y=True),
        op("EMBEDDING_LOOKUP", given([4, 0, 3]), weights(dtype, (5, 7), (2, 3)), out="float32"),
        op("EMBEDDING_LOOKUP", given([2, 1]), weights(dtype, (3, 3, 5), (1, 2, 2)), out="float16"),
        op("DEQUANTIZE", weights(dtype, (3, 4, 5, 3), (2, 2, 2, 2)), out="float32"),
    ]


SHARED = random(5, 32, dtype="int2").quantized([0.03, 0.2, 0.11, 0.07, 0.5])
SPECS = [
    by_spec(feed(3, 96), bias=random(5)),
    by_spec(feed(2, 2, 32), name="int2_fp32_int4_e8m0_drq", dilation=0, fused_activation_function="RELU"),
    by_spec(feed(3, 32), SHARED),
    by_spec(feed(3, 32), SHARED, "int2_fp32_int4_e8m0_drq"),
]
FAMILIES = {**{dtype: family(dtype) for dtype in BLOCK_TYPES}, "quant_spec": SPECS}
every_family = pytest.mark.parametrize("outputs", FAMILIES.values(), ids=FAMILIES)


def assert_identical(built):
    (want,), (got,) = run_litert(built), run_graph_def(built.data, calls_of(built))
    for name in want:
        np.testing.assert_array_equal(got[name], want[name], strict=True)


@every_family
def test_exact(outputs):
    assert_identical(build(outputs))
    assert_identical(build(outputs, lambda tensor: tensor.but(dynamic=(0,)) if tensor.role == "input" else tensor))


def near_powers_of_two():
    """Rows whose peaks are a few floats from needing the next scale; and one of zeros."""
    peaks = np.float32(8.5) * np.float32(2.0 ** np.array([[-19], [0], [9]]) * (1 + np.arange(-1, 8) * 2.0**-23))
    rows = RNG.uniform(-1, 1, (peaks.size, 32)).astype(np.float32)
    rows[:, 0], rows[0] = 1, 0
    return given(rows * peaks.reshape(-1, 1))


TIES = given(np.float32([[0, 0, 0, 0], [127, 0.5, -2.5, np.nextafter(np.float32(0.5), 0)], [-128, 127, -1.5, 2.5]]))
HALVES = constant([[1, 2], [-3, 1]], "int4", blocks=(constant([[0.5]]), (2, 2)))


@table(
    [
        by_spec(near_powers_of_two()),
        by_spec(feed(3, 32), fused_activation_function="TANH", bias=constant([30.0, -30, 30, -30, 30])),
        dense(TIES, weights("int8", (3, 4), (1, 2))),
        dense(TIES, weights("int8", (3, 4), (1, 2)), asymmetric_quantize_inputs=True),
        dense(codes(40, 2).quantized(0.25, 3), HALVES, out=result("int8", scale=0.25, zero_point=5)),
        dense(feed(2, 9), weights("uint8", (4, 9), (4, 9)).but(role="input", dynamic=(0, 1))),
        dense(codes(2, 900), weights("int16", (3, 900), (1, 900)), out=CODES.but(scale=1.0)),
    ]
)
def test_ties_fed_weights_and_long_sums(case):
    assert_identical(build(case))


def real_weights(stored):
    if stored.blocks is None:
        return stored.data.astype(np.float32) * np.float32(stored.scale)[:, None]
    scales, block, zero_points = stored.blocks
    places = np.ix_(*(np.arange(size) // step for size, step in zip(stored.shape, block)))
    scale, zero_point = (
        np.broadcast_to(entries, [place.max() + 1 for place in places])[places].astype(np.float32)
        for entries in (scales.data, zero_points.data if zero_points else 0)
    )
    return (stored.data - zero_point) * scale


@pytest.mark.parametrize("mode", ["float", "fake-quant"])
@pytest.mark.parametrize("dtype", ["int2", "uint8"])
def test_float_forms_mean_the_same(dtype, mode):
    built = build(FAMILIES[dtype])
    ((key, feeds),), (want,) = calls_of(built), run_litert(built)
    real = {name: np.float32((x - 11.0) * 0.02) if x.dtype == np.int8 else x for name, x in feeds.items()}
    (got,) = run_graph_def(built.data, [(key, real)], quantization=mode)
    for output, (name, expected) in zip(FAMILIES[dtype], want.items(), strict=True):
        if expected.dtype == np.int8:
            np.testing.assert_allclose(got[name], (expected + 7.0) * 0.11, rtol=0, atol=0.111)
        elif output.producer.name == "FULLY_CONNECTED":  # LiteRT rounds each input by up to half a step
            x, stored = output.producer.inputs[:2]
            assert got[name].dtype == expected.dtype
            bound = np.abs(real_weights(stored)).sum(1) * float(np.abs(x.data).max()) / 254
            assert (np.abs(got[name] - expected) <= bound).all()
        else:
            np.testing.assert_array_equal(got[name], expected, strict=True)


@pytest.mark.parametrize("mode", ["float", "fake-quant"])
def test_float_form_of_a_quant_spec(mode):
    """Whole numbers up to 7 are not changed by rounding them to int4."""
    x = given(np.float32([[7, *RNG.integers(-7, 8, 31)] for _ in range(3)]))
    built = build([by_spec(x), by_spec(x, SHARED), by_spec(x, SHARED, "int2_fp32_int4_e8m0_drq")])
    (want,), (got,) = run_litert(built), run_graph_def(built.data, calls_of(built), quantization=mode)
    for name in want:
        np.testing.assert_allclose(got[name], want[name], rtol=0, atol=1e-5)


@every_family
def test_written_back(outputs):
    built = build(outputs)
    (want,), (subgraph, inputs, results) = run_litert(built), built.signatures["serving_default"]
    with exported(built.data, ".tflite") as conversion:
        LITERT.call("load", "test", conversion.destination.read_bytes(), "BUILTIN_REF", False)
    got = LITERT.call("invoke", "test", subgraph, dict(inputs.values()), list(results.values()))
    for name, index in results.items():
        np.testing.assert_array_equal(got[index], want[name], strict=True)


def test_archive_has_an_entry_for_each_block():
    stored = in_blocks(RNG, "uint4", (5, 7), (2, 3), "bfloat16", "float32", (0,), (0, 1)).but(name="table")
    outputs = [op("DEQUANTIZE", stored, out="float32"), by_spec(feed(1, 32), SHARED.but(name="centered"))]
    with exported(build(outputs).data, ".npz") as conversion:
        arrays = dict(np.load(conversion.destination))
    scale, zero_point = (
        arrays[f"table/{field}"].repeat(2, 0).repeat(3, 1)[:5, :7] for field in ("scale", "zero_point")
    )
    np.testing.assert_array_equal((arrays["table"] - zero_point) * scale, real_weights(stored))
    assert arrays["table/block_shape"].tolist() == [2, 3]
    assert arrays["centered/zero_point"].tolist() == [-0.5] * 5


def test_weights_stay_narrow():
    stored = in_blocks(RNG, "int4", (256, 250), (1, 32), "float16")
    with exported(build(dense(feed(1, 250), stored)).data, ".pb") as conversion:
        assert read_graph_def(conversion).ByteSize() < 1.3 * stored.data.size


def test_a_product_in_blocks_is_not_warned_of():
    assert not tflite2tf.load(build(FAMILIES["int8"]).data).warnings


INT8 = in_blocks(RNG, "int8", (4, 8), (1, 4))


@pytest.mark.parametrize(
    ("case", "mode", "reason"),
    [
        (op("BATCH_MATMUL", feed(2, 4), INT8, adj_x=False), "exact", "float32 input and float32 output"),
        (dense(codes(2, 8), INT8, random(4, dtype="int32"), out=CODES), "exact", "not symmetric int32"),
        (dense(feed(2, 8), INT8, fused_activation_function="TANH"), "exact", "TANH"),
        (dense(feed(2, 8), INT8.but(dtype="uint16", data=np.ones((4, 8), np.uint16))), "exact", "uint16 weights"),
        (op("EMBEDDING_LOOKUP", given([1]), INT8, out="int8"), "exact", "int8 rows"),
        (op("GATHER", INT8, given([1]), out=CODES, axis=0), "float", "does not read the scales"),
        (by_spec(feed(2, 32), name="int3"), "exact", 'quant_spec "int3"'),
        (by_spec(feed(2, 32), name="int3"), "float", 'quant_spec "int3"'),
        (by_spec(feed(2, 32), dilation=-1), "exact", "act_dilation"),
        (by_spec(feed(2, 48)), "exact", "whole blocks of 32"),
    ],
)
def test_refusals(case, mode, reason):
    assert reason in refusal(case, quantization=mode)
