import numpy as np
import pytest

import tflite2tf
from tests.lowering.plain.test_control_flow import doubled, loop
from tests.support.cases import erased
from tests.support.models import build, feed, op, result
from tests.support.text_models import operators, parse
from tflite2tf import ShapeError
from tflite2tf.ir import DType, Symbol
from tflite2tf.ir.dims import format_shape
from tflite2tf.ops import define
from tflite2tf.passes import fold_constants, infer_shapes, propagate_dtypes, remove_dead_nodes
from tflite2tf.passes.pipeline import run_pass
from tflite2tf.runtimes.worker import LITERT

SIZES = """
x = input float32[?,?,6,3]
size = SHAPE(x, out_type=int32)
batch = STRIDED_SLICE(size, [0], [1], [1], shrink_axis_mask=1)
height = STRIDED_SLICE(size, [1], [2], [1], shrink_axis_mask=1)
image = SLICE(size, [1], [2])
"""


@pytest.mark.parametrize(
    ("lines", "shape"),
    [
        ("target = PACK(batch, height, 18, values_count=3); y = RESHAPE(x, target)", "[N,N2,18]"),
        ("target = PACK(batch, -1, values_count=2); y = RESHAPE(x, target)", "[N,18*N2]"),
        ("rows = MUL(batch, height); target = PACK(rows, -1, values_count=2); y = RESHAPE(x, target)", "[N*N2,18]"),
        ("rows = RESHAPE(x, [-1, 3]); y = RESHAPE(rows, size)", "[N,N2,6,3]"),
        ("target = CONCATENATION(image, [5], axis=0); y = FILL(target, 1.0)", "[N2,6,5]"),
        ("twice = MUL(image, 2); y = RESIZE_BILINEAR(x, twice)", "[N,2*N2,12,3]"),
        ("twice = ADD(image, image); half = FLOOR_DIV(twice, 2); y = RESIZE_NEAREST_NEIGHBOR(x, half)", "[N,N2,6,3]"),
        ("more = ADD(image, 1); y = RESIZE_BILINEAR(x, more)", "[N,?,7,3]"),
        ("y = MAX_POOL_2D(x, padding=SAME, stride_h=2, stride_w=2, filter_height=2, filter_width=2)", "[N,?,3,3]"),
        ("swapped = TRANSPOSE(x, [1, 0, 2, 3]); y = ADD(x, swapped)", "[?,?,6,3]"),
        ("merged = UNSORTED_SEGMENT_PROD(size, [0, 0, 1, 1], 2); y = RESHAPE(x, merged)", "[N*N2,18]"),
        ("y = SQUEEZE(x)", "[...]"),
    ],
)
def test_sizes_are_followed(lines, shape):
    model = parse(SIZES + lines.replace("; ", "\n") + "\nreturn y")
    assert format_shape(model.graphs[0].outputs[0].shape) == shape


def test_sizes_are_followed_through_splits():
    size = op("SHAPE", feed(2, 3, 4, 5, dynamic=(1, 2)), out="int32", out_type="int32")
    halves = op("SPLIT", 0, size, out=2, num_splits=2)
    parts = op("SPLIT_V", size, [1, -1, 0], -1, out=3, num_splits=3)
    model = tflite2tf.load(build([op("FILL", part, 1.0) for part in halves + parts]).data)
    shapes = [format_shape(value.shape) for value in model.graphs[0].outputs]
    assert shapes == ["[2,N]", "[N2,5]", "[2]", "[N,N2,5]", "[]"]


def top_k(x):
    return tflite2tf.load(build(op("TOPK_V2", x.but(name="scores"), 20, out=["float32", "int32"])).data)


def test_top_k_keeps_the_symbol():
    graph = top_k(feed(1, 1, 21, dynamic=(1,))).graphs[0]
    size = graph.inputs[0].shape[1]
    assert isinstance(size, Symbol)
    assert [value.shape for value in graph.outputs] == [(1, size, 20)] * 2


@pytest.mark.parametrize(
    ("shape", "message"),
    [((1, 2, 3, 4), r'k is 20, but the last axis of input "scores" \[1,2,3,4\] has size 4'), ((), "scalar: k is 20")],
)
def test_top_k_of_too_few_is_an_error(shape, message):
    with pytest.raises(ShapeError, match=f"op 0, TOPK_V2: .*{message}"):
        top_k(feed(*shape))


def test_an_unknown_rank_stays_unknown():
    assert [value.shape for value in top_k(feed(fields={"hasRank": False})).graphs[0].outputs] == [None, None]


def test_a_loop_variable_gets_a_shape_that_holds_on_every_turn():
    model = infer_shapes(propagate_dtypes(erased(tflite2tf.load(build(loop(2, doubled, feed(2, 3))).data))))
    assert model.graphs[0].outputs[0].shape == (None, 3)
    assert all(value.dtype is not None for graph in model.graphs for value in graph.values())


def test_every_erased_type_comes_back_as_litert_allocates_it():
    x = feed(2, 5, 4)
    size, (best, where) = op("SHAPE", x, out="int64", out_type="int64"), op("TOPK_V2", x, 3, out=["float32", "int32"])
    codes = op("QUANTIZE", op("SELECT_V2", op("GREATER", best, 0.0), best, 0.5), out=result("int8", scale=0.1))
    winner = op("ARG_MAX", op("DEQUANTIZE", codes, out="float32"), 1, out="int64", output_type="int64")
    built = build([op("ADD", winner, size), op("CAST", where, out="uint8")])
    model = infer_shapes(propagate_dtypes(erased(tflite2tf.load(built.data))))
    values = [value for node in model.nodes() for value in node.outputs]
    LITERT.call("load", "test", built.data, "BUILTIN_REF", True)
    allocated = LITERT.call("invoke", "test", 0, {0: x.data}, [value.origin.tensor for value in values])
    assert [(v.dtype, v.shape) for v in values] == [
        (DType.of(allocated[v.origin.tensor]), allocated[v.origin.tensor].shape) for v in values
    ]


def test_a_stale_shape_is_reported_and_overruled():
    model = tflite2tf.load(build(op("ABS", feed(1, 7), out=result(shape=(1, 8), name="y"))).data)
    assert model.graphs[0].outputs[0].shape == (1, 7)
    assert model.warnings == ['subgraph 0, op 0, ABS: the file records "y" as float32[1,8], but it is float32[1,7]']


def test_static_shape_arithmetic_folds_and_dynamic_does_not():
    lines = "target = PACK(batch, -1, values_count=2)\ny = RESHAPE(x, target)\nreturn y"
    static = remove_dead_nodes(fold_constants(parse(SIZES.replace("?,?", "2,?") + lines)))
    assert operators(static) == ["RESHAPE"]
    np.testing.assert_array_equal(static.graphs[0].nodes[-1].input(1).constant.numpy(), [2, -1])
    assert operators(remove_dead_nodes(fold_constants(parse(SIZES + lines)))) == [
        "SHAPE",
        "STRIDED_SLICE",
        "PACK",
        "RESHAPE",
    ]


def test_an_operator_cannot_be_defined_without_its_rules():
    with pytest.raises(TypeError, match="shape"):
        define("NEW", "input", dtype=lambda node: DType.BOOL)


def test_the_verifier_names_the_pass_that_broke_the_graph():
    def drop_first_node(model):
        del model.graphs[0].nodes[0]

    with pytest.raises(AssertionError, match=r'drop_first_node.*NEG: reads "a"'):
        run_pass(parse("x = input float32[2]\na = ABS(x)\nb = NEG(a)"), drop_first_node)
