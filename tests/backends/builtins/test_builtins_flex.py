"""Each Flex op that has a builtin form, against TensorFlow's own kernel."""

import inspect

import numpy as np
import pytest
import tensorflow as tf

from tests.support.builtins_only import check_built, refusal_of, rewritten, run_file
from tests.support.custom import every_size_dynamic
from tests.support.flex_nodes import flex
from tests.support.model_parts import Tensor
from tests.support.models import build, constant, feed, given, random, result
from tests.support.runtimes import calls_of
from tflite2tf.backends.tflite.builtins.scope import TRANSLATIONS
from tflite2tf.errors import UnsupportedError


class Row:
    """One op. A tuple among its operands is a list of tensors."""

    def __init__(self, name, *operands, checked=slice(None), **attrs):
        self.name, self.attrs, self.checked = name, attrs, checked
        self.groups = [tuple(map(_tensor, x)) if isinstance(x, tuple) else _tensor(x) for x in operands]

    def _call(self, make):
        function = getattr(tf.raw_ops, self.name)
        names = inspect.signature(function).parameters
        inputs = [list(map(make, x)) if isinstance(x, tuple) else make(x) for x in self.groups]
        return tf.nest.flatten(function(**dict(zip(names, inputs)), **self.attrs))

    def case(self):
        """The model's outputs, and TensorFlow's results for them."""
        wants = [y.numpy() for y in self._call(lambda x: tf.constant(x.data))]
        with tf.Graph().as_default():
            attrs = self._call(lambda x: tf.constant(x.data))[0].op.node_def.attr
        operands = [x for group in self.groups for x in (group if isinstance(group, tuple) else [group])]
        outputs = flex(self.name, *operands, out=[result(str(np.asarray(y).dtype)) for y in wants], **attrs)
        return outputs[self.checked], wants[self.checked]


def _tensor(operand):
    return operand if isinstance(operand, Tensor) else constant(operand)


def rows(names, *operands, **attrs):
    return [Row(name, *operands, **attrs) for name in names.split()]


def table(cases):
    return pytest.mark.parametrize("row", cases, ids=[row.name for row in cases])


def whole(*shape, low=-9, high=9, dtype="int32"):
    return feed(*shape, dtype=dtype, low=low, high=high)


def sliced(begin, end, strides, **masks):
    return Row("StridedSlice", feed(3, 4, 5, 2), begin, end, strides, **masks)


def windowed(name, *operands, size=(2, 3), strides=(2, 2), **attrs):
    sizes = {"ksize": [1, *size, 1]} if "Pool" in name else {}
    return [Row(name, *operands, strides=[1, *strides, 1], padding=p, **sizes, **attrs) for p in ("SAME", "VALID")]


def pool_gradient(padding):
    x = given(random(2, 5, 7, 3, dtype="int32", low=-3, high=0).data.astype(np.float32))  # it has ties
    attrs = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": padding}
    y = given(tf.raw_ops.MaxPool(input=x.data, **attrs).numpy())
    return Row("MaxPoolGrad", x, y, feed(*y.shape), **attrs)


X, Y, POSITIVE, FRACTION = feed(2, 3), feed(4, 1, 3), feed(2, 3, low=1.1, high=3), feed(2, 3, low=-0.9, high=0.9)
WITH_ZEROS, SPECIAL = given([[0.0, 1.5, -2.0]]), given([0.0, np.inf, -np.inf, np.nan, 3e38])
MASK, IMAGE, VOLUME = feed(2, 3, dtype="bool"), feed(2, 7, 8, 4), feed(2, 5, 6, 7, 2)
STATISTICS = (feed(4), feed(4), feed(4), feed(4, low=0.5))
BOXES = given([[0.1, 0.2, 0.8, 0.7], [0.9, -0.2, 0.3, 1.3], [0.0, 0.0, 1.0, 1.0]])
PLACES = given([[1, 0], [0, 2], [1, 0]])

