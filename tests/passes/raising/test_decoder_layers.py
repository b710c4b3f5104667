import numpy as np
import pytest

import tflite2tf
from tests.support import tuning
from tests.support.decoders import (
    DEPTH,
    GROUPS,
    HEADS,
    SHARING,
    SOURCES,
    TARGETS,
    add,
    columns,
    concat,
    decoder,
    mul,
    rotate_half,
    softmax,
    stacked_queries,
    swapped,
    turned_pairs,
    updated,
    waves,
)
from tests.support.keras_runtime import check_keras, run_keras
from tests.support.layer_cases import reshape
from tests.support.model_parts import Subgraph
from tests.support.models import build, feed, given, op, random
from tests.support.raising import raised
from tests.support.runtimes import assert_same_results, calls_of, exported, run_graph_def, run_litert
from tests.support.text_models import operators
from tests.support.torch_runtime import run_torch
from tflite2tf.analyses.parameters import parameters
from tflite2tf.passes.pipeline import simplify
from tflite2tf.passes.raising import raise_layers

HALF = DEPTH // 2
ALLOWED = np.random.default_rng(0).random((2, 1, TARGETS, SOURCES)) < 0.6
ALLOWED[:, :, 1] = False  # a target with no source
CAUSAL = np.tri(SOURCES, dtype=bool)


def proven(case):
    """The raised model's nodes, once its lowering and its two sources are found to compute what LiteRT does."""
    built = build(case)
    calls = calls_of(built)
    assert_same_results(wants := run_litert(built, calls), run_graph_def(raised(built.data), calls))
    check_keras(built.data, calls, wants)
    assert_same_results(wants, run_torch(built.data, calls))
    return [node for node in raised(built.data).nodes() if node.op != "Const"]


def only(kind, nodes):
    [node] = [node for node in nodes if node.op == kind]
    return node


def each_of(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=list(cases))


def heads(width=DEPTH, **details):
    return feed(2, HEADS, TARGETS, width, **details)


def by_halves(x, tables, *rest):
    return concat(*turned_pairs(columns(x, 0, HALF), columns(x, HALF, DEPTH), *tables), *rest)


def by_neighbors(x):
    pairs = turned_pairs(columns(x, 0, DEPTH, 2), columns(x, 1, DEPTH, 2), *waves(TARGETS, HALF))
    return reshape(op("PACK", *pairs, values_count=2, axis=4), 2, HEADS, TARGETS, DEPTH)


def every_two(x):
    first, second = op("SPLIT", 4, reshape(x, 2, HEADS, TARGETS, HALF, 2), num_splits=2, out=2)
    turned = reshape(concat(op("NEG", second), first), 2, HEADS, TARGETS, DEPTH)
    cos, sin = waves(TARGETS, DEPTH)
    return add(mul(sin, turned), mul(x, cos))


def in_part(x):
    return by_halves(x, waves(TARGETS, HALF), columns(x, DEPTH, DEPTH + 3))


ANGLES = np.float32(np.arange(TARGETS * DEPTH).reshape(TARGETS, DEPTH))
ROTATIONS = {
    "wide tables": (rotate_half(heads(), *waves(2, 1, TARGETS, DEPTH)), False),
    "a table for each pair": (by_halves(heads(), waves(TARGETS, HALF)), False),
    "constant tables": (rotate_half(heads(), np.cos(ANGLES), np.sin(ANGLES)), False),
    "tables as inputs": (rotate_half(heads(), feed(TARGETS, DEPTH), feed(TARGETS, DEPTH)), False),
    "a free batch": (rotate_half(heads(dynamic=(0,)), *waves(TARGETS, DEPTH)), False),
    "free batches of two inputs": (
        by_halves(heads(dynamic=(0,)), [feed(2, 1, TARGETS, HALF, dynamic=(0,)) for _ in range(2)]),
        False,
    ),
    "in part": (in_part(heads(DEPTH + 3)), False),
    "between transposes": (swapped(by_halves(swapped(feed(2, TARGETS, HEADS, DEPTH)), waves(TARGETS, HALF))), False),
    "neighbors": (by_neighbors(heads()), True),
    "neighbors, with wide tables": (every_two(heads()), True),
}


@each_of(ROTATIONS)
def test_rotary_embeddings(case):
    nodes = proven(case[0])
    assert only("RotaryEmbedding", nodes).options.interleaved == case[1]
    assert not {"MUL", "ADD", "SUB", "TRANSPOSE"} & {node.op for node in nodes}


def with_other_input():
    cos, sin = waves(TARGETS, HALF)
    x = heads()
    first, _ = turned_pairs(columns(x, 0, HALF), columns(x, HALF, DEPTH), cos, sin)
    _, second = turned_pairs(columns(heads(), 0, HALF), columns(x, HALF, DEPTH), cos, sin)
    return concat(first, second)


