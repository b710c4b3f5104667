"""Nodes and functions as protobuf messages."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import lru_cache
from itertools import groupby
from typing import Any

from google.protobuf.message import Message

from tflite2tf.backends.tensorflow.names import assign_names
from tflite2tf.backends.tensorflow.streaming import LazyBytes, Part, contiguous
from tflite2tf.ir import Constant, DType, Shape
from tflite2tf.lowering.builder.op_specs import BYTE_TYPES, dtype_codes, op_spec
from tflite2tf.lowering.builder.scope import Function, Primitive, Tensor, arg_types
from tflite2tf_schema.tensorflow import message
from tflite2tf_schema.wire import field

# The GraphDef version of TensorFlow 2.15. Ops behave by it, and no later version changes one that is emitted.
PRODUCER = 1645
_LEAST_STREAMED_BYTES = 2**16
_UNDERSCORE_ATTR_TYPES = {bool: "bool", int: "int", str: "string"}


def write_graph(graph_def: Any, nodes: Sequence[Primitive], functions: Sequence[Function]) -> None:
    """Fills a GraphDef from nodes that have their names."""
    graph_def.versions.producer = PRODUCER
    for node in nodes:
        _write_node(graph_def.node.add(), node, _graph_reference)
    for function in functions:
        _write_function(graph_def.library.function.add(), function)


def graph_parts(nodes: Sequence[Primitive], functions: Sequence[Function]) -> list[Part]:
    """The GraphDef's bytes. Serialized messages merge when they are joined, so a large constant is a part by itself."""
    parts: list[Part] = []
    for is_streamed, run in groupby(nodes, _is_streamed):
        graph_def = message("GraphDef")()
        for node in run:
            if is_streamed:
                parts += field(graph_def.NODE_FIELD_NUMBER, _constant_parts(node))
            else:
                _write_node(graph_def.node.add(), node, _graph_reference)
        parts.append(graph_def.SerializeToString(deterministic=True))
    write_graph(rest := message("GraphDef")(), [], functions)
    return [*parts, rest.SerializeToString(deterministic=True)]


def _is_streamed(node: Primitive) -> bool:
    constant = node.attrs["value"] if node.op == "Const" else None
    is_numeric = isinstance(constant, Constant) and constant.dtype is not DType.STRING
    return is_numeric and node.attrs["value"].stored_bytes >= _LEAST_STREAMED_BYTES


def _constant_parts(node: Primitive) -> list[Part]:
    constant, bare = node.attrs["value"], copy(node)
    bare.attrs = {name: value for name, value in node.attrs.items() if name != "value"}
    _write_node(proto := message("NodeDef")(), bare, _graph_reference)
    tensor = message("TensorProto")(dtype=proto.attr["dtype"].type, tensor_shape=_shape_proto(constant.shape))
    content = field(tensor.TENSOR_CONTENT_FIELD_NUMBER, [LazyBytes(constant)])
    value = field(message("AttrValue").TENSOR_FIELD_NUMBER, [tensor.SerializeToString(), *content])
    entry: list[Part] = [*field(1, [b"value"]), *field(2, value)]  # of a map
    return [proto.SerializeToString(deterministic=True), *field(proto.ATTR_FIELD_NUMBER, entry)]


def write_shape(proto: Any, shape: Shape) -> None:
    proto.CopyFrom(_shape_proto(shape))


@lru_cache(maxsize=4096)
def _shape_proto(shape: Shape) -> Any:
    if shape is None:
        return message("TensorShapeProto")(unknown_rank=True)
    return message("TensorShapeProto")(dim=[{"size": size if isinstance(size, int) else -1} for size in shape])


def _graph_reference(tensor: Tensor) -> str:
    return tensor.name if tensor.index else tensor.node.name


def _function_reference(tensor: Tensor) -> str:
    """Inside a function, an output goes by the op's argument and a position within it."""
    node, index = tensor.node, tensor.index
    if node.op == "_Arg":
        return node.name
    for arg in op_spec(node.op).outputs:
        count = len(arg_types(arg, node.attrs))
        if index < count:
            break
        index -= count
    return f"{node.name}:{arg.name}:{index}"


def _write_node(proto: Any, node: Primitive, reference: Callable[[Tensor], str]) -> None:
    proto.name, proto.op = node.name, node.op
    proto.input.extend([*map(reference, node.inputs), *(f"^{source.name}" for source in node.control)])
    attrs, types = proto.attr, op_spec(node.op).attr_types
    if node.op == "VarHandleOp":  # a session finds a variable by this name
        attrs["shared_name"].s = node.name.encode()
    for name, value in node.attrs.items():
        _write_attr(attrs[name], types.get(name) or _UNDERSCORE_ATTR_TYPES[type(value)], value)
    if node.op == "TensorListGetItem" and node.attrs["Tshape"] is DType.INT32:
        del attrs["Tshape"]  # the default; TensorFlow 2.15 does not know the attr, and logs an error
    _write_attr(attrs["_output_shapes"], "list(shape)", [tensor.shape for tensor in node.outputs])


def _write_attr(attr: Any, kind: str, value: Any) -> None:
    if kind == "type":
        attr.type = dtype_codes()[value]
    elif kind == "list(shape)" and not isinstance(value, Message):
        attr.list.SetInParent()
        attr.list.shape.extend(map(_shape_proto, value))
    elif isinstance(value, Message):
        attr.CopyFrom(value)
    elif kind == "tensor":
        _write_tensor(attr.tensor, value)
    elif kind == "shape":
        write_shape(attr.shape, value)
    elif kind == "func":
        attr.func.name = value.name
    elif kind.startswith("list("):
        attr.list.SetInParent()
        name, encode = _FIELDS[kind[5:-1]]
        getattr(attr.list, name).extend(map(encode, value))
    else:
        name, encode = _FIELDS[kind]
        setattr(attr, name, encode(value))


_FIELDS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "bool": ("b", bool),
    "float": ("f", float),
    "func": ("func", lambda function: message("NameAttrList")(name=function.name)),
    "int": ("i", int),
    "string": ("s", lambda text: text.encode() if isinstance(text, str) else text),
    "type": ("type", lambda dtype: dtype_codes()[dtype]),
}


def _write_tensor(proto: Any, constant: Constant) -> None:
    proto.dtype = dtype_codes()[BYTE_TYPES.get(constant.dtype, constant.dtype)]
    write_shape(proto.tensor_shape, constant.shape)
    if constant.dtype is DType.STRING:
        proto.string_val.extend(
            text.encode() if isinstance(text, str) else bytes(text) for text in constant.numpy().flat
        )
    else:
        proto.tensor_content = contiguous(constant.numpy()).tobytes()


def _write_function(proto: Any, function: Function) -> None:
    signature = proto.signature
    signature.name, signature.is_stateful = function.name, function.scope.is_stateful
    for index, argument in enumerate(function.arguments):
        argument.node.name = f"argument_{index}"
        signature.input_arg.add(name=argument.node.name, type=dtype_codes()[argument.dtype])
        _write_attr(proto.arg_attr[index].attr["_output_shapes"], "list(shape)", [argument.shape])
    results = [f"result_{index}" for index in range(len(function.results))]
    assign_names(function.scope.nodes, [*(argument.node.name for argument in function.arguments), *results])
    for name, result in zip(results, function.results):
        signature.output_arg.add(name=name, type=dtype_codes()[result.dtype])
        proto.ret[name] = _function_reference(result)
    for node in function.scope.nodes:
        _write_node(proto.node_def.add(), node, _function_reference)
