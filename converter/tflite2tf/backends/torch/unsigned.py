"""PyTorch stores unsigned integers of more than 8 bits, but has few kernels for them. They are computed in int64."""

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor

_UNSIGNED = (DType.UINT16, DType.UINT32, DType.UINT64)
_TAKE_ANY_TYPE = (
    *"Bitcast Cast ConcatV2 ExpandDims Identity Pack Rank Reshape Shape Size Split Squeeze Transpose Unpack".split(),
    *"Case If Stateless TensorList While".split(),
)
# These would take a uint64 of 2**63 or more for a negative number.
_READ_THE_SIGN = tuple(
    """Abs Arg Bucketize Clip Div Floor Greater Less LowerBound Max Mean Min Mod Relu RightShift Sign TensorScatterM
    TopK Truncate UnsortedSegmentM UpperBound""".split()
)


def lacks_kernel(primitive: Primitive) -> bool:
    return any(x.dtype in _UNSIGNED for x in primitive.inputs) and not primitive.op.startswith(_TAKE_ANY_TYPE)


def computed_in_int64(primitive: Primitive) -> list[Tensor]:
    if primitive.inputs[0].dtype is DType.UINT64 and primitive.op.startswith(_READ_THE_SIGN):
        raise UnsupportedError(f"PyTorch has no form of TensorFlow's {primitive.op} for uint64")
    inputs = [emit.cast(x, _signed(x.dtype)) for x in primitive.inputs]
    signed = Primitive(primitive.scope, primitive.op, inputs, primitive.attrs)
    signed.outputs = [Tensor(signed, y.index, _signed(y.dtype), y.shape) for y in primitive.outputs]
    primitive.scope.nodes.append(signed)
    return [emit.cast(new, old.dtype) for new, old in zip(signed.outputs, primitive.outputs)]


def _signed(dtype: DType) -> DType:
    return DType.INT64 if dtype in _UNSIGNED else dtype
