from functools import partial

import numpy as np
import pytest

from tests.support.keras_runtime import run_keras
from tests.support.models import build, feed, given, op, random
from tests.support.onnx_runtime import run_onnx
from tests.support.raised_layers import after, is_left_alone, proven
from tests.support.runtimes import assert_same_results, calls_of, run_graph_def, run_litert
from tflite2tf.analyses.parameters import parameters
from tflite2tf.passes.raising.attention import raise_attention
from tflite2tf.passes.rebatching import rebatch

BATCH, LENGTH, HEADS, DEPTH, WIDTH = 2, 5, 3, 4, 7
CAUSAL = np.tri(LENGTH, dtype=bool)
ALLOWED = np.random.default_rng(0).random((BATCH, 1, LENGTH, LENGTH)) < 0.6
ALLOWED[:, :, 1] = False  # a target with no source


def dense(x, units, width=WIDTH, has_bias=True, **options):
    kernel, bias = random(units, width, low=-0.4, high=0.4), random(units) if has_bias else None
    return op("FULLY_CONNECTED", x, kernel, bias, **{"keep_num_dims": True, **options})


def heads(x, count=HEADS, depth=DEPTH):
    return op("TRANSPOSE", op("RESHAPE", x, [BATCH, -1, count, depth]), [0, 2, 1, 3])


def separate(x):
    return [heads(dense(x, HEADS * DEPTH)) for _ in range(3)]


def softmax(scores):
    return op("SOFTMAX", scores, beta=1.0)


def merged(x, depth=DEPTH, **options):
    rows = op("RESHAPE", op("TRANSPOSE", x, [0, 2, 1, 3]), [BATCH, LENGTH, -1])
    return dense(rows, WIDTH, HEADS * depth, **options)


def transposed(x):
    return op("TRANSPOSE", x, [0, 1, 3, 2])


def batch_product(x, y, adj_y=False):
    return op("BATCH_MATMUL", x, y, adj_y=adj_y)


def unrolled_product(x, y, adj_y=False, order=range(BATCH * HEADS)):
    def matrices(each):
        stacked = op("RESHAPE", each, [BATCH * HEADS, LENGTH, -1])
        parts = op("SPLIT", 0, stacked, num_splits=BATCH * HEADS, out=BATCH * HEADS)
        return [op("RESHAPE", part, [LENGTH, -1]) for part in parts]

    lefts, rights = matrices(x), [each if adj_y else op("TRANSPOSE", each, [1, 0]) for each in matrices(y)]
    products = [op("FULLY_CONNECTED", left, rights[number], None) for left, number in zip(lefts, order)]
    return op("RESHAPE", op("PACK", *products, values_count=len(products)), [BATCH, HEADS, LENGTH, -1])


def attention(project=separate, weigh=softmax, scale=DEPTH**-0.5, finish=merged, product=batch_product):
    queries, keys, values = project(feed(BATCH, LENGTH, WIDTH))
    scores = product(queries, keys, adj_y=True)
    return finish(product(weigh(scores if scale is None else op("MUL", scores, scale)), values))


def split(x):
    return map(heads, op("SPLIT", 2, dense(x, 3 * HEADS * DEPTH), num_splits=3, out=3))


def unpacked(x):
    packed = op("RESHAPE", dense(x, 3 * HEADS * DEPTH), [BATCH, LENGTH, 3, HEADS, DEPTH])
    return op("UNPACK", op("TRANSPOSE", packed, [2, 0, 3, 1, 4]), num=3, axis=0, out=3)


def packed_by_head(x):
    packed = heads(dense(x, 3 * HEADS * DEPTH), depth=3 * DEPTH)
    return [op("SLICE", packed, [0, 0, 0, part * DEPTH], [-1, -1, -1, DEPTH]) for part in (2, 0, 1)]


def strided(x):
    packed = op("RESHAPE", dense(x, 3 * HEADS * DEPTH), [BATCH, LENGTH, 3, -1])
    masks = {"begin_mask": 11, "end_mask": 11, "shrink_axis_mask": 4}
    return [heads(op("STRIDED_SLICE", packed, [0, 0, i, 0], [0, 0, 3, 0], [1] * 4, **masks)) for i in (0, 1, -1)]


def products_by_head(x):
    rows = op("RESHAPE", x, [BATCH, 1, LENGTH, WIDTH])
    products = (op("BATCH_MATMUL", rows, random(HEADS, WIDTH, DEPTH, low=-0.4, high=0.4)) for _ in range(3))
    return [op("ADD", product, random(HEADS, 1, DEPTH)) for product in products]


def later_bias(x):
    rows = merged(x, has_bias=False, keep_num_dims=False)
    return op("ADD", op("RESHAPE", rows, [BATCH, LENGTH, WIDTH]), random(WIDTH))


