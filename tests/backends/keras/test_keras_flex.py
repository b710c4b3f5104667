"""Flex ops in Keras, with settings that no lowering uses, against TensorFlow's own results."""

import inspect

import numpy as np
import pytest
import tensorflow as tf

from tests.support.flex_nodes import flex
from tests.support.keras_runtime import check_keras
from tests.support.models import build, constant, feed, given, random, result
from tests.support.runtimes import calls_of, run_graph_def


def node(name, *operands, **settings):
    """Builds a Flex op with the attrs and result types that TensorFlow gives it. A tuple is one list of operands."""

    def placeholder(operand):
        if isinstance(operand, tuple):
            return [placeholder(each) for each in operand]
        tensor = operand if hasattr(operand, "role") else constant(operand)
        return tf.constant(tensor.data)

    with tf.Graph().as_default() as graph:
        function = getattr(tf.raw_ops, name)
        names = inspect.signature(function).parameters
        function(**dict(zip(names, map(placeholder, operands))), **settings)
    made = graph.get_operations()[-1]
    outputs = [
        result(x.dtype.name, [1 if size is None else size for size in x.shape], fields={"hasRank": True})
        for x in made.outputs
    ]
    flat = [each for operand in operands for each in (operand if isinstance(operand, tuple) else [operand])]
    return flex(name, *flat, out=outputs, **dict(made.node_def.attr))


def image():
    return feed(2, 6, 8, 4)


def planes():
    return feed(2, 4, 6, 8)


def ints(*shape, low=-9, high=9):
    return feed(*shape, dtype="int32", low=low, high=high)


ONES, HALVING = [1, 1, 1, 1], [1, 2, 2, 1]
EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 0, 1, 0, 0]}
TARGET = [2, 12, 16, 3]
UNARY = """Abs Atan Ceil Cos Elu Erf Erfc Exp Expm1 Floor Identity IsFinite IsInf IsNan LogSoftmax MatrixDiag Neg Rank
    Relu Relu6 Rint Round Shape Sigmoid Sign Sin Size Softmax Softplus Softsign Square StopGradient Tanh ZerosLike"""
BINARY = """AddV2 Atan2 DivNoNan Equal FloorDiv FloorMod Greater Less Maximum Minimum Mul NotEqual RealDiv
    SquaredDifference Sub"""