def with_other_tables():
    x = heads()
    a, b = columns(x, 0, HALF), columns(x, HALF, DEPTH)
    return concat(turned_pairs(a, b, *waves(TARGETS, HALF))[0], turned_pairs(a, b, *waves(TARGETS, HALF))[1])


def exchanged_halves(x):
    return concat(*turned_pairs(columns(x, HALF, DEPTH), columns(x, 0, HALF), *waves(TARGETS, HALF)))


NO_ROTATIONS = {
    "no change of sign": rotate_half(heads(), *waves(TARGETS, DEPTH), sign=1.0),
    "another factor": rotate_half(heads(), *waves(TARGETS, DEPTH), sign=-0.999),
    "another input": with_other_input(),
    "other tables": with_other_tables(),
    "exchanged halves": exchanged_halves(heads()),
    "learnt tables": rotate_half(heads(), random(TARGETS, DEPTH), random(TARGETS, DEPTH)),
    "a product of two signals": by_halves(heads(), (heads(HALF), heads(HALF))),
}


@each_of(NO_ROTATIONS)
def test_what_is_no_rotation_stays(case):
    assert "RotaryEmbedding" not in operators(raised(build(case).data))


def broadcast(x):
    spread = op("BROADCAST_TO", reshape(x, 2, GROUPS, 1, SOURCES, DEPTH), [2, GROUPS, SHARING, SOURCES, DEPTH])
    return reshape(spread, 2, HEADS, SOURCES, DEPTH)


def gathered(x):
    return op("GATHER", x, np.repeat(np.arange(GROUPS, dtype="int32"), SHARING), axis=1)


def tiled(x):
    return op("TILE", x, [1, SHARING, 1, 1])


def attention(repeat=broadcast, weigh=softmax, targets=TARGETS, groups=GROUPS, repeat_values=None):
    query = feed(2, HEADS, targets, DEPTH)
    key, value = feed(2, groups, SOURCES, DEPTH), feed(2, groups, SOURCES, DEPTH)
    scores = op("BATCH_MATMUL", mul(query, 0.7), op("TRANSPOSE", mul(repeat(key), 0.9), [0, 1, 3, 2]))
    return op("BATCH_MATMUL", weigh(scores), (repeat_values or repeat)(value))


def chosen(condition, fill=-1e9):
    return lambda scores: softmax(op("SELECT_V2", condition, scores, fill))


def added(*addends):
    def weigh(scores):
        for addend in addends:
            scores = add(addend, scores)
        return softmax(scores)

    return weigh


def zeroed(condition):
    return lambda scores: op("SELECT_V2", condition, chosen(condition)(scores), 0.0)


def heads_last(value_depth=DEPTH):
    query, key = feed(2, TARGETS, HEADS, DEPTH), feed(2, SOURCES, HEADS, DEPTH)
    scores = op("BATCH_MATMUL", swapped(query), swapped(key), adj_y=True)
    return swapped(op("BATCH_MATMUL", softmax(scores), swapped(feed(2, SOURCES, HEADS, value_depth))))


def stacked():
    key, value = feed(1, GROUPS, SOURCES, DEPTH), feed(1, GROUPS, DEPTH, SOURCES)
    return stacked_queries(feed(1, HEADS, TARGETS, DEPTH), key, value, feed(1, 1, TARGETS, SOURCES))


# Each with the shape of its key.
SHARED, LAST = (2, GROUPS, SOURCES, DEPTH), (2, SOURCES, HEADS, DEPTH)
ATTENTIONS = {
    "broadcast": (attention(), SHARED),
    "gathered": (attention(gathered), SHARED),
    "tiled": (attention(tiled), SHARED),
    "one head for all": (attention(lambda x: x, groups=1), (2, 1, SOURCES, DEPTH)),
    "stacked queries": (stacked(), (1, GROUPS, SOURCES, DEPTH)),
    "heads last": (heads_last(), LAST),
    "deeper values": (heads_last(DEPTH + 1), LAST),
    "a chosen mask with an empty row": (attention(weigh=chosen(given(ALLOWED))), SHARED),
    "a bias for each head, and a mask": (
        attention(weigh=added(random(HEADS, 1, SOURCES), feed(2, 1, 1, SOURCES))),
        SHARED,
    ),
}


@each_of(ATTENTIONS)
def test_attention_takes_keys_that_are_not_repeated(case):
    nodes = proven(case[0])
    assert only("Attention", nodes).input(1).shape == case[1]
    assert not {"BATCH_MATMUL", "SOFTMAX", "MUL", "BROADCAST_TO", "TILE", "GATHER"} & {node.op for node in nodes}


