"""Flex ops: TensorFlow nodes, embedded whole. Types follow from TensorFlow's definition of the op."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from flatbuffers import flexbuffers
from google.protobuf.message import DecodeError

from tflite2tf.errors import ShapeError
from tflite2tf.ir import DType, Node, Shape, Value, dims
from tflite2tf.ops.flex_policy import PREFIX
from tflite2tf.ops.registry import ANY_FLEX, DEFINITIONS, OpDef
from tflite2tf.ops.rules import broadcast_shape
from tflite2tf.ops.tensor_lists import list_output_shapes, recorded_rank
from tflite2tf.ops.traits import UNKNOWN, Axes
from tflite2tf.text.quoting import quoted
from tflite2tf_schema.tensorflow import message, op_definitions

_TYPE_NAMES = {"FLOAT": "FLOAT32", "DOUBLE": "FLOAT64", "HALF": "FLOAT16"}
_ELEMENTWISE = """
    Abs Acos Acosh Add AddN AddV2 Asin Asinh Atan Atan2 Atanh BesselI0e BesselI1e BitwiseAnd BitwiseOr BitwiseXor
    Bucketize Cast Ceil CheckNumerics Complex ComplexAbs Conj Cos Cosh Digamma Div DivNoNan Elu Erf Erfc Erfinv Exp
    Expm1 Floor FloorDiv FloorMod Greater GreaterEqual Identity Igamma Igammac Imag Inv Invert IsFinite IsInf IsNan
    LeakyRelu LeftShift Less LessEqual Lgamma Log Log1p LogicalAnd LogicalNot LogicalOr Maximum Minimum Mod Mul
    MulNoNan Neg OnesLike Pow Real RealDiv Reciprocal Relu Relu6 RightShift Rint Round Rsqrt SelectV2 Selu Sigmoid
    Sign Sin Sinh Softplus Softsign Sqrt Square SquaredDifference StopGradient Sub Tan Tanh TruncateDiv TruncateMod
    Xdivy Xlog1py Xlogy ZerosLike
""".split()


class FlexOptions(NamedTuple):
    op: str
    attrs: dict[str, Any]  # `AttrValue` messages, with the defaults filled in


def _decode(data: bytes) -> FlexOptions:
    """A FlexBuffer vector of the op's name and its NodeDef. Devices and attrs such as `_class` are left behind."""
    root = flexbuffers.GetRoot(data)
    serialized = (root.AsTypedVector if root.IsTypedVector else root.AsVector)[1]
    try:
        embedded = message("NodeDef").FromString(bytes(serialized.AsStringBytes))
    except DecodeError as error:
        raise ValueError("its TensorFlow node is damaged") from error
    declared = op_definitions()[embedded.op].attr
    defaults = {attr.name: attr.default_value for attr in declared if attr.HasField("default_value")}
    given = {name: embedded.attr[name] for name in sorted(embedded.attr) if not name.startswith("_")}
    return FlexOptions(embedded.op, defaults | given)


def _dtype(code: int) -> DType | None:
    found = message("TensorProto").DESCRIPTOR.fields_by_name["dtype"].enum_type.values_by_number.get(code)
    name = found.name.removeprefix("DT_") if found else ""
    return DType.__members__.get(_TYPE_NAMES.get(name, name))


def _attr(node: Node, name: str) -> Any:
    if name not in node.options.attrs:
        raise ShapeError(f"its TensorFlow node lacks the attr {name}")
    return node.options.attrs[name]


def argument_types(node: Node, arguments: Sequence[Any], count: int, side: str) -> list[list[int]]:
    """TensorFlow's type codes for each of the op's input or output arguments, which must make `count` tensors."""
    groups = []
    for arg in arguments:
        if arg.type_list_attr:
            groups.append(list(_attr(node, arg.type_list_attr).list.type))
        else:
            repeats = min(_attr(node, arg.number_attr).i, count + 1) if arg.number_attr else 1
            groups.append([arg.type or _attr(node, arg.type_attr).type] * repeats)
    if sum(map(len, groups)) != count:
        raise ShapeError(f"it has {count} {side}, which does not fit its TensorFlow node")
    return groups


def _dtypes(node: Node) -> list[DType | None]:
    """A type that TFLite lacks stays as the file has it, and is refused on export."""
    if PREFIX + node.options.op != node.custom_code:
        raise ShapeError(f"it embeds another op, {quoted(node.options.op)}")
    definition = op_definitions()[node.options.op]
    argument_types(node, definition.input_arg, len(node.inputs), "operands")
    groups = argument_types(node, definition.output_arg, len(node.outputs), "outputs")
    codes = [code for group in groups for code in group]
    return [_dtype(code) or value.dtype for code, value in zip(codes, node.outputs)]


def _is_as_recorded(value: Value) -> bool:
    if value.constant is not None:
        return True
    recorded = value.origin.shape if value.origin else None
    if value.dtype is DType.VARIANT or recorded is None or value.shape is None or len(recorded) != len(value.shape):
        return False
    return all(size is None or size == actual for size, actual in zip(recorded, value.shape))


def _recorded_sizes(value: Value) -> Shape:
    origin = value.origin
    if origin is None or not origin.shape or origin.marks_unknown_sizes:
        return origin.shape if origin else None
    return tuple(None if size == 1 else size for size in origin.shape)  # old files write 1 for an unknown size


def _shapes(node: Node, *operands: Value) -> list[Shape]:
    """The file's sizes came from TensorFlow's inference, so they hold only while the operands are as they were."""
    name = node.options.op
    if name in _ELEMENTWISE:
        return [broadcast_shape(node, *operands)]
    if name.startswith("TensorList") or name == "EmptyTensorList":
        roles = [arg.name for arg in op_definitions()[name].input_arg]
        count = node.options.attrs.get("num_elements")
        return list_output_shapes(node, name, dict(zip(roles, operands)), count.i if count is not None else -1)
    if all(map(_is_as_recorded, operands)):
        return [_recorded_sizes(value) for value in node.outputs]
    ranks_hold = all(dims.compatible(recorded_rank(value), value.shape) for value in operands)
    return [recorded_rank(value) if ranks_hold else None for value in node.outputs]


_ANY = OpDef(ANY_FLEX, ("inputs*",), _dtypes, _shapes, UNKNOWN, outputs=None, decode=_decode)
_ANY_ELEMENTWISE = _ANY._replace(traits=UNKNOWN._replace(axes=Axes.ALIGNED))


def _variant(node: Node) -> OpDef | None:
    return _ANY_ELEMENTWISE if node.custom_code.removeprefix(PREFIX) in _ELEMENTWISE else None


DEFINITIONS.add(ANY_FLEX, _ANY._replace(variant=_variant))
