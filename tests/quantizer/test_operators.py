"""Every operator that claims an integer kernel is quantized, and is right in both sets of kernels."""

import numpy as np
import pytest

import tflite2tf
from tests.support.models import build, feed, given, op, random, result
from tests.support.networks import SAME
from tests.support.quantizing import RESOLVERS, answers, operators, relative_error
from tests.support.recurrent import lstm, lstm_parameters
from tflite2tf.ops import traits_of
from tflite2tf.ops.registry import DEFINITIONS

_UNARY = "ABS EXP RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 LOGISTIC TANH HARD_SWISH GELU LOG_SOFTMAX L2_NORMALIZATION"
_POOL = {**SAME, "filter_height": 2, "filter_width": 3}


def image():
    return feed(1, 4, 6, 4)


ROWS = [
    *(op(name, feed(3, 7)) for name in _UNARY.split()),
    *(op(name, feed(3, 7, low=1, high=4)) for name in ("LOG", "SQRT", "RSQRT")),
    *(op(name, feed(3, 7), feed(7)) for name in ("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "MAXIMUM", "MINIMUM")),
    *(op(name, feed(3, 7, 2), [1]) for name in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")),
    *(
        op(name, given(np.float32([[3, 1, 2], [0, 4, -1]])), 1, out="int32", output_type="int32")
        for name in ("ARG_MAX", "ARG_MIN")
    ),
    *(op(name, image(), **_POOL) for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D")),
    *(op(name, image(), [5, 9], half_pixel_centers=True) for name in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")),
    *(op(name, image(), block_size=2) for name in ("SPACE_TO_DEPTH", "DEPTH_TO_SPACE")),
    *(op(name, feed(3, 4, dtype="bool"), feed(3, 4), feed(3, 4)) for name in ("SELECT", "SELECT_V2")),
    op("LEAKY_RELU", feed(3, 7), alpha=0.2),
    op("PRELU", image(), random(1, 1, 4)),
    op("SOFTMAX", feed(3, 7), beta=1.5),
    op("TOPK_V2", feed(3, 7), 3, out=["float32", "int32"])[0],
    op("CONV_2D", image(), random(5, 3, 3, 4), random(5), **SAME),
    op("CONV_2D", image(), random(6, 3, 3, 2), random(6), **SAME),
    op("DEPTHWISE_CONV_2D", image(), random(1, 3, 3, 8), random(8), depth_multiplier=2, **SAME),
    op("TRANSPOSE_CONV", [1, 4, 6, 5], random(5, 3, 3, 4), image(), random(5), **SAME),
    op("FULLY_CONNECTED", feed(2, 3, 7), random(5, 7), None, keep_num_dims=True),
    op("BATCH_MATMUL", feed(2, 3, 4), feed(2, 4, 5), adj_x=False),
    op("BATCH_MATMUL", feed(2, 3, 4), random(5, 4), adj_y=True),
    lstm(lstm_parameters(), time_major=False),
    op("EMBEDDING_LOOKUP", given([4, 0, 2]), random(5, 6), out="float32"),
    op("GATHER", feed(5, 6), [4, 0, 2], axis=0),
    op("GATHER_ND", feed(5, 6), [[4], [0]]),
    op("CONCATENATION", feed(2, 4), random(2, 3), axis=1),
    op("PACK", feed(2, 4), feed(2, 4), values_count=2, axis=1),
    *op("UNPACK", feed(2, 9), out=2, num=2, axis=0),
    *op("SPLIT", 1, feed(4, 6), out=2, num_splits=2),
    *op("SPLIT_V", feed(4, 7), [3, 4], 1, out=2, num_splits=2),
    op("RESHAPE", feed(3, 4), [2, 6]),
    op("SQUEEZE", feed(3, 1, 4), table="SqueezeOptions"),
    op("EXPAND_DIMS", feed(3, 4), 1),
    op("TRANSPOSE", feed(2, 3, 4), [2, 0, 1]),
    op("REVERSE_V2", feed(3, 4), [1]),
    op("BROADCAST_TO", feed(1, 9), [3, 9]),
    op("TILE", feed(3, 4), [2, 1]),
    op("SPACE_TO_BATCH_ND", feed(2, 5, 4, 3), [2, 3], [[1, 0], [0, 2]]),
    op("BATCH_TO_SPACE_ND", feed(12, 3, 2, 3), [2, 3], [[1, 0], [0, 2]]),
    op("SLICE", feed(5, 6), [1, 1], [3, 4]),
    op("STRIDED_SLICE", feed(5, 6), [1, 0], [5, 6], [1, 2], begin_mask=0),
    op("DYNAMIC_UPDATE_SLICE", feed(4, 5), feed(2, 3), given([1, 2])),
    op("PAD", feed(3, 4), [[1, 0], [0, 2]]),
    op("PADV2", feed(3, 4), [[1, 0], [0, 2]], 1.5),
    op("MIRROR_PAD", feed(3, 4), [[2, 1], [0, 3]], mode="REFLECT"),
    op("SHAPE", feed(2, 3, dynamic=(0,)), out=result("int32"), out_type="int32"),
    op("RANK", feed(2, 3), out="int32"),
]


def test_every_integer_kernel_has_a_row():
    claimed = {name for name in DEFINITIONS if DEFINITIONS[name].traits.integer_kernel}
    assert claimed == {row.producer.name for row in ROWS}


@pytest.mark.parametrize(("to", "most_error"), [("int8", 0.04), ("int16", 0.012)])
def test_every_integer_kernel_follows_the_float_one(tmp_path, to, most_error):
    built = build(ROWS)
    feeds = {name: data for name, (_, data) in built.signatures["serving_default"][1].items()}
    data = {name: np.stack([array] * 6) for name, array in feeds.items()}
    found = tflite2tf.quantize(built.data, tmp_path / "new.tflite", to=to, data=data)

    assert not any("biases are not corrected" in note for note in found.notes)
    kernels = {node.op: traits_of(node).integer_kernel for node in operators(built.data)}
    without_a_kernel = {name for name, kernel in kernels.items() if to == "int16" and not kernel.has_int16}
    assert {each.operator for each in found.float_operators} == without_a_kernel
    rows = [array[None] for array in feeds.values()]
    wants = answers(built.data, *rows)
    for resolver in RESOLVERS:
        gots = answers(found.destination, *rows, kernels=resolver)
        errors = [(row.producer.name, relative_error(want, got)) for row, want, got in zip(ROWS, wants, gots)]
        assert [each for each in errors if not each[1] <= most_error] == [], resolver
