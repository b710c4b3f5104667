"""Quantized models in the default mode."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, numpy_helper

import tflite2tf
from tests.lowering.plain.test_detection import detection
from tests.support.blocks import in_blocks
from tests.support.codes import CODES, Draw
from tests.support.layer_cases import windowed
from tests.support.layers import ACTIVATIONS, Scheme, bias_type, extreme, layer
from tests.support.models import build, feed, op, random, result
from tests.support.networks import integer_cnn
from tests.support.onnx_runtime import export, op_types, run_onnx, run_onnx_reference
from tests.support.runtimes import assert_same_results, calls_of, run_litert
from tflite2tf.errors import UsageError

SCHEMES = [
    Scheme("uint8", "uint8", "int32"),
    Scheme("int8", "int8", "int32", per_channel=True),
    Scheme("int8", "int4", "int32", per_channel=True),
    Scheme("int16", "int8", "int64", per_channel=True),
]


def steps_from_litert(outputs, **options):
    """The most in either of ONNX Runtime and ONNX's own evaluator."""
    built = build(list(outputs))
    (want,) = run_litert(built)
    steps = []
    for run in (run_onnx, run_onnx_reference):
        (got,) = run(built.data, calls_of(built), **options)
        assert [(x.dtype, x.shape) for x in got.values()] == [(x.dtype, x.shape) for x in want.values()]
        steps += [np.abs(want[name].astype(int) - got[name]).max() for name in want]
    return max(steps)


def convolution(rng, scheme, activation="NONE", make_extreme=False):
    x, weights, bias, out = layer(rng, scheme, (1, 6, 5, 8), (4, 3, 2, 8))
    x, weights = (extreme(t, rng) if make_extreme else t for t in (x, weights))
    out = out.but(scale=x.scale * weights.scale.max() * 2**13) if make_extreme else out
    return windowed("CONV_2D", x, weights, bias, out=out, padding="SAME", activation=activation, **bias_type(scheme))


@pytest.mark.parametrize("scheme", SCHEMES, ids=str)
def test_layers_are_within_a_step(scheme):
    rng = np.random.default_rng(3)

    def dense(activation):
        *operands, out = layer(rng, scheme, (3, 20), (6, 20))
        return op("FULLY_CONNECTED", *operands, out=out, fused_activation_function=activation, **bias_type(scheme))

    convolutions = [convolution(rng, scheme, activation) for activation in ACTIVATIONS]
    assert steps_from_litert([*convolutions, *map(dense, ACTIVATIONS)]) <= 1


@pytest.mark.parametrize("scheme", SCHEMES[:2], ids=str)
def test_extreme_codes_do_not_saturate(scheme):
    assert steps_from_litert([convolution(np.random.default_rng(4), scheme, make_extreme=True)]) <= 1


def test_int16_rows_keep_their_bits_in_a_product_with_a_matrix():
    x, y, _, out = layer(np.random.default_rng(5), Scheme("int16", "int8", None), (4, 7, 32), (32, 6), 1, 32)
    assert steps_from_litert([op("BATCH_MATMUL", x, y, out=out)]) <= 2


@pytest.mark.parametrize("dtype", CODES)
def test_other_operators_are_within_their_steps(dtype):
    draw = Draw(dtype)
    rounding = [
        *(op(name, draw.feed(40), draw.feed(40), out=draw.result()) for name in ("ADD", "SUB", "MUL")),
        op("LEAKY_RELU", draw.every_code(), out=draw.result(), alpha=0.2),
        op("QUANTIZE", draw.every_code(), out=draw.result()),
        windowed("AVERAGE_POOL_2D", draw.feed(1, 5, 6, 3), filter_height=2, filter_width=3, padding="SAME"),
        op("PAD", op("RELU", draw.feed(2, 3), out=draw.result()), [[1, 0], [2, 1]]),
    ]
    approximating = [op("RESIZE_BILINEAR", draw.feed(1, 9, 7, 2), size) for size in ([18, 14], [70, 59])]
    assert steps_from_litert(rounding) <= 1
    assert steps_from_litert(approximating) <= 2


def test_a_long_product_gives_what_litert_does():
    x = feed(6, 40, dtype="int8", scale=0.05, zero_point=-31)
    assert steps_from_litert([op("REDUCE_PROD", x, [1], table="ReducerOptions")]) == 0


def test_a_note_names_the_operators_that_stay_exact():
    x = feed(2, 3, dtype="int8", scale=0.05)
    (note,) = export(build(op("REDUCE_PROD", op("ADD", x, x), [1], table="ReducerOptions")).data)[1].notes
    assert "exact integer arithmetic for REDUCE_PROD," in note
    assert not export(build(integer_cnn()).data)[1].notes