def selected(mask, fill=-1e9):
    return lambda scores: softmax(op("SELECT_V2", mask, scores, fill))


def added(term):
    return lambda scores: softmax(op("ADD", scores, term))


def penalty(mask, size=-1e9):
    return op("MUL", op("SUB", 1.0, op("CAST", mask, out="float32")), size)


def zeroed(mask, other=None):
    return lambda scores: op("SELECT_V2", other or mask, selected(mask)(scores), 0.0)


def multiplied(mask, size=-1e9):
    return lambda scores: op("MUL", added(penalty(mask, size))(scores), op("CAST", mask, out="float32"))


UNMASKED = {
    "separate": attention(),
    "split": attention(split),
    "unpacked": attention(unpacked),
    "packed by head": attention(packed_by_head),
    "strided": attention(strided),
    "products by head": attention(products_by_head),
    "unrolled": attention(product=unrolled_product),
    "later bias": attention(finish=later_bias),
    "scale in the weights": attention(scale=None),
    "scale on both sides": attention(
        lambda x: [op("MUL", each, factor) for each, factor in zip(separate(x), (0.5**0.5, 0.5**0.5, 1.0))], scale=None
    ),
}


@pytest.mark.parametrize("case", UNMASKED.values(), ids=UNMASKED)
def test_it_becomes_one_layer(case):
    (node,) = proven(case, raise_attention)
    assert (node.op, node.options) == ("MultiHeadAttention", (HEADS, DEPTH, DEPTH, False))
    kernels = [(WIDTH, HEADS, DEPTH)] * 3 + [(HEADS, DEPTH, WIDTH)]
    assert [value.shape for value in node.operands[3:]] == [*kernels, *[(HEADS, DEPTH)] * 3, (WIDTH,)]


def test_cross_attention_has_three_inputs():
    def project(x):
        keys, values = dense(feed(BATCH, 8, 2), HEADS * DEPTH, 2), dense(feed(BATCH, 8, 9), HEADS * 6, 9)
        return heads(dense(x, HEADS * DEPTH)), heads(keys), heads(values, depth=6)

    built = build(attention(project, finish=lambda x: merged(x, 6)))
    model, wants = after(built.data, raise_attention), run_litert(built)
    assert_same_results(wants, run_graph_def(model, calls_of(built)))
    assert_same_results(wants, run_keras(built.data, calls_of(built), "torch"))  # on JAX, Keras needs equal depths
    (node,) = (node for node in model.nodes() if node.op != "Const")
    assert [value.shape[1:] for value in node.inputs[:3]] == [(LENGTH, WIDTH), (8, 9), (8, 2)]
    assert node.options == (HEADS, DEPTH, 6, False)


def test_sequences_that_come_before_the_batch_are_transposed():
    x = feed(LENGTH, BATCH, WIDTH)
    rows = (op("RESHAPE", dense(x, HEADS * DEPTH), [LENGTH, BATCH * HEADS, DEPTH]) for _ in range(3))
    queries, keys, values = (op("TRANSPOSE", each, [1, 0, 2]) for each in rows)
    weights = op("SOFTMAX", op("BATCH_MATMUL", queries, keys, adj_y=True), beta=0.5)
    attended = op("TRANSPOSE", op("BATCH_MATMUL", weights, values), [1, 0, 2])
    y = dense(op("RESHAPE", attended, [LENGTH, BATCH, -1]), WIDTH, HEADS * DEPTH, fused_activation_function="RELU")
    assert [node.op for node in proven(y, raise_attention)] == ["TRANSPOSE", "MultiHeadAttention", "TRANSPOSE", "RELU"]


PER_ROW, PADDING = (BATCH, LENGTH, LENGTH), ALLOWED[:, :, :1]
MASKED = {
    "selected": (selected(given(ALLOWED)), PER_ROW, False),
    "added": (added(penalty(given(ALLOWED), -1e30)), PER_ROW, False),
    "padding": (added(op("SELECT_V2", given(PADDING), -3e38, 0.0)), (BATCH, 1, LENGTH), False),
    "by head": (selected(given(ALLOWED & (np.arange(HEADS) > 0)[:, None, None])), (BATCH, HEADS, *PER_ROW[1:]), False),
    "causal": (selected(CAUSAL), None, True),
    "causal term": (added(np.where(CAUSAL, 0, -np.inf).astype("f")), None, True),
    "causal and given": (selected(op("LOGICAL_AND", given(ALLOWED), CAUSAL)), PER_ROW, True),
    "the reverse of causal": (selected(CAUSAL.T.copy()), (1, LENGTH, LENGTH), False),
    "zeroed": (zeroed(op("LOGICAL_AND", given(ALLOWED), CAUSAL)), PER_ROW, False),
    "multiplied": (multiplied(given(ALLOWED)), PER_ROW, False),
}


