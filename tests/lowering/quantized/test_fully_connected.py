import numpy as np
import pytest

import tflite2tf
from tests.support.cases import check, refusal
from tests.support.layers import ACTIVATIONS, Scheme, bias_type, block_sparse, extreme, layer, pick
from tests.support.models import build, constant, feed, given, op, random, result
from tests.support.runtimes import calls_of, run_graph_def, run_litert
from tflite2tf_schema.tflite import bindings as fb

INT8 = Scheme("int8", "int8", "int32")
HYBRID = Scheme("float32", "int8", "float32")


def fully_connected(x, weights, bias, out, **options):
    return op("FULLY_CONNECTED", x, weights, bias, out=out, table="FullyConnectedOptions", **options)


def drawn(rng, scheme):
    depth = int(rng.integers(3, 40))
    return fully_connected(
        *layer(rng, scheme, (4, 9, depth), (11, depth)),
        fused_activation_function=pick(rng, [*ACTIVATIONS, *["TANH"] * (scheme.x == "float32")]),
        keep_num_dims=pick(rng, [False, True]),
        asymmetric_quantize_inputs=pick(rng, [False, True]),
        **bias_type(scheme),
    )


@pytest.mark.parametrize(
    "scheme",
    [
        Scheme("uint8", "uint8", "int32"),
        Scheme("uint8", "uint8", "int32", output="int16"),
        INT8,
        Scheme("int8", "int8", None, per_channel=True),
        Scheme("int8", "int4", "int32", per_channel=True),
        Scheme("int8", "int2", "int32"),
        Scheme("int16", "int8", "int64", per_channel=True),
        Scheme("int16", "int4", "int32"),
        Scheme("int16", "int8", None),
        Scheme("int16", "int16", "int64"),
        Scheme("int16", "int16", None, per_channel=True),
        HYBRID,
        Scheme("float32", "uint8", None),
        Scheme("float32", "int4", "float32", per_channel=True),
        Scheme("float32", "int2", "float32", per_channel=True),
    ],
    ids=str,
)
def test_fully_connected(scheme):
    rng = np.random.default_rng(1)
    check([drawn(rng, scheme) for _ in range(8)], variants=["fed"])


@pytest.mark.parametrize("weights", ["int8", "int16"])
def test_the_type_of_an_int16_bias_needs_no_option(weights):
    rng = np.random.default_rng(10)
    layers = [layer(rng, Scheme("int16", weights, bias), (30, 3), (11, 3)) for bias in ("int32", "int64")]
    check([fully_connected(*operands) for operands in layers], variants=[])


@pytest.mark.parametrize("scheme", [INT8, HYBRID], ids=str)
def test_dynamic_sizes_and_constant_inputs(scheme):
    rng = np.random.default_rng(2)
    check([drawn(rng, scheme) for _ in range(3)], variants=["dynamic", "folded"])


def test_weights_have_a_zero_point_only_with_one_scale():
    rng = np.random.default_rng(3)
    layers = [layer(rng, INT8._replace(per_channel=each), (5, 7), (6, 7)) for each in (False, True)]
    check([fully_connected(x, weights.but(zero_point=11), *rest) for x, weights, *rest in layers], variants=[])


@pytest.mark.parametrize("scale", [0.5, 0.25, 0.1, 3.0])
def test_ties_go_away_from_zero(scale):
    x = given(np.arange(-128, 128).reshape(-1, 1), "int8").quantized(1.0)
    weights = constant([[1], [-3]], "int8").quantized(scale)
    outs = [result("int8").quantized(1.0, zero_point) for zero_point in (-128, 0, 5)]
    check([fully_connected(x, weights, None, out) for out in outs], variants=[])