def test_a_vanishing_scale_gives_what_litert_does():
    x, dead = feed(40, dtype="int8", scale=0.1), result("int8", scale=1e-12)
    assert steps_from_litert([op("MUL", x, x, out=dead), op("QUANTIZE", x, out=dead)]) == 0


def test_a_float_operator_whose_first_operand_is_a_constant():
    real = op("DEQUANTIZE", feed(1, 4, dtype="int8", scale=0.1), out="float32")
    joined = op("CONCATENATION", random(1, 3), real, axis=1)
    assert steps_from_litert([op("QUANTIZE", joined, out=result("int8", scale=0.1))]) <= 1


def test_blockwise_weights_with_zero_points_between_codes():
    weights = in_blocks(np.random.default_rng(9), "int8", (5, 16), (2, 8), "float32", "int8")
    x, out = feed(3, 16, dtype="int8", scale=0.02), result("int8", scale=0.5)
    assert steps_from_litert([op("FULLY_CONNECTED", x, weights, None, out=out, table="FullyConnectedOptions")]) <= 1


def with_an_outlier(*shape):
    """At 8 bits, all the other weights would be zero. The outlier's input is."""
    weights = random(*shape, low=-0.3, high=0.3)
    weights.data[..., 0] = 100
    return weights


FLOAT_LAYERS = {
    "convolution": lambda x: windowed("CONV_2D", x, with_an_outlier(4, 1, 1, 8), random(4), activation="RELU"),
    "after pooling": lambda x: windowed(
        "CONV_2D", windowed("MAX_POOL_2D", x, filter_height=2, filter_width=2), with_an_outlier(4, 1, 1, 8), random(4)
    ),
    "transposed": lambda x: op(
        "TRANSPOSE_CONV", [1, 6, 6, 4], with_an_outlier(4, 2, 2, 8), x, stride_h=2, stride_w=2, padding="SAME"
    ),
    "dense": lambda x: op("FULLY_CONNECTED", op("RESHAPE", x, [9, 8]), with_an_outlier(4, 8), random(4)),
}


@pytest.mark.parametrize("name", FLOAT_LAYERS)
def test_a_float_layer_among_integer_ones_keeps_its_weights(name):
    x = feed(1, 3, 3, 8, dtype="int8", scale=0.02)
    x.data[..., 0] = 0
    real = FLOAT_LAYERS[name](op("DEQUANTIZE", x, out="float32"))
    assert steps_from_litert([op("QUANTIZE", real, out=result("int8", scale=0.03))]) <= 1


def test_so_does_a_layer_that_a_plugin_writes():
    def lowering(emit, node, x, kernel):
        return emit("Conv2D", x, kernel, strides=[1, 1, 1, 1], padding="SAME")

    rules = {"dtype": lambda node: node.inputs[0].dtype, "shape": lambda node: node.inputs[0].shape}
    tflite2tf.register_custom_op("Mixing", lowering=lowering, **rules)
    real = op("DEQUANTIZE", feed(1, 3, 3, 8, dtype="int8", scale=0.02), out="float32")
    case = op("QUANTIZE", op("Mixing", real, random(1, 1, 8, 8)), out=result("int8", scale=0.03))
    assert "DequantizeLinear" not in op_types(build(case).data, qdq_types="int8")


def dequantized(x):
    return op("DEQUANTIZE", x, out="float32")


REQUANTIZATIONS = {
    "direct": lambda x, out: op("QUANTIZE", x, out=out),
    "after a reshape": lambda x, out: op("QUANTIZE", op("RESHAPE", x, [1, 8, 4, 8]), out=out),
    "through floats": lambda x, out: op("QUANTIZE", dequantized(x), out=out),
    "through moved floats": lambda x, out: op("QUANTIZE", op("TRANSPOSE", dequantized(x), [0, 2, 1, 3]), out=out),
    "through reshaped floats": lambda x, out: op("QUANTIZE", op("RESHAPE", dequantized(x), [1, 8, 4, 8]), out=out),
    "through a factor of one": lambda x, out: op("QUANTIZE", op("MUL", dequantized(x), 1.0), out=out),
    "by an activation": lambda x, out: op("RELU", x, out=out),
}