ELEMENTWISE = [
    *rows("Abs Ceil Cos Elu Exp Floor Neg Rint Round Sigmoid Sign Sin Tanh Square Relu Relu6 LeakyRelu", X),
    *rows("Identity Snapshot StopGradient ZerosLike OnesLike Softmax LogSoftmax", X),
    *rows("Log Rsqrt Sqrt Reciprocal Inv", POSITIVE),
    *rows("Add AddV2 Sub Mul Div RealDiv FloorDiv FloorMod Mod TruncateMod Maximum Minimum Atan2", Y, X),
    *rows("SquaredDifference Equal NotEqual Greater GreaterEqual Less LessEqual", Y, X),
    *rows("FloorDiv FloorMod Div Mod TruncateMod", whole(2, 6), given([2, -2, 3, -4, 5, -7])),
    *rows("DivNoNan MulNoNan", X, WITH_ZEROS),
    *rows("Xdivy Xlogy", WITH_ZEROS, given([0.0, 2.0, 3.0])),
    *rows("IsNan IsInf IsFinite", SPECIAL),
    *rows("LogicalAnd LogicalOr", MASK, feed(3, dtype="bool")),
    Row("LogicalNot", MASK),
    Row("Pow", POSITIVE, Y),
    Row("SelectV2", MASK, X, Y),
    Row("Select", given([True, False]), X, POSITIVE),
    Row("AddN", (X, POSITIVE, X)),
    Row("ClipByValue", X, -0.5, 1.0),
    Row("EnsureShape", X, shape=[2, 3]),
    *(Row("Cast", POSITIVE, DstT=dtype) for dtype in ("int32", "uint8", "bool", "float16", "float64", "int64")),
    Row("Cast", whole(6, low=-900, high=900), DstT="int8"),
    *rows("Real Imag ComplexAbs", feed(2, 3, dtype="complex64")),
]
REARRANGING = [
    *rows("Shape Size", IMAGE, out_type="int64"),
    Row("Rank", IMAGE),
    Row("Reshape", IMAGE, np.int64([4, -1])),
    Row("ExpandDims", X, -2),
    Row("Squeeze", Y, axis=[1]),
    Row("Transpose", feed(2, 1, 3, 2, 1, 2, 3), [6, 0, 5, 1, 4, 2, 3]),
    Row("Transpose", Y, given([2, 0, 1])),
    Row("ConcatV2", (X, POSITIVE), -1),
    Row("Pack", (X, POSITIVE), axis=-2),
    Row("Pad", X, [[1, 0], [2, 3]]),
    Row("PadV2", X, np.int64([[1, 0], [2, 3]]), 4.0),
    *(Row("MirrorPad", X, [[1, 0], [2, 1]], mode=mode) for mode in ("REFLECT", "SYMMETRIC")),
    Row("Tile", X, [2, 3]),
    Row("BroadcastTo", Y, [2, 4, 5, 3]),
    Row("BroadcastArgs", given([4, 1, 3]), given([2, 1])),
    Row("Fill", given([2, 3]), given(1.5)),
    Row("Range", given(np.int64(2)), np.int64(11), np.int64(3)),
    Row("OneHot", given([[0, 3, -1]]), 4, 2.0, -1.0, axis=1),
    Row("ReverseV2", IMAGE, [0, -2]),
    *(Row("MatrixBandPart", IMAGE, np.int64(low), np.int64(high)) for low, high in ((-1, 0), (1, 2))),
    Row("Slice", IMAGE, [0, 1, 2, 0], [-1, 3, 2, 4]),
    sliced([1, -1], [3, 0], [1, -2]),
    sliced([0, -1], [0, 0], [1, 1], ellipsis_mask=1, shrink_axis_mask=2),
    sliced(
        [1, 0, 0, 1, 0], [2, 0, 0, 0, 0], [1] * 5, shrink_axis_mask=1, new_axis_mask=18, ellipsis_mask=4, end_mask=8
    ),
    sliced([0, 1, 0, 0, 1], [2, 3, 0, 4, 2], [1] * 5, ellipsis_mask=4),
    sliced(np.int64([1, 0]), np.int64([2**62, 0]), np.int64([1, -1]), begin_mask=2, end_mask=2),
    Row("Split", 2, IMAGE, num_split=4),
    Row("SplitV", IMAGE, [2, -1, 1], -3, num_split=3),
    Row("Unpack", X, num=3, axis=-1),
    Row("Roll", IMAGE, [3, -9, 4], [1, -2, 3]),
    Row("Roll", X, given(4), 1),
    Row("GatherV2", IMAGE, whole(2, 3, low=0, high=6), 2, batch_dims=1),
    Row("Gather", X, given([1, 1, 0])),
    Row("GatherNd", IMAGE, PLACES),
    Row("Where", MASK),
    Row("ScatterNd", PLACES, feed(3, 2), [2, 3, 2]),
    *rows("TensorScatterAdd TensorScatterSub TensorScatterUpdate", feed(2, 3, 2), PLACES, feed(3, 2)),
    *rows("DepthToSpace SpaceToDepth", feed(2, 4, 6, 8), block_size=2),
]
REDUCING = [
    *rows("Max Mean Min Prod Sum", Y, [0, -1], keep_dims=True),
    *rows("All Any", MASK, 1),
    *rows("ArgMax ArgMin", IMAGE, -2),
    Row("Cumsum", X, 1, exclusive=True, reverse=True),
    Row("TopKV2", IMAGE, 2),
    *(Row(f"UnsortedSegment{kind}", Y, given([1, 0, -1, 1]), 2) for kind in ("Max", "Min", "Prod", "Sum")),
    Row("MatMul", X, feed(4, 2), transpose_a=True, transpose_b=True),
    Row("BatchMatMulV2", feed(2, 1, 3, 4), feed(3, 5, 4), adj_y=True),
    Row("BatchMatMulV3", feed(3, 4), feed(2, 4, 5), Tout="float32"),
    Row("BatchMatMul", feed(2, 4, 3), feed(2, 4, 5), adj_x=True),
    Row("Einsum", (feed(2, 3, 4, 5), feed(2, 6, 4, 5)), equation="aecd,abcd->acbe"),
    Row("Einsum", (feed(2, 1, 3, 4), feed(5, 4, 6, 2)), equation="...ab,...bcd->...ca"),
    Row("Einsum", (IMAGE,), equation="abcd->db"),
    Row("RFFT", feed(3, 20), [16]),
    Row("RFFT2D", feed(2, 4, 8), [4, 8]),
]
LAYERS = [
    *windowed("Conv2D", IMAGE, random(3, 2, 4, 5)),
    *windowed("Conv2D", IMAGE, feed(3, 2, 2, 6), strides=(1, 1), dilations=[1, 2, 3, 1]),
    Row(
        "Conv2D",
        IMAGE,
        feed(3, 2, 4, 5),
        strides=[1] * 4,
        padding="EXPLICIT",
        explicit_paddings=[0, 0, 1, 2, 0, 3, 0, 0],
    ),
    *windowed("DepthwiseConv2dNative", IMAGE, random(3, 2, 4, 2)),
    *windowed("Conv3D", VOLUME, random(2, 3, 2, 2, 4), strides=(1, 2, 3)),
    *windowed("Conv2DBackpropInput", [2, 8, 9, 5], random(2, 3, 5, 4), feed(2, 4, 3, 4), strides=(2, 3)),
    *rows("BiasAdd BiasAddV1", IMAGE, feed(4)),
    Row("BiasAdd", IMAGE, feed(7), data_format="NCHW"),
    *windowed("AvgPool", IMAGE),
    *windowed("MaxPool", IMAGE),
    *windowed("AvgPool3D", VOLUME, size=(2, 3, 2), strides=(2, 1, 3)),
    *windowed("MaxPool3D", VOLUME, size=(2, 3, 2), strides=(2, 1, 3)),
    *rows("FusedBatchNorm FusedBatchNormV2", IMAGE, *STATISTICS, exponential_avg_factor=0.25),
    Row("FusedBatchNormV3", IMAGE, *STATISTICS, checked=slice(5)),
    Row("FusedBatchNormV3", feed(2, 4, 3, 5), *STATISTICS, is_training=False, data_format="NCHW", checked=slice(1)),
    *rows("ResizeBilinear ResizeNearestNeighbor", IMAGE, [9, 5], half_pixel_centers=True),
    Row("ResizeBilinear", whole(1, 3, 4, 2, dtype="int8"), [4, 7], align_corners=True),
    *windowed("ExtractImagePatches", IMAGE, ksizes=[1, 2, 3, 1], rates=[1, 2, 1, 1]),
    Row("CropAndResize", IMAGE, BOXES, given([1, 0, 1]), [3, 5], extrapolation_value=9.0),
    Row("CropAndResize", IMAGE, BOXES, given([1, 0, 1]), [4, 1], method="nearest"),
]
GRADIENTS = [
    *rows("ReluGrad Relu6Grad SigmoidGrad TanhGrad", X, feed(2, 3, low=-4, high=9)),
    Row("BiasAddGrad", IMAGE),
    Row("BroadcastGradientArgs", given([1, 4, 1, 3]), given([5, 1])),
    Row("BroadcastGradientArgs", given([1, 4]), given([1, 4])),
    Row("BroadcastGradientArgs", given([1, 4]), given([4])),
    *map(pool_gradient, ("SAME", "VALID")),
    *windowed("Conv2DBackpropFilter", feed(2, 8, 9, 5), [2, 3, 5, 4], feed(2, 4, 3, 4), strides=(2, 3)),
    Row("Conv2DBackpropFilter", IMAGE, [3, 3, 4, 2], feed(2, 7, 8, 2), strides=[1] * 4, padding="SAME"),
    *rows("FusedBatchNormGrad FusedBatchNormGradV2", feed(2, 7, 8, 4), IMAGE, *STATISTICS[1:], checked=slice(3)),
    Row("FusedBatchNormGradV3", feed(2, 7, 8, 4), IMAGE, *STATISTICS[1:], 0.0, is_training=False, checked=slice(3)),
]
ROWS = [*ELEMENTWISE, *REARRANGING, *REDUCING, *LAYERS, *GRADIENTS]