@pytest.mark.parametrize("bias", ["int32", "int64"])
def test_only_an_int32_accumulator_wraps(bias):
    rng, scheme = np.random.default_rng(4), Scheme("int16", "int8", bias)
    x, weights, bias, out = layer(rng, scheme, (3, 700), (4, 700))
    out = out.quantized(x.scale * weights.scale * 2**17)
    check(fully_connected(extreme(x, rng), extreme(weights, rng), bias, out, **bias_type(scheme)), variants=[])


@pytest.mark.parametrize("asymmetric", [False, True])
def test_hybrid_results_match_to_the_last_bit(asymmetric):
    """On rows that are zero, of one sign, and full of ties, too."""
    rng, cases = np.random.default_rng(5), []
    for scheme in (HYBRID, HYBRID._replace(per_channel=True)):
        x, weights, bias, out = layer(rng, scheme, (200, 64), (9, 64))
        x.data[0], x.data[1], x.data[2] = 0, np.abs(x.data[1]), -np.abs(x.data[2])
        x.data[3], x.data[4] = np.r_[127, np.arange(63) - 30.5], np.r_[-100, 155, np.arange(62) - 30.5]
        cases.append(fully_connected(x, weights, bias, out, asymmetric_quantize_inputs=asymmetric))
    built = build(cases)
    np.testing.assert_equal(run_graph_def(built.data, calls_of(built)), run_litert(built))


@pytest.mark.parametrize("batch", [1, 4])
def test_shuffled_weights(batch):
    scheme = Scheme("uint8", "uint8", "int32", output="int16")
    x, weights, bias, out = layer(np.random.default_rng(6), scheme, (batch, 48), (40, 48))
    outs = [out, result("uint8", (batch, 48))]
    operands = x.but(zero_point=128), weights.but(zero_point=128), bias
    check(
        fully_connected(*operands, outs, weights_format=fb.FullyConnectedOptionsWeightsFormat.SHUFFLED4x16INT8),
        variants=["fed"],
    )


@pytest.mark.parametrize("scheme", [INT8, INT8._replace(per_channel=True), HYBRID], ids=str)
def test_sparse_weights(scheme):
    rng = np.random.default_rng(7)
    layers = [layer(rng, scheme, (300, 48), (20, 48)) for _ in range(3)]
    check([fully_connected(x, block_sparse(weights), *rest) for x, weights, *rest in layers], variants=[])


def blockwise(rows, depth, block, dtype="int4"):
    scales = random(rows, depth // block, dtype="float16", low=0.01, high=0.2)
    return random(rows, depth, dtype=dtype, blocks=(scales, block))


@pytest.mark.parametrize("activation", ["NONE", "RELU6"])
@pytest.mark.parametrize("block", [16, 32])
def test_blockwise_weights_follow_the_default_back_end(activation, block):
    inputs = [feed(3, 7, 128), feed(9, 128, low=0), feed(9, 128, low=-3, high=1)]
    options = {"fused_activation_function": activation, "keep_num_dims": True}
    cases = [
        fully_connected(x, blockwise(6, 128, block), random(6), result(shape=(*x.shape[:-1], 6)), **options)
        for x in inputs
    ]
    check(cases, resolver="AUTO", variants=[])


def test_weights_keep_their_small_type():
    built = build(
        fully_connected(*layer(np.random.default_rng(8), INT8._replace(per_channel=True), (1, 512), (256, 512)))
    )
    assert tflite2tf.to_graph_def(built.data).ByteSize() < 1.05 * len(built.data)


def test_refusals():
    x, weights, bias, out = layer(np.random.default_rng(9), INT8, (2, 16), (4, 16))
    assert "quant_spec" in refusal(fully_connected(x, weights, bias, out, quant_spec=[1, 2]))
    assert "quant_spec" in refusal(fully_connected(feed(2, 3), random(4, 3), None, None, quant_spec=[1, 2]))
    assert "int8 input with int16 output" in refusal(fully_connected(x, weights, bias, out.but(dtype="int16")))
    assert "other than int4" in refusal(fully_connected(feed(2, 64), blockwise(4, 64, 32, "int8"), None, None))