def as_keras_masks(scores):
    everywhere = op("FILL", op("SHAPE", scores, out="int32", out_type="int32"), True)
    return chosen(op("LOGICAL_AND", everywhere, CAUSAL))(scores)


@pytest.mark.parametrize(
    "weigh", [as_keras_masks, chosen(CAUSAL), zeroed(CAUSAL), added(np.float32(np.where(CAUSAL, 0, -np.inf)))]
)
def test_a_triangular_mask_is_an_option(weigh):
    [node] = proven(attention(weigh=weigh, targets=SOURCES))
    assert node.options.is_causal and node.optional_input(3) is None


def test_a_learnt_bias_of_the_scores_stays_a_parameter():
    model = raised(build(attention(weigh=added(random(1, HEADS, TARGETS, SOURCES, name="bias")))).data)
    assert "Attention" in operators(model) and [value.name for value in parameters(model)] == ["bias"]


def with_its_weights():
    weights = []
    return [attention(weigh=lambda scores: weights.append(softmax(scores)) or weights[0]), weights[0]]


NO_ATTENTIONS = {
    "keys and values shared otherwise": attention(repeat_values=tiled),
    "a mild fill": attention(weigh=chosen(given(ALLOWED), -5.0)),
    "capped scores": attention(weigh=lambda scores: softmax(op("TANH", scores))),
    "a factor behind the mask": attention(weigh=lambda scores: softmax(mul(add(scores, feed(SOURCES)), 2.0))),
    "a factor behind the softmax": attention(weigh=lambda scores: mul(softmax(scores), 2.0)),
    "zeros for an empty row": attention(weigh=zeroed(ALLOWED)),
    "weights that are given too": with_its_weights(),
}


@each_of(NO_ATTENTIONS)
def test_what_is_no_plain_attention_stays(case):
    assert "Attention" not in operators(raised(build(case).data))


@pytest.mark.parametrize(("position", "count"), [(-2, 1), (3, 1), (9, 1), (1, 3), (4, 3)])
def test_a_cache_is_updated_where_the_entries_fit(position, count):
    [node] = proven(updated(feed(2, 3, 6, 4), feed(2, 3, count, 4), 1, 0, given(position), 0))[-1:]
    assert (node.op, node.options.axis) == ("CacheUpdate", 2)


def test_a_position_is_followed_through_floats():
    floats = op("SLICE", op("CAST", given([2, 3, 4]), out="float32"), [0], [1])
    start = op("CAST", concat([0.0], floats, [0.0]), out="int32")
    nodes = proven(op("DYNAMIC_UPDATE_SLICE", feed(1, 8, 2), feed(1, 3, 2), start))
    assert [node.op for node in nodes] == ["SLICE", "CacheUpdate"]


def test_each_row_of_a_batch_has_its_own_position():
    position = given([0])
    run = op("DYNAMIC_UPDATE_SLICE", feed(1, 6, 2), feed(1, 2, 2), concat([0], position, [0]))
    built = build([run, scattered(reshape(position, 1, 1), 1)])
    [(key, feeds)] = calls_of(built)
    rows = [{name: x + np.asarray(step, x.dtype) for name, x in feeds.items()} for step in (0, 3, 7)]
    wants = run_litert(built, [(key, row) for row in rows])
    batch = [(key, {name: np.concatenate([row[name] for row in rows]) for name in feeds})]
    want = {name: np.concatenate([each[name] for each in wants]) for name in wants[0]}
    assert_same_results([want], run_keras(built.data, batch))
    assert_same_results([want], run_torch(built.data, batch))
    assert_same_results([want], run_graph_def(raised(built.data), batch, batch="dynamic"))


def scattered(slots, count, body=lambda old, new: new):
    old, new = feed(), feed()
    layout = {"update_window_dims": [0, 1, 3], "inserted_window_dims": [2], "scatter_dims_to_operand_dims": [2]}
    operands = feed(1, 2, 6, 3), slots, feed(1, 2, count, 3)
    combining = Subgraph([body(old, new)], [old, new])
    return op("STABLEHLO_SCATTER", *operands, **layout, index_vector_dim=1, update_computation_subgraph_index=combining)


def test_scattered_entries_may_repeat_or_lie_outside():
    assert proven(scattered(given([[4], [1], [9], [4], [-1]]), 5))[-1].op == "CacheScatter"
    summing = scattered(given([[4], [1]]), 2, lambda old, new: op("STABLEHLO_ADD", old, new))
    assert "CacheScatter" not in operators(raised(build(summing).data))