@pytest.mark.parametrize("types", ["uint8", "int8"])
@pytest.mark.parametrize("requantized", REQUANTIZATIONS.values(), ids=REQUANTIZATIONS)
def test_two_roundings_in_a_row_both_happen(requantized, types):
    """A default session would merge them into one, with a scale of its own."""
    x = feed(1, 4, 8, 8, dtype="int8", scale=0.0071)
    coarse = op("ADD", x, x, out=result("int8", scale=0.3, zero_point=10))
    fine = requantized(coarse, result("int8", scale=0.01, zero_point=-128))
    case = op("ADD", fine, fine, out=result("int8", scale=0.02, zero_point=-128))
    assert steps_from_litert([case], qdq_types=types) <= 1


def test_a_loop_that_reads_dequantized_numbers():
    boxes, scores = (op("DEQUANTIZE", feed(1, 9, n, dtype="int8", scale=0.01), out="float32") for n in (4, 8))
    built = build(detection(boxes, scores, random(9, 4, low=0.2, high=1), use_regular_nms=True))
    assert {"DequantizeLinear", "Loop"} <= set(op_types(built.data))
    assert_same_results(run_litert(built), run_onnx(built.data, calls_of(built)))


def test_a_bias_beyond_32_bits():
    x, weights, bias, out = layer(np.random.default_rng(10), SCHEMES[3], (1, 4, 4, 8), (4, 1, 1, 8))
    bias.data[:] = np.array([1, -1, 3, -3]) * 2**32
    out = out.but(scale=x.scale * weights.scale.max() * 2**20)
    assert steps_from_litert([windowed("CONV_2D", x, weights, bias, out=out, **bias_type(SCHEMES[3]))]) <= 1


def residual_block():
    """One tensor has two readers, and no range says what the activations do."""
    rng, scheme = np.random.default_rng(6), SCHEMES[1]
    x, first, bias, out = layer(rng, scheme, (1, 6, 5, 8), (8, 3, 3, 8))
    stem = windowed("CONV_2D", x, first, bias, out=out.but(zero_point=0), padding="SAME", activation="RELU")
    second = random(8, 1, 1, 8, dtype="int8").quantized(np.full(8, 0.01), 0, 0)
    bias = random(8, dtype="int32").quantized(second.scale * stem.scale)
    return op("ADD", stem, windowed("CONV_2D", stem, second, bias, out=out.but(zero_point=3)))


@pytest.mark.parametrize("case", [integer_cnn(), integer_cnn("uint8"), residual_block()])
def test_onnx_runtime_makes_integer_kernels_of_every_layer(case, tmp_path):
    model, options = export(build(case).data)[0], onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    fused = {node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node}
    assert "QLinearConv" in fused and not fused & {"Conv", "FusedConv", "Gemm", "Add"}


@pytest.mark.parametrize(
    ("types", "activations", "weights"),
    [("uint8", "uint8", "uint8"), ("mixed", "uint8", "int8"), ("int8", "int8", "int8")],
)
def test_the_types_of_the_codes(types, activations, weights):
    case = convolution(np.random.default_rng(7), SCHEMES[1])
    graph = export(build(case).data, qdq_types=types)[0].graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    makers = {node.output[0]: node for node in graph.node}
    (conv,) = (node for node in graph.node if node.op_type == "Conv")
    (_, _, zero), (codes, scales, zeros) = ([stored.get(x) for x in makers[name].input] for name in conv.input[:2])
    assert (zero.dtype, codes.dtype) == (activations, weights)
    original = case.producer.inputs[1]
    np.testing.assert_array_equal(codes.astype(int) - zeros[0], original.data.transpose(0, 3, 1, 2))
    np.testing.assert_array_equal(scales, np.float32(original.scale))
    assert {x.type.tensor_type.elem_type for x in (*graph.input, *graph.output)} == {TensorProto.INT8}


def test_only_onnx_takes_qdq_types(tmp_path):
    with pytest.raises(UsageError, match="--qdq-types int8 applies to onnx"):
        tflite2tf.convert(build(integer_cnn()).data, tmp_path / "saved", qdq_types="int8")


@pytest.mark.parametrize(
    "weights",
    [
        random(128, 256, dtype="int8", low=-127).quantized(np.full(128, 0.01), 0, 0),
        random(128, 256, dtype="int4").quantized(np.full(128, 0.1), 0, 0),
        in_blocks(np.random.default_rng(8), "int4", (128, 256), (1, 32), "float16"),
    ],
    ids=["int8", "int4", "blockwise"],
)
def test_weights_beside_float_data_stay_small(weights):
    built = build(op("FULLY_CONNECTED", feed(2, 256), weights, None, table="FullyConnectedOptions"))
    assert export(built.data)[0].ByteSize() < 1.1 * len(built.data)
    assert "QuantizeLinear" not in op_types(built.data)
    assert_same_results(*(run_onnx(built.data, calls_of(built), quantization=mode) for mode in ("float", "qdq")))