_SPREAD = np.float32(10.0) ** np.linspace(-9, 1.5, 200, dtype=np.float32)
_BOTH_SIGNS = np.concatenate([-_SPREAD, [0], _SPREAD], dtype=np.float32)
FUNCTIONS = [
    *rows("Atan Asinh Cosh Erf Expm1 Selu Sinh Softplus Softsign", given(_BOTH_SIGNS)),
    *rows("Acos Asin Atanh Log1p Tan", given(_BOTH_SIGNS[abs(_BOTH_SIGNS) < 1])),
    *rows("Acosh Asinh Log1p Softplus Erf Atan Selu", given(np.float32([1, 1.0001, 1.5, 5000, 1e20, 1e37]))),
    Row("Erfc", given(_BOTH_SIGNS[_BOTH_SIGNS < 6])),
]
RANDOM = rows("RandomUniform RandomStandardNormal", [4000], dtype="float32", seed=3, seed2=4)


def _dynamic(tensor):
    """The last size of a tensor of integers stays, as it may tell a rank."""
    tensor = every_size_dynamic(tensor)
    return tensor.but(dynamic=tensor.dynamic[:-1]) if tensor.dtype.startswith("int") else tensor


@table(ROWS)
def test_agrees_with_tensorflow(row):
    outputs, wants = row.case()
    check_built(build(outputs), *wants)
    check_built(build(outputs, _dynamic), *wants)