def test_an_update_of_two_axes_is_no_cache():
    case = updated(feed(1, 6, 4), feed(1, 2, 2), 0, given(1), given(1))
    assert "CacheUpdate" not in operators(raised(build(case).data))


def ids(*shape):
    return feed(*shape, dtype="int32", low=0, high=6)


def tied(bias=None, other_use=lambda table: [], **options):
    table = random(7, 4)
    x = op("TANH", op("GATHER_ND", table, reshape(ids(2, 3), 2, 3, 1)))
    return [op("FULLY_CONNECTED", x, table, bias, keep_num_dims=True, **options), *other_use(table)]


EMBEDDINGS = {
    "flat": (reshape(op("EMBEDDING_LOOKUP", reshape(ids(2, 3), 6), random(7, 4), out="float32"), 2, 3, 4), "GATHER"),
    "tied": (tied(), "TiedEmbedding TANH TiedDense"),
    "biased": (tied(random(7), fused_activation_function="RELU"), "TiedEmbedding TANH TiedDense ScaleAndOffset RELU"),
    "read otherwise too": (tied(other_use=lambda table: [mul(feed(7, 4), table)]), "GATHER TANH FULLY_CONNECTED MUL"),
}


@each_of(EMBEDDINGS)
def test_embeddings(case):
    assert [node.op for node in proven(case[0])] == case[1].split()


def test_rows_of_a_mask_do_not_become_parameters():
    rows = op("GATHER_ND", np.float32(np.where(np.tri(7), 0, -np.inf)), ids(3, 1))
    assert not parameters(raised(build(rows).data))


def gated(x, axis, parts=2, order=(0, 1)):
    halves = op("SPLIT", axis, x, num_splits=parts, out=parts)
    return mul(op("LOGISTIC", halves[order[1]]), halves[order[0]])


def test_gated_linear_units():
    [plain] = proven(gated(feed(2, 6, 3), 1))
    [between] = proven(op("TRANSPOSE", gated(op("TRANSPOSE", feed(2, 3, 6), [0, 2, 1]), 1), [0, 2, 1]))
    assert [(node.op, node.options.axis) for node in (plain, between)] == [("Glu", 1), ("Glu", 2)]
    for other in (gated(feed(2, 6), 1, order=(1, 0)), gated(feed(2, 6), 1, parts=3)):
        assert "Glu" not in operators(raised(build(other).data))


def test_a_product_with_its_weights_first_is_a_dense_layer():
    turned = reshape(op("TRANSPOSE", feed(2, 5, 4), [2, 0, 1]), 4, 10)
    case = op("TRANSPOSE", reshape(op("BATCH_MATMUL", random(6, 4), turned), 3, 2, 2, 5), [2, 3, 0, 1])
    assert [node.op for node in proven(case)] == ["FULLY_CONNECTED", "RESHAPE"]


DECODER = decoder()


def test_a_decoder_has_only_what_its_author_wrote():
    model = raised(build(DECODER).data)
    assert set(operators(model)) == set(
        "TiedEmbedding RMSNormalization FULLY_CONNECTED RotaryEmbedding CacheUpdate Attention Silu TiedDense"
        " ADD MUL RESHAPE TRANSPOSE RotaryAngles CONCATENATION COS SIN".split()
    )
    assert len(parameters(model)) == 2 + 2 * 9
    for kind, shared in (("RotaryEmbedding", 1), ("RotaryEmbedding", 2), ("CacheUpdate", 2), ("Attention", 3)):
        assert len({node.input(shared) for node in model.nodes() if node.op == kind}) == 1


def test_a_decoder_is_a_keras_file_of_stock_layers():
    built = build(DECODER)
    assert_same_results(run_litert(built), run_keras(built.data, calls_of(built), suffix=".keras"))
    with exported(built.data, ".py") as conversion:
        source = conversion.destination.read_text()
    assert source.count("ReversibleEmbedding") == 1 and "EinsumDense" not in source and "\nclass " not in source


def test_a_decoder_goes_back_with_every_weight_tuned(tmp_path):
    data = build(DECODER).data
    tuned = tuning.tuned_source(data, tmp_path)
    tflite2tf.update(data, tuned, tmp_path / "new.tflite")
    wanted = tuning.read_weights(tuned)
    for name, weight in tuning.keras_weights(tmp_path / "new.tflite").items():
        np.testing.assert_array_equal(weight, wanted[name])


def test_an_export_of_format_2_is_raised_as_it_was():
    model = simplify(tflite2tf.load(build(DECODER).data))
    model.is_raised_as_in_format_2 = True
    assert not {"Attention", "TiedEmbedding", "RotaryEmbedding"} & set(operators(raise_layers(model)))
