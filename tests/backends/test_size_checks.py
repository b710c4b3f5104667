"""A loaded signature takes inputs of any shape. It must answer rightly, or raise."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.models import build, feed, op, random, result
from tests.support.networks import SAME
from tests.support.runtimes import assert_same_results, op_types, run_litert, run_saved_model


def shape(x):
    return op("SHAPE", x, out="int32", out_type="int32")


def convolved(x):
    return op("CONV_2D", x, random(3, 3, 3, 3), random(3), **SAME)


def doubled(x):
    size = op("MUL", op("SLICE", shape(x), [1], [2]), 2, table="MulOptions")
    return op("RESIZE_BILINEAR", x, size, half_pixel_centers=True)


def integer_mean(x):
    return op("MEAN", x.but(dtype="int8").quantized(0.1), [1, 2], keep_dims=False, out=result("int8", scale=0.02))


def integer_pool(x):
    window = dict(filter_height=4, filter_width=6, stride_h=4, stride_w=6, padding="VALID")
    return op("AVERAGE_POOL_2D", x.but(dtype="int8").quantized(0.1), **window)


def call(built, sizes):
    [(name, (index, _))] = built.signatures["serving_default"][1].items()
    dtype = "float32" if built.record.subgraphs[0].tensors[index].type == 0 else "int8"
    return [("serving_default", {name: np.random.default_rng(0).integers(-99, 99, sizes).astype(dtype)})]


@pytest.mark.parametrize(
    "model",
    [
        lambda x: doubled(convolved(x)),
        lambda x: op("FILL", op("SLICE", shape(convolved(x)), [1], [2]), 1.5),
        integer_mean,
        integer_pool,
    ],
)
def test_a_size_that_was_built_in_is_checked(model):
    built = build(model(feed(1, 4, 6, 3)))
    assert_same_results(
        run_litert(built, call(built, (1, 4, 6, 3))), run_saved_model(built.data, call(built, (1, 4, 6, 3)))
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="not compatible with expected shape"):
        run_saved_model(built.data, call(built, (1, 8, 12, 3)))


@pytest.mark.parametrize(
    ("model", "sizes"),
    [(convolved, (2, 9, 5, 3)), (lambda x: doubled(convolved(x)), (3, 4, 6, 3)), (integer_mean, (2, 4, 6, 3))],
)
def test_other_sizes_are_still_free(model, sizes):
    built = build(model(feed(1, 4, 6, 3)))
    assert_same_results(run_litert(built, call(built, sizes)), run_saved_model(built.data, call(built, sizes)))


def test_a_size_that_follows_from_a_check_needs_none():
    assert op_types(build(doubled(doubled(convolved(feed(1, 4, 6, 3))))).data).count("EnsureShape") == 1
    assert "EnsureShape" not in op_types(build(convolved(feed(1, 4, 6, 3))).data)
