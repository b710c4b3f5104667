import numpy as np
import pytest

from tests.support.cases import check, refusal
from tests.support.layers import ACTIVATIONS, Scheme, bias_type, extreme, layer, pick
from tests.support.models import build, constant, given, op, result
from tests.support.runtimes import calls_of, run_graph_def, run_litert

COMMON = [
    Scheme("uint8", "uint8", "int32"),
    Scheme("int8", "int8", "int32"),
    Scheme("int8", "int8", "int32", per_channel=True),
    Scheme("int16", "int8", "int64", per_channel=True),
    Scheme("float32", "int8", "float32", per_channel=True),
]
INT8 = COMMON[2]
POINTWISE = {"padding": "VALID", "stride_w": 1, "stride_h": 1}


def window(rng, dilated=True):
    options = {"padding": pick(rng, ["SAME", "VALID"]), "fused_activation_function": pick(rng, ACTIVATIONS)}
    for axis in "hw":
        options[f"stride_{axis}"] = int(rng.integers(1, 3))
        options |= {f"dilation_{axis}_factor": pick(rng, [1, 1, 2])} if dilated else {}
    return options


def conv(rng, scheme, groups=1):
    x, filter, bias, out = layer(rng, scheme, (2, 9, 8, 3 * groups), (6, *rng.integers(1, 4, 2).tolist(), 3))
    return op("CONV_2D", x, filter, bias, out=out, **window(rng), **bias_type(scheme))


def depthwise(rng, scheme):
    multiplier = int(rng.integers(1, 3))
    x, filter, bias, out = layer(rng, scheme, (2, 9, 8, 5), (1, 3, 2, 5 * multiplier), axis=3)
    return op("DEPTHWISE_CONV_2D", x, filter, *[bias] * bool(bias), out=out, depth_multiplier=multiplier, **window(rng))


def transposed(rng, scheme):
    options = window(rng, dilated=False)
    x, filter, bias, out = layer(rng, scheme, (2, 5, 4, 3), (6, 3, 2, 3))
    sizes = [
        size * options[f"stride_{axis}"] if options["padding"] == "SAME" else (size - 1) * options[f"stride_{axis}"] + k
        for axis, size, k in zip("hw", (5, 4), (3, 2))
    ]
    return op("TRANSPOSE_CONV", [2, *sizes, 6], filter, x, bias, out=out, **options, **bias_type(scheme))


@pytest.mark.parametrize(
    "scheme",
    [
        *COMMON,
        Scheme("int8", "int4", "int32", per_channel=True),
        Scheme("int16", "int8", "int32", per_channel=True),
        Scheme("int16", "int4", "int64"),
        Scheme("float32", "int8", "float32"),
        Scheme("float32", "uint8", "float32"),
        Scheme("float32", "int4", "float32", per_channel=True),
    ],
    ids=str,
)
def test_conv(scheme):
    rng = np.random.default_rng(1)
    x, filter, bias, out = layer(rng, scheme, (2, 5, 4, 7), (6, 1, 1, 7))
    pointwise = op("CONV_2D", x.but(dynamic=(0, 2)), filter, bias, out=out, **POINTWISE, **bias_type(scheme))
    groups = 2 if scheme.per_channel or scheme.x != "float32" else 1
    check([*(conv(rng, scheme) for _ in range(5)), conv(rng, scheme, groups), pointwise], variants=["fed"])


@pytest.mark.parametrize("scheme", [*COMMON, Scheme("int8", "int4", None, per_channel=True)], ids=str)
def test_depthwise(scheme):
    rng = np.random.default_rng(2)
    check([depthwise(rng, scheme) for _ in range(6)], variants=["fed"])


@pytest.mark.parametrize(
    "scheme",
    [*COMMON, Scheme("int16", "int8", "int32"), Scheme("int16", "int8", None), Scheme("float32", "int8", None)],
    ids=str,
)
def test_transposed(scheme):
    rng = np.random.default_rng(3)
    check([transposed(rng, scheme) for _ in range(5)], variants=["fed"])


@pytest.mark.parametrize("scheme", [COMMON[0], *COMMON[3:]], ids=str)
def test_dynamic_sizes_and_constant_inputs(scheme):
    rng = np.random.default_rng(4)
    check([make(rng, scheme) for make in (conv, depthwise, transposed)], variants=["dynamic", "folded"])


@pytest.mark.parametrize("scheme", [COMMON[-1], Scheme("float32", "int8", "float32")], ids=str)
def test_hybrid_results_match_to_the_last_bit(scheme):
    """An ulp would flip roundings in the next layer."""
    rng = np.random.default_rng(5)
    built = build([conv(rng, scheme), conv(rng, scheme), depthwise(rng, COMMON[-1])])
    np.testing.assert_equal(run_graph_def(built.data, calls_of(built)), run_litert(built))