CASES = {
    **{name: node(name, feed(2, 5)) for name in UNARY.split()},
    **{name: node(name, feed(2, 5), feed(2, 5)) for name in BINARY.split()},
    **{name: node(name, feed(2, 3, 4), [1]) for name in ("Sum", "Prod", "Mean", "Max", "Min")},
    **{name: node(name, ints(2, 5), ints(2, 5, low=1)) for name in ("BitwiseAnd", "LeftShift", "TruncateDiv")},
    "Sum, kept": node("Sum", feed(2, 3, 4), [1], keep_dims=True),
    "Mean of integers": node("Mean", ints(2, 7), [1]),
    "MulNoNan": node("MulNoNan", given([[np.inf, 2.0, np.nan]]), given([[0.0, 3.0, 0.0]])),
    "Conv2D": node("Conv2D", image(), random(3, 3, 4, 5), strides=HALVING, padding="SAME"),
    "Conv2D, NCHW": node("Conv2D", planes(), random(3, 3, 4, 5), strides=ONES, padding="VALID", data_format="NCHW"),
    "Conv2D, dilated": node("Conv2D", image(), random(2, 2, 4, 5), strides=ONES, padding="SAME", dilations=HALVING),
    "Conv2D, explicit": node("Conv2D", image(), random(3, 3, 4, 5), strides=HALVING, **EXPLICIT),
    "Conv2D, grouped": node("Conv2D", image(), random(3, 3, 2, 6), strides=ONES, padding="SAME"),
    "Conv3D": node("Conv3D", feed(1, 4, 5, 6, 2), random(2, 2, 2, 2, 3), strides=[1, 2, 1, 2, 1], padding="SAME"),
    "Depthwise": node("DepthwiseConv2dNative", image(), random(3, 3, 4, 2), strides=HALVING, padding="SAME"),
    "Depthwise, explicit": node("DepthwiseConv2dNative", image(), random(3, 3, 4, 2), strides=ONES, **EXPLICIT),
    "transposed": node("Conv2DBackpropInput", TARGET, random(3, 3, 3, 4), image(), strides=HALVING, padding="SAME"),
    "transposed, explicit": node(
        "Conv2DBackpropInput", TARGET, random(3, 3, 3, 4), image(), strides=HALVING, **EXPLICIT
    ),
    "MaxPool": node("MaxPool", image(), ksize=[1, 3, 2, 1], strides=HALVING, padding="SAME"),
    "MaxPool, explicit": node("MaxPool", image(), ksize=HALVING, strides=HALVING, **EXPLICIT),
    "MaxPool, channels": node("MaxPool", image(), ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID"),
    "AvgPool, NCHW": node("AvgPool", planes(), ksize=[1, 1, 3, 3], strides=ONES, padding="SAME", data_format="NCHW"),
    "BiasAdd": node("BiasAdd", image(), random(4)),
    "BiasAdd, NCHW": node("BiasAdd", feed(2, 4, 3, 4), random(4), data_format="NCHW"),
    "LRN": node("LRN", image(), depth_radius=1, alpha=0.3),
    "LeakyRelu": node("LeakyRelu", image(), alpha=0.3),
    "ResizeBilinear": node("ResizeBilinear", image(), [9, 5]),
    "ResizeBilinear, corners": node("ResizeBilinear", image(), [9, 5], align_corners=True),
    "ResizeNearestNeighbor": node("ResizeNearestNeighbor", image(), [9, 5], half_pixel_centers=True),
    "SpaceToDepth": node("SpaceToDepth", image(), block_size=2),
    "DepthToSpace": node("DepthToSpace", image(), block_size=2),
    "SpaceToBatchND": node("SpaceToBatchND", image(), [2], [[1, 1]]),
    "BatchToSpaceND": node("BatchToSpaceND", image(), [2], [[1, 0]]),
    "MatMul": node("MatMul", feed(3, 3), feed(3, 3), transpose_b=True),
    "BatchMatMulV2": node("BatchMatMulV2", feed(2, 3, 3), feed(2, 3, 3)),
    "Cumsum": node("Cumsum", feed(2, 5), 1),
    "Cumprod": node("Cumprod", feed(2, 5), 1, reverse=True, exclusive=True),
    "ArgMax": node("ArgMax", feed(2, 5), 1),
    "TopKV2": node("TopKV2", feed(2, 5), 3),
    "Cast": node("Cast", feed(2, 5), DstT=tf.int32),
    "Bucketize": node("Bucketize", feed(2, 5), boundaries=[-1, 0.5]),
    "ClipByValue": node("ClipByValue", feed(2, 5), -0.3, 0.7),
    "FakeQuant": node("FakeQuantWithMinMaxVars", feed(2, 5), -1.3, 0.9, num_bits=4),
    "Select": node("Select", feed(2, dtype="bool"), feed(2, 5), feed(2, 5)),
    "AddN": node("AddN", (feed(2, 5), feed(2, 5))),
    "ConcatV2": node("ConcatV2", (feed(2, 5), feed(2, 3)), 1),
    "Pack": node("Pack", (feed(2, 5), feed(2, 5)), axis=-1),
    "Unpack": node("Unpack", feed(2, 3), num=3, axis=1),
    "Split": node("Split", 1, feed(2, 6), num_split=2),
    "SplitV": node("SplitV", feed(2, 6), [1, -1], 1, num_split=2),
    "Squeeze": node("Squeeze", feed(2, 1, 3, 1)),
    "Squeeze, listed": node("Squeeze", feed(2, 1, 3, 1), axis=[1]),
    "Reshape": node("Reshape", feed(2, 6), [2, -1, 3]),
    "Transpose": node("Transpose", image(), [0, 2, 3, 1]),
    "ReverseV2": node("ReverseV2", image(), [1, -1]),
    "Tile": node("Tile", feed(2, 3), [1, 2]),
    "BroadcastTo": node("BroadcastTo", feed(2, 1), [2, 3]),
    "PadV2": node("PadV2", feed(2, 3), [[0, 0], [1, 2]], 0.3),
    "MirrorPad": node("MirrorPad", image(), [[0, 0], [1, 2], [2, 0], [0, 0]], mode="SYMMETRIC"),
    "Slice": node("Slice", image(), [0, 1, 2, 0], [-1, 2, -1, 3]),
    "StridedSlice": node(
        "StridedSlice", image(), [0, 0, 5, 1], [0, 0, 0, 2], [1, 1, -2, 1], ellipsis_mask=1, new_axis_mask=2
    ),
    "StridedSlice, shrunk": node("StridedSlice", image(), [0, -1], [0, 0], [1, 1], end_mask=1, shrink_axis_mask=2),
    "GatherV2": node("GatherV2", feed(2, 5, 3), ints(2, 4, low=0, high=4), 1, batch_dims=1),
    "GatherNd": node("GatherNd", feed(3, 3, 2), ints(4, 2, low=0, high=2)),
    "OneHot": node("OneHot", ints(2, 3, low=-1, high=4), 4, 2.0, -1.0, axis=1),
    "ScatterNd": node("ScatterNd", ints(4, 2, low=0, high=2), feed(4), [3, 3]),
    **{
        name: node(name, feed(3, 3, 2), given([[0, 1], [2, 2], [1, 0]]), feed(3, 2))
        for name in ("TensorScatterUpdate", "TensorScatterAdd", "TensorScatterMax")
    },
    "SparseToDense": node("SparseToDense", given([1, 3]), [5], feed(2), 0.5),
    "SegmentSum": node("SegmentSum", feed(4, 2), [0, 0, 1, 3]),
    "UnsortedSegmentMax": node("UnsortedSegmentMax", feed(4, 2), given([2, 0, -1, 2]), 3),
    "ReverseSequence": node("ReverseSequence", feed(2, 5), given([3, 5]), seq_dim=1),
    "MatrixSetDiag": node("MatrixSetDiag", feed(2, 3, 4), feed(2, 3)),
    "LowerBound": node("LowerBound", given([[-1.0, 0.0, 1.0]]), feed(1, 5)),
    "Unique": node("Unique", ints(9, low=0, high=3)),
    "Where": node("Where", feed(2, 5, dtype="bool")),
    "Roll": node("Roll", feed(2, 5), 1, 1),
}


@pytest.mark.parametrize("name", CASES)
def test_it_computes_what_tensorflow_does(name):
    built = build(CASES[name])
    calls = calls_of(built)
    check_keras(built.data, calls, run_graph_def(built.data, calls))
