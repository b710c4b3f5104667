import numpy as np
import pytest

import tflite2tf
from tests.support.cases import check
from tests.support.custom import every_size_dynamic
from tests.support.models import build, feed, given, op
from tests.support.runtimes import assert_same_results, calls_of, run_graph_def, run_litert
from tflite2tf.errors import ShapeError


def suppression(*operands):
    if len(operands) == 5:
        return op("NON_MAX_SUPPRESSION_V4", *operands, out=["int32", "int32"])
    return op("NON_MAX_SUPPRESSION_V5", *operands, out=["int32", "float32", "int32"])


@pytest.mark.parametrize("sigma", [(), (0.4,)])
def test_pads_with_zeros(sigma):
    check(suppression(feed(11, 4), feed(11), 9, 0.2, -0.5, *sigma), variants=())


def scenes(rng):
    """Boxes, scores, the number wanted, and the two thresholds."""
    halves = [[0, 0, 1, 2], [0, 0, 1, 1], [3, 3, 4, 4]]
    yield halves, [0.9, 0.8, 0.25], 3, 0.5, 0.25  # both thresholds are met exactly
    yield halves, [0.9, 0.8, 0.25], 0, 0.5, 0.0
    yield halves, [0.9, 0.8, 0.25], 4, 0.5, 1.0
    yield [[0, 0, 1, 1], [0, 2, 1, 3], [5, 5, 5, 6]], [0.9, 0.5, 0.7], 4, 0.5, 0.0  # a flat box is chosen repeatedly
    for trial in range(60):
        count = int(rng.integers(1, 40))
        boxes, scores = rng.uniform(0, 4, (count, 4)), rng.uniform(-0.2, 1, count)
        if trial % 2:
            scores = np.round(scores * 4) / 4
        if trial % 3 == 0:
            boxes = np.round(boxes * 2)
        yield boxes, scores, rng.integers(1, 30), rng.choice([0, 0.1, 0.25, 0.5, 1, 1.5]), rng.choice([-1, 0, 0.25])


@pytest.mark.parametrize("sigmas", [[()], [(0.0,), (0.3,)]], ids=["hard", "soft"])
def test_ties_and_thresholds(sigmas):
    operands = [feed(3, 4), feed(3), given(3), given(0.5), given(0.0), *map(given, sigmas[0])]
    built = build(suppression(*operands), every_size_dynamic)
    ((key, feeds),) = calls_of(built)
    calls = [
        (key, {name: np.asarray(x, feeds[name].dtype) for name, x in zip(feeds, (*scene, *sigma), strict=True)})
        for sigma in sigmas
        for scene in scenes(np.random.default_rng(3))
    ]
    assert_same_results(run_litert(built, calls), run_graph_def(built.data, calls))


@pytest.mark.parametrize(
    "operands",
    [
        (feed(3, 5), feed(3), 2, 0.5, 0.0),
        (feed(3, 4), feed(2), 2, 0.5, 0.0),
        (feed(3, 4), feed(3), -1, 0.5, 0.0),
        (feed(3, 4), feed(3), 2, [0.5, 0.6], 0.0),
        (feed(3, 4), feed(3), 2, 1, 0.0),
    ],
)
def test_operands_that_do_not_fit(operands):
    with pytest.raises(ShapeError):
        tflite2tf.to_graph_def(build(suppression(*operands)).data)
