"""Every unquantized operator, over the tensor types and the shapes that are easy to forget."""

import contextlib

import numpy as np
import pytest

import tflite2tf
from tests.support.cases import refusal
from tests.support.models import build, constant, feed, given, op, random
from tests.support.refusals import LISTING
from tests.support.runtimes import assert_same_results, calls_of, run_graph_def, run_litert
from tflite2tf.errors import ShapeError, UnsupportedError
from tflite2tf.ir import DType
from tflite2tf.runtimes.worker import RuntimeFailure

SIGNED = ("int4", "int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
TYPES = ("float32", "float16", "bfloat16", "float64", *SIGNED, *UNSIGNED, "bool", "string", "complex64")
SHAPES = ((), (0,), (2, 0, 3), (2, 1, 3, 2, 1, 2, 2, 2))


def unary(name, out=None, **options):
    return lambda x, shape: op(name, x(shape), out=out, **options)


def binary(name, broadcasts=True, **options):
    return lambda x, shape: op(name, x(shape), x(shape[-1:] if broadcasts else shape), **options)


def with_operands(name, operands, **options):
    return lambda x, shape: op(name, x(shape), *(ints(operand) for operand in operands(shape)), **options)


def ints(data):
    return constant(np.array(data, np.int32))


def margins(shape):
    return np.reshape([(axis % 2, 1 - axis % 3 // 2) for axis in range(len(shape))], (-1, 2))


def image(shape):
    return (2, 4, 6, 4) if len(shape) == 2 else (0, 4, 6, 4) if shape == (0,) else (2, 0, 6, 4) if 0 in shape else shape


def on_image(name, *operands, **options):
    return lambda x, shape: op(name, x(image(shape)), *operands, **options)


def top_k(x, shape):
    source = x(shape)
    return op("TOPK_V2", source, min((2, *shape[-1:])), out=[source.dtype, "int32"])


POOL = {"padding": "SAME", "stride_h": 2, "stride_w": 1, "filter_height": 3, "filter_width": 2}
UNARY = """ABS CEIL COS EXP FLOOR LOG LOGICAL_NOT NEG ROUND RSQRT SIGN SIN SQRT SQUARE ZEROS_LIKE RELU RELU6
    RELU_N1_TO_1 RELU_0_TO_1 LOGISTIC TANH ELU HARD_SWISH LOG_SOFTMAX MATRIX_DIAG"""
BINARY = """FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM POW SQUARED_DIFFERENCE BITWISE_XOR RIGHT_SHIFT LOGICAL_AND LOGICAL_OR
    EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL PRELU"""
ALIKE = "ADD_N ATAN2 STABLEHLO_ADD STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_AND"
REDUCERS = "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL"
OPERATORS = {
    **{name: unary(name) for name in UNARY.split()},
    **{name: binary(name) for name in BINARY.split()},
    **{name: binary(name, broadcasts=False) for name in ALIKE.split()},
    **{
        f"{name}-{activation}": binary(name, broadcasts, fused_activation_function=activation)
        for name in ("ADD", "SUB", "MUL", "DIV")
        for activation, broadcasts in [("NONE", True), ("RELU6", False)]
    },
    **{name: with_operands(name, lambda s: [range(len(s))[1::2]], keep_dims=False) for name in REDUCERS.split()},
    **{f"CAST-{dtype}": unary("CAST", dtype) for dtype in ("float16", "bfloat16", "int4", "uint8", "uint32", "bool")},
    **{name: with_operands(name, lambda s: [-1], out="int32", output_type="int32") for name in ("ARG_MAX", "ARG_MIN")},
    **{name: unary(name, "float32") for name in ("REAL", "IMAG", "COMPLEX_ABS", "DEQUANTIZE")},
    **{name: on_image(name, **POOL) for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")},
    **{name: on_image(name, block_size=2) for name in ("SPACE_TO_DEPTH", "DEPTH_TO_SPACE")},
    **{
        name: on_image(name, [5, 3], half_pixel_centers=True) for name in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
    },
    **{name: on_image(name, [2, 1], [[1, 1], [0, 2]]) for name in ("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND")},
    **{
        name: lambda x, s, name=name: op(name, random(*s, dtype="bool").but(role="input"), x(s), x(s))
        for name in ("SELECT", "SELECT_V2")
    },
    "LEAKY_RELU": unary("LEAKY_RELU", alpha=0.3),
    "GELU": unary("GELU", approximate=False),
    "GELU-approximate": unary("GELU", approximate=True),
    "SOFTMAX": unary("SOFTMAX", beta=0.7),
    "L2_NORMALIZATION": unary("L2_NORMALIZATION", table="L2NormOptions"),
    "FAKE_QUANT": unary("FAKE_QUANT", min=-1.3, max=0.9, num_bits=5),
    "SHAPE": unary("SHAPE", "int32", out_type="int32"),
    "RANK": unary("RANK", "int32"),
    "WHERE": unary("WHERE", "int64"),
    "SQUEEZE": unary("SQUEEZE", table="SqueezeOptions"),
    "BITCAST": unary("BITCAST", "uint8"),
    "BUCKETIZE": unary("BUCKETIZE", "int32", boundaries=[-1, 0.5]),
    "CUMSUM": with_operands("CUMSUM", lambda s: [-1], exclusive=True),
    "TOPK_V2": top_k,
    "RESHAPE": with_operands("RESHAPE", lambda s: [s[::-1]]),
    "EXPAND_DIMS": with_operands("EXPAND_DIMS", lambda s: [-1]),
    "TRANSPOSE": with_operands("TRANSPOSE", lambda s: [range(len(s))[::-1]]),
    "REVERSE_V2": with_operands("REVERSE_V2", lambda s: [range(len(s))[-2:]]),
    "TILE": with_operands("TILE", lambda s: [[2 - axis % 2 for axis in range(len(s))]]),
    "BROADCAST_TO": with_operands("BROADCAST_TO", lambda s: [[2, *(3 if size == 1 else size for size in s)]]),
    "PAD": with_operands("PAD", lambda s: [margins(s)]),
    "PADV2": lambda x, s: op("PADV2", x(s), ints(margins(s)), x(())),
    "MIRROR_PAD": with_operands("MIRROR_PAD", lambda s: [np.minimum(margins(s).T, s).T], mode="SYMMETRIC"),
    "DILATE": lambda x, s: op("DILATE", x(s), ints([1 + (size == 3) for size in s]), x(())),
    "SLICE": with_operands("SLICE", lambda s: [[size // 2 for size in s], [-1] * len(s)]),
    "STRIDED_SLICE": with_operands("STRIDED_SLICE", lambda s: [[0] * len(s), s, [2] * len(s)], end_mask=1),
    "DYNAMIC_UPDATE_SLICE": lambda x, s: op(
        "DYNAMIC_UPDATE_SLICE", x(s), x([min(size, 2) for size in s]), ints([1] * len(s))
    ),
    "GATHER": with_operands("GATHER", lambda s: [[1, 0, 1]], axis=0),
    "GATHER_ND": with_operands("GATHER_ND", lambda s: [[[size // 2 for size in s[:-1]]]]),
    "CONCATENATION": binary("CONCATENATION", broadcasts=False, axis=0),
    "PACK": binary("PACK", broadcasts=False, values_count=2, axis=-1),
    "UNPACK": unary("UNPACK", 2, num=2, axis=0),
    "SPLIT": lambda x, s: op("SPLIT", 0, x(s), out=2, num_splits=2),
    "SPLIT_V": with_operands("SPLIT_V", lambda s: [[0, -1], -1], out=2, num_splits=2),
    "FILL": lambda x, s: op("FILL", ints(s), x(())),
    "REVERSE_SEQUENCE": with_operands("REVERSE_SEQUENCE", lambda s: [[0, *s[2:3]]], seq_dim=2),
}

# Where LiteRT runs, but its result means nothing: mostly, it takes narrow integers for codes whose scale is 0.
NARROW = {"int8", "uint8", "int16"}
SCALED = "EXP RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 TANH ELU HARD_SWISH PRELU LEAKY_RELU GELU DIV MEAN SUM"
MEANINGLESS = {
    **dict.fromkeys(SCALED.split(), NARROW),
    "MUL": {"int8", "uint8"},
    "NOT_EQUAL": {"int16"},
    "DEQUANTIZE": NARROW | {"int4"},
    "FAKE_QUANT": set(TYPES) - {"float32"},
    "MATRIX_DIAG": {"float16", "bfloat16", "float64", "int4", "uint16", "uint64", "bool", "string", "complex64"},
    **{name: {"int4"} for name in ("BITCAST", "BROADCAST_TO", "GATHER")},
    **{name: {()} for name in ("LOG_SOFTMAX", "TRANSPOSE")},
}
# Where LiteRT aborts, after which its process is slow to start again.
ABORTS = {name: {"int8", "uint8"} for name in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")}


def model(key, dtype, shape, has_rank=True):
    """The outputs, with casts in place of the types that LiteRT's Python interface cannot carry."""
    rng = np.random.default_rng(0)

    def operand(shape):
        if dtype == "bfloat16":
            return op("CAST", feed(*shape, rng=rng), out=dtype)
        data = random(*shape, dtype=dtype, rng=rng, **({"low": 1, "high": 5} if key == "POW" else {})).data
        if DType(dtype).is_integer:
            data[data == 0] = 1  # it may be a divisor
        return constant(data, dtype) if dtype == "int4" else given(data, dtype, fields={"hasRank": has_rank})

    outputs = OPERATORS[key](operand, shape)
    outputs = outputs if isinstance(outputs, list) else [outputs]
    return [op("CAST", y, out="float32") if y.dtype in ("bfloat16", "int4") else y for y in outputs]


def litert_runs(outputs):
    with contextlib.suppress(RuntimeFailure):
        return len(run_litert(build(outputs))[0]) == len(outputs)
    return False


@pytest.mark.parametrize("key", OPERATORS)
def test_what_litert_runs_is_matched_or_refused_as_meaningless(key):
    name = key.split("-")[0]
    meaningless = MEANINGLESS.get(name, set())
    for label in meaningless:
        outputs = model(key, "float32", label) if label == () else model(key, label, (2, 9))
        with pytest.raises((UnsupportedError, ShapeError)):
            tflite2tf.to_graph_def(build(outputs).data)
    types = [dtype for dtype in TYPES if dtype not in meaningless | ABORTS.get(name, set())]
    typed = {dtype: outputs for dtype in types if litert_runs(outputs := model(key, dtype, (2, 9)))}
    usual = next(iter(typed), "float32")
    shaped = {str(list(shape)): model(key, usual, shape) for shape in SHAPES if shape not in meaningless}
    if () not in meaningless:
        shaped["no rank"] = model(key, usual, (), has_rank=False)
    taken = typed | {label: outputs for label, outputs in shaped.items() if litert_runs(outputs)}
    lacking = [label for label in (*types, *shaped) if label not in taken]
    LISTING.compare("litert", "", f"no kernel for {', '.join(lacking)}" if lacking else None)
    cases = list(taken.values())
    assert cases
    built = build([output for outputs in cases for output in outputs])
    assert_same_results(run_litert(built), run_graph_def(built.data, calls_of(built)))


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (op("MUL", *[feed(3, dtype="uint32")] * 2, fused_activation_function="RELU_N1_TO_1"), "-1 on uint32"),
        (op("RFFT2D", feed(4, 1), [4, 1], out="complex64"), "width 1"),
        (op("MAX_POOL_2D", feed(1, 2, 3, 1), **POOL | {"padding": "VALID"}), "larger than its input"),
        (op("MAX_POOL_2D", feed(1, 4, 3, 1, dtype="int8"), **POOL, fused_activation_function="RELU6"), "one scale"),
        (op("MIRROR_PAD", feed(3), [[3, 0]], mode="REFLECT"), "padding of 3 on an axis of size 3"),
        (op("REVERSE_V2", feed(*[2] * 9), [1]), "at most 8 axes"),
    ],
)
def test_refusals(case, reason):
    assert reason in refusal(case)
