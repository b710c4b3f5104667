"""Shapes of the nodes inside a lowering, where they follow from the inputs' shapes alone."""

from functools import reduce

from tflite2tf.ir import Shape, dims

_LIKE_FIRST_INPUT = frozenset(
    """Abs BiasAdd Cast Ceil ClipByValue ComplexAbs Cos Cumprod Cumsum Elu Erf Erfc Exp Expm1 FakeQuantWithMinMaxArgs
    FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel Floor Identity Imag Invert IsFinite IsNan LeakyRelu Log
    Log1p LogicalNot LogSoftmax Neg OnesLike Real Reciprocal Relu Relu6 ReverseV2 Rint Round Rsqrt Sigmoid Sign Sin
    Softmax Sqrt Square StopGradient Tanh TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub
    TensorScatterUpdate ZerosLike""".split()
)
BROADCASTING = frozenset(
    """AddV2 Atan2 BitwiseAnd BitwiseOr BitwiseXor Complex DivNoNan Equal FloorDiv FloorMod Greater GreaterEqual
    LeftShift Less LessEqual LogicalAnd LogicalOr Maximum Minimum Mod Mul MulNoNan NotEqual Pow RealDiv RightShift
    SelectV2 SquaredDifference Sub TruncateDiv TruncateMod""".split()
)


def default_shape(op: str, inputs: list[Shape]) -> Shape:
    if op in _LIKE_FIRST_INPUT:
        return inputs[0]
    return reduce(dims.broadcast, inputs) if op in BROADCASTING else None