@pytest.mark.parametrize(("weigh", "shape", "is_causal"), MASKED.values(), ids=MASKED)
def test_masks(weigh, shape, is_causal):
    (node,) = (node for node in proven(attention(weigh=weigh), raise_attention) if node.op == "MultiHeadAttention")
    assert (node.inputs[-1] and node.inputs[-1].shape, node.options.is_causal) == (shape, is_causal)


def test_a_mask_follows_its_rows_into_another_batch():
    built = build(attention(weigh=selected(given(ALLOWED))))
    calls = [(key, {name: data[[1, 0, 1]] for name, data in feeds.items()}) for key, feeds in calls_of(built)]
    wants = [{name: data[[1, 0, 1]] for name, data in results.items()} for results in run_litert(built)]
    assert_same_results(wants, run_graph_def(rebatch(after(built.data, raise_attention), None), calls))


def with_weights_returned():
    weights = []
    return [attention(weigh=lambda scores: weights.append(softmax(scores)) or weights[0]), *weights]


def with_one_key_head(x):
    return heads(dense(x, HEADS * DEPTH)), heads(dense(x, DEPTH), 1), heads(dense(x, DEPTH), 1)


DECLINED = {
    "unrolled with the heads mixed up": attention(product=partial(unrolled_product, order=[1, 0, 2, 3, 4, 5])),
    "weights read elsewhere": with_weights_returned(),
    "another scale": attention(scale=0.25),
    "negated scores": attention(scale=-0.5),
    "negated by an operator": attention(weigh=lambda scores: softmax(op("NEG", scores))),
    "softmax over the targets": attention(weigh=lambda scores: transposed(softmax(transposed(scores)))),
    "scaled weights": attention(weigh=lambda scores: op("MUL", softmax(scores), 2.0)),
    "position bias": attention(weigh=added(random(LENGTH, LENGTH))),
    "a mild penalty": attention(weigh=added(penalty(given(ALLOWED), -1e4))),
    "a mild causal term": attention(weigh=added(np.where(CAUSAL, 0, -1e4).astype("f"))),
    "a mild fill": attention(weigh=selected(CAUSAL, -1e4)),
    "a penalty that leaves large scores in an empty row": attention(weigh=added(penalty(given(ALLOWED)))),
    "an infinite fill": attention(weigh=selected(given(ALLOWED), -np.inf)),
    "a constant mask with an empty row": attention(weigh=selected(ALLOWED)),
    "another mask afterward": attention(weigh=zeroed(given(ALLOWED), given(~ALLOWED))),
    "one head of keys": attention(with_one_key_head),
    "clamped projections": attention(
        lambda x: [heads(dense(x, HEADS * DEPTH, fused_activation_function="RELU")) for _ in range(3)]
    ),
    "heads merged without a transpose": attention(
        finish=lambda x: dense(op("RESHAPE", x, [BATCH, LENGTH, -1]), WIDTH, HEADS * DEPTH)
    ),
}


@pytest.mark.parametrize("case", DECLINED.values(), ids=DECLINED)
def test_a_near_miss_is_declined(case):
    assert is_left_alone(case, raise_attention)


WITH_LARGE_SCORES = {
    "a mild causal term": (added(np.where(CAUSAL, 0, -1e4).astype("f")), 2000),
    "a mild penalty, and zeros afterward": (multiplied(given(ALLOWED), -1e4), 2000),
    "an empty row": (added(penalty(given(ALLOWED))), 20),
    "an empty row under a vast penalty": (added(penalty(given(ALLOWED), -1e30)), 20),
    "an empty row that is selected": (selected(given(ALLOWED)), 20),
}


@pytest.mark.parametrize("run", [run_keras, run_onnx])
@pytest.mark.parametrize(("weigh", "factor"), WITH_LARGE_SCORES.values(), ids=WITH_LARGE_SCORES)
def test_masks_with_large_scores(weigh, factor, run):
    built = build(attention(weigh=weigh))
    [(key, feeds)] = calls_of(built)
    calls = [(key, {name: x if x.dtype == bool else x * np.float32(factor) for name, x in feeds.items()})]
    assert_same_results(run_litert(built, calls), run(built.data, calls))


def test_the_parameters_are_only_rearranged():
    def numbers_by_tensor(model):
        found = {}
        for value in parameters(model):
            found.setdefault((value.name, value.origin.tensor), []).extend(value.constant.numpy().flat)
        return {key: sorted(numbers) for key, numbers in found.items()}

    data = build(attention(packed_by_head, selected(CAUSAL))).data
    assert numbers_by_tensor(after(data, raise_attention)) == numbers_by_tensor(after(data))
