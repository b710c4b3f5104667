import numpy as np
import pytest

import tflite2tf
from tests.support.cases import check
from tests.support.layers import Scheme, extreme, layer
from tests.support.models import build, given, op, result
from tests.support.runtimes import assert_same, calls_of, run_graph_def, run_litert

INT8 = Scheme("int8", "int8", None)


def products(rng, scheme, x_batch, y_batch, **options):
    """One for each way to transpose the operands."""
    for adj_x, adj_y in np.ndindex(2, 2):
        x_shape, y_shape = (*x_batch, *(7, 19)[:: 1 - 2 * adj_x]), (*y_batch, *(19, 6)[:: 1 - 2 * adj_y])
        x, y, _, out = layer(rng, scheme, x_shape, y_shape, axis=len(y_shape) - 1 - adj_y, terms=19)
        y = y.but(zero_point=int(rng.integers(-40, 40))) if scheme.x == "int8" else y
        yield op("BATCH_MATMUL", x, y, out=out, adj_x=bool(adj_x), adj_y=bool(adj_y), **options)


@pytest.mark.parametrize(
    "scheme",
    [INT8, INT8._replace(output="int32"), Scheme("int16", "int16", None), Scheme("int16", "int8", None)],
    ids=str,
)
def test_integer(scheme):
    rng = np.random.default_rng(1)
    check([*products(rng, scheme, (2, 1), (3,)), *products(rng, scheme, (4,), ())], variants=["dynamic", "fed"])


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("asymmetric", [False, True])
def test_hybrid(per_channel, asymmetric):
    rng, scheme = np.random.default_rng(2), Scheme("float32", "int8", None, per_channel)
    batches = [((3,), ()), ((3,), (3,))]
    cases = [case for pair in batches for case in products(rng, scheme, *pair, asymmetric_quantize_inputs=asymmetric)]
    check(cases, variants=["dynamic"])


def test_hybrid_with_two_batch_axes_is_the_same_as_with_one():
    """LiteRT's reference kernel takes the wrong rows' scales there, so it is run on the flattened batch."""
    x, y, _, _ = layer(np.random.default_rng(4), Scheme("float32", "int8", None), (2, 3, 4, 8), (8, 5), axis=1)
    nested, flat = (build(op("BATCH_MATMUL", left, y, adj_x=False)) for left in (x, given(x.data.reshape(6, 4, 8))))
    (want,), (got,) = run_litert(flat)[0].values(), run_graph_def(nested.data, calls_of(nested))[0].values()
    assert_same(want.reshape(2, 3, 4, 5), got)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_integer_kernels_give_zeros_for_per_channel_scales_and_we_warn(dtype):
    case = next(products(np.random.default_rng(5), Scheme(dtype, "int8", None, per_channel=True), (2,), ()))
    case.producer.inputs[1].zero_point = 0
    (want,) = check(case, variants=[])
    assert np.unique(*want.values()).tolist() == [case.zero_point]
    (warning,) = tflite2tf.load(build(case).data).warnings
    assert "gives only zeros" in warning


@pytest.mark.parametrize("depth", [1100, 140001])
def test_wide_sums_without_scales(depth):
    rng = np.random.default_rng(3)
    x, y, _, _ = layer(rng, INT8, (2, depth), (depth, 3), axis=1)
    x, y = extreme(x, rng).but(scale=None), extreme(y, rng, -1).but(scale=None)
    check(op("BATCH_MATMUL", x, y, out=result("int32"), adj_x=False), variants=[])