@pytest.mark.parametrize("groups", [1, 2])
def test_equal_channel_scales_make_a_hybrid_conv_symmetric_unless_it_has_groups(groups):
    x, filter, bias, _ = layer(np.random.default_rng(6), COMMON[-1], (2, 3, 4, 5 * groups), (6, 1, 1, 5))
    check(op("CONV_2D", x, filter.quantized([0.02] * 6), bias, **POINTWISE), variants=[])


@pytest.mark.parametrize("zero_point", [-128, -3, 127])
def test_every_accumulator_near_zero_at_every_shift(zero_point):
    """Each channel has another factor, from one that vanishes up to several times 1."""
    x = given(np.arange(-128, 128).reshape(1, 16, 16, 1), "int8").quantized(1.0)
    out = result("int8").quantized(1.0, zero_point)

    def scaled_by(scales, biases):
        filter = constant(np.ones((len(scales), 1, 1, 1)), "int8").quantized(scales)
        return op("CONV_2D", x, filter, constant(biases, "int32").quantized(scales), out=out, **POINTWISE)

    shifts = np.repeat(np.arange(34), 6)
    scales, ties = 2.0**-shifts * np.tile([0.5, 0.75, 0.9], 68), np.tile([-1, -1, -1, 1, 1, 1], 34)
    biases = ties * np.minimum(0.5 / scales, 2**31 - 200)
    cases = [scaled_by(scales[:count], biases[:count]) for count in (6, 120, 204)]
    check([*cases, scaled_by([0.0, 0.3, 1.0, 5.7], [9, -4, 3, 0])], variants=[])


def test_a_sum_too_close_to_a_step_for_float64():
    """Its rescaled value is 39 * 2^-53 short of 91, which float64 would round up to."""
    x = given([[[[-1], [0], [1]]]], "int8").quantized(0.9297776222229004)
    filter = constant([[[[1]]]], "int8").quantized(0.7532906532287598)
    out = result("int8").quantized(2.0**22)
    (want,) = check(op("CONV_2D", x, filter, constant([541959477]), out=out, **POINTWISE), variants=[])
    assert np.ravel(*want.values()).tolist() == [90, 90, 91]


@pytest.mark.parametrize("depth", [500, 530, 4001, 70001])
@pytest.mark.parametrize("sign", [1, -1])
def test_wide_sums_stay_exact_and_wrap_as_int32(depth, sign):
    """The bias cancels most of each sum, so that the output shows its last bits."""
    rng = np.random.default_rng(depth)
    x, filter, _, _ = layer(rng, INT8, (1, 2, 3, depth), (4, 1, 1, depth))
    x, filter = extreme(x, rng).quantized(1.0, -128), extreme(filter, rng, sign).quantized(1.0)
    x.data[...] = rng.permuted(np.broadcast_to(x.data[0, 0, 0], x.shape), axis=3)
    sums = filter.data[:, 0, 0].astype(np.int64) @ (x.data[0, 0, 0].astype(np.int64) + 128)
    bias = constant((-sums).astype(np.int32)).quantized(1.0)
    out = result("int8").quantized(2.0 if depth < 5000 else 8.0)
    (want,) = check(op("CONV_2D", x, filter, bias, out=out, **POINTWISE), variants=[])
    assert len(np.unique(*want.values())) > 8


def test_large_depthwise():
    x, filter, bias, out = layer(np.random.default_rng(9), INT8, (1, 40, 42, 16), (1, 3, 2, 16), axis=3)
    check(op("DEPTHWISE_CONV_2D", x, filter, bias, out=out, **POINTWISE), variants=[])


def test_int8_depthwise_ignores_the_zero_point_of_its_filter():
    x, filter, bias, out = layer(np.random.default_rng(7), INT8, (1, 4, 5, 3), (1, 2, 2, 3), axis=3)
    check(op("DEPTHWISE_CONV_2D", x, filter.but(zero_point=9), bias, out=out, **POINTWISE), variants=[])


def test_refusals():
    x, filter, bias, out = layer(np.random.default_rng(8), INT8, (1, 4, 5, 3), (3, 1, 1, 3))

    def refused(filter=filter, bias=bias, out=out):
        return refusal(op("CONV_2D", x, filter, bias, out=out, **POINTWISE))

    assert "int8 input with uint8 weights" in refused(filter.but(dtype="uint8"))
    assert "not one for each output channel" in refused(filter.but(axis=3))
    assert "negative or not finite" in refused(filter.quantized([1, np.nan, 1]))
    assert "int8 input with float32 bias" in refused(bias=constant([1.0, 2.0, 3.0]))