@table(FUNCTIONS)
def test_functions_are_precise_for_small_and_large_numbers(row):
    built = build(row.case()[0])
    (want,) = Row(row.name, row.groups[0].data.astype(np.float64)).case()[1]
    for resolver in ("BUILTIN_REF", "AUTO"):
        (got,) = run_file(rewritten(built.data), calls_of(built), resolver)[0].values()
        np.testing.assert_allclose(got, want, rtol=1e-5)


@table(RANDOM)
def test_random_numbers_have_tensorflows_distribution(row):
    outputs, (want,) = row.case()
    built = build(outputs)
    (got,) = run_file(rewritten(built.data), calls_of(built), "BUILTIN_REF")[0].values()
    np.testing.assert_allclose([got.mean(), got.std()], [want.mean(), want.std()], atol=0.06)


def test_every_translation_has_a_row():
    assert set(TRANSLATIONS) == {row.name for row in (*ROWS, *FUNCTIONS, *RANDOM)}


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint8", "int32", "int64", "bool"])
def test_another_type_is_right_or_refused(dtype):
    """A kernel that lacks a type says so only when the model runs."""
    converted = 0
    for row in {row.name: row for row in reversed(ELEMENTWISE + REARRANGING + REDUCING)}.values():
        try:
            outputs, wants = _retyped(row, dtype).case()
        except (tf.errors.OpError, TypeError, ValueError):  # TensorFlow lacks it too
            continue
        if dtype == "float16":  # TensorFlow rounds after each of its own steps
            precise = _retyped(row, "float32").case()[1]
            wants = [new.astype(old.dtype) for old, new in zip(wants, precise)]
        try:
            check_built(build(outputs), *wants)
        except UnsupportedError:
            continue
        converted += 1
    assert converted > 20


def _retyped(row, dtype):
    """The row with small whole numbers, which every type holds, in place of its floats."""

    def retyped(x):
        if isinstance(x, tuple):
            return tuple(map(retyped, x))
        if x.dtype != "float32":
            return x
        data = np.abs(np.nan_to_num(x.data).clip(-3, 3).round()) + (dtype != "bool")
        return constant(data, dtype).but(role=x.role)

    return Row(row.name, *map(retyped, row.groups), **row.attrs)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (Row("MatrixInverse", feed(3, 3)), "LiteRT has no form of TensorFlow's MatrixInverse"),
        (Row("Exp", feed(3, dtype="float64")), "LiteRT's EXP has no kernel for float64"),
        (Row("Pad", feed(1, 1, 1, 1, 1, 2), [[0, 1]] * 6), "LiteRT's PAD takes at most 5 axes, and not 6"),
        (Row("ConcatV2", (X, X), given(0)), "its axis must be a constant"),
        (Row("RFFT", feed(12), [12]), "only lengths that are powers of two"),
        (Row("Einsum", (feed(3, 3),), equation="aa->a"), "no form of the equation 'aa->a'"),
        (Row("Equal", X, X, incompatible_shape_error=False), "with incompatible_shape_error False"),
    ],
)
def test_refusals(row, reason):
    refusal = refusal_of(build(row.case()[0]).data)
    assert refusal.startswith(f'subgraph 0, op 0, CUSTOM "Flex{row.name}": ')
    assert reason in refusal
