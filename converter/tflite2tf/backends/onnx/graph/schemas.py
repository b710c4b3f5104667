"""What ONNX's own definitions say of a node: the types and shapes that it gives, and the opset that it needs."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from onnx import TensorProto, TypeProto, checker, defs, helper, shape_inference

from tflite2tf.backends.onnx.graph.protos import attribute_value, dtype_of, fill_tensor, type_name, type_proto
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Dim, DType, Shape, Symbol
from tflite2tf.lowering.builder.scope import Tensor

LOWEST_OPSET = 18
_HIGHEST_OPSET = 26  # up to here, every operator that we write keeps the meaning that it has at its lowest
_LOWEST_OF = {"QuantizeLinear": 19, "DequantizeLinear": 19}  # onnx.reference has no earlier ones
_INFERRED_AS = {"LessOrEqual": "Less", "GreaterOrEqual": "Greater"}  # older releases of onnx have no rule for these


def formal_types(op: str, count: int) -> list[str]:
    """The type variable of each of so many inputs."""
    return _formal_types(_schema(op, _HIGHEST_OPSET), count)


def formal_output_type(op: str, index: int) -> str:
    outputs = _schema(op, _HIGHEST_OPSET).outputs
    return str(outputs[min(index, len(outputs) - 1)].type_str)


def _formal_types(schema: defs.OpSchema, count: int) -> list[str]:
    names = [formal.type_str for formal in schema.inputs]
    return (names + names[-1:] * count)[:count]


@cache
def _schema(op: str, opset: int) -> defs.OpSchema:
    return defs.get_schema(op, opset, "")


@cache
def lowest_opset(op: str, dtypes: tuple[DType | None, ...], attrs: tuple[str, ...]) -> int:
    """`dtypes` has None for an absent input."""
    for opset in range(_LOWEST_OF.get(op, LOWEST_OPSET), _HIGHEST_OPSET + 1):
        if defs.has(op, opset, "") and _accepts(_schema(op, opset), dtypes, attrs):
            return opset
    types = ", ".join(dict.fromkeys(str(dtype) for dtype in dtypes if dtype))
    raise UnsupportedError(f"ONNX has no {op} for {types}")


def _accepts(schema: defs.OpSchema, dtypes: tuple[DType | None, ...], attrs: tuple[str, ...]) -> bool:
    allowed = {constraint.type_param_str: constraint.allowed_type_strs for constraint in schema.type_constraints}
    return set(attrs) <= schema.attributes.keys() and all(
        dtype is None or dtype is DType.VARIANT or type_name(dtype) in allowed.get(formal, [formal])
        for formal, dtype in zip(_formal_types(schema, len(dtypes)), dtypes)
    )


def infer(op: str, inputs: Sequence[Tensor | None], attrs: Mapping[str, Any], count: int) -> list[tuple[DType, Shape]]:
    op = _INFERRED_AS.get(op, op)
    opset = lowest_opset(op, tuple(x and x.dtype for x in inputs), tuple(attrs))
    schema = _schema(op, _HIGHEST_OPSET if op == "Cast" else opset)  # whose result may be of a newer type
    names = [f"x{index}" if x else "" for index, x in enumerate(inputs)]
    present = {name: x for name, x in zip(names, inputs) if x}
    results = [f"y{index}" for index in range(count)]
    node = helper.make_node(op, names, results, **{key: attribute_value(value) for key, value in attrs.items()})
    types = {name: type_proto(x.dtype, x.shape) for name, x in present.items()}
    data = {
        name: fill_tensor(TensorProto(), x.constant, x.dtype)
        for name, x in present.items()
        if x.constant and x.constant.is_small
    }
    try:
        inferred = shape_inference.infer_node_outputs(schema, node, types, data)
    except (shape_inference.InferenceError, checker.ValidationError) as error:
        raise UnsupportedError(f"ONNX's {op} does not take its operands: {' '.join(str(error).split())}") from error
    symbols = {str(size): size for x in present.values() for size in x.shape or () if isinstance(size, Symbol)}
    return [(dtype_of(inferred[name].tensor_type.elem_type), _shape(inferred[name], symbols)) for name in results]


def _shape(inferred: TypeProto, symbols: Mapping[str, Dim]) -> Shape:
    if not inferred.tensor_type.HasField("shape"):
        return None
    sizes = inferred.tensor_type.shape.dim
    return tuple(size.dim_value if size.HasField("dim_value") else symbols.get(size.dim_param) for size in sizes)
