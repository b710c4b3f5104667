"""Edits to a loaded op graph. Each is checked, and one that fails leaves the model as it was."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tflite2tf.api.arguments import model_of
from tflite2tf.containers import Source
from tflite2tf.errors import UsageError
from tflite2tf.ir import Array, Constant, DType, Graph, Model, Node, Value, verify
from tflite2tf.ir.dims import format_shape
from tflite2tf.ops import DEFINITIONS
from tflite2tf.passes.naming import unknown_name
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.passes.references import full_name, numbered_value
from tflite2tf.quantization.codes import code_limits, steps_of, unrounded_codes
from tflite2tf.text.names import unused_name
from tflite2tf.text.quoting import listed, quoted
from tflite2tf_schema.tflite import OPTION_ENUMS, TENSOR_TYPE_OPTIONS


def find_tensor(model: Model | Source, name: str) -> Value:
    """Returns the tensor with this name in a signature or in the file, or as `inspect` prints it."""
    model = _loaded(model)
    if not isinstance(name, str):
        raise UsageError(f"a tensor is given by its name or as a Value, not as {type(name).__name__}")
    if (value := numbered_value(list(model.signatures.values()), name)) is not None:
        return value
    ends = [end for each in model.signatures.values() for end in (*each.inputs.items(), *each.outputs.items())]
    inner = [(value.name, value) for graph in model.graphs for value in graph.values()]
    name = full_name(model, name)
    for named in (ends, inner):
        matches = list(dict.fromkeys(value for known, value in named if known == name))
        is_one_weight = len({value.constant or value for value in matches}) == 1  # that subgraphs share
        if is_one_weight:
            return matches[0]
        if matches:
            raise UsageError(f"several tensors are named {quoted(name)}; pass the Value itself")
    raise unknown_name("tensor", name, (known for known, _ in (*ends, *inner)))


def get_weight(model: Model | Source, weight: str | Value) -> Array:
    """Returns a copy of its real numbers, in the file's layout."""
    value = _stored(_loaded(model), weight)
    assert value.constant is not None
    data = value.constant.numpy()
    if value.is_quantized and value.quantization:
        return value.quantization.dequantize(data)
    return data.astype(np.float32 if value.constant.dtype.is_float and value.constant.dtype.bits < 32 else data.dtype)


def replace_weight(model: Model | Source, weight: str | Value, data: Any) -> Model:
    """Stores real numbers of the weight's shape in its own type, with its own scales. Returns the op graph.

    A file is loaded first, and stays as it is.
    """
    model = _loaded(model)
    value = _stored(model, weight)
    _graph_of(model, value)
    old = value.constant
    assert old is not None
    array = _numbers(data, "OSU" if old.dtype is DType.STRING else "biufc")
    if array.shape != old.shape:
        raise UsageError(f"{quoted(value.name)} is {format_shape(old.shape)}, not {format_shape(array.shape)}")
    new = Constant.of(_stored_form(array, value), old.dtype)
    for node in model.nodes():
        if node.op == "Const" and node.options is old and node.output.name == value.name:
            node.options, node.output.contents = new, None
            if node.output.origin:
                node.output.origin = node.output.origin._replace(is_sparse=False)
    return model


def _stored(model: Model, weight: str | Value) -> Value:
    """Returns the constant behind the operators that unpack a float16, quantized or sparse weight."""
    value = given = _value(model, weight)
    while value.producer is not None and value.producer.op in ("DEQUANTIZE", "DENSIFY"):
        value = value.producer.input(0)
    if value.constant is None:
        node = given.producer
        weights = listed(operand.name for operand in (node.operands if node else ()) if operand.constant)
        hint = f"; its operator reads {weights}" if weights else ""
        raise UsageError(f"{quoted(given.name)} is no weight{hint}")
    return value


def _stored_form(array: Array, value: Value) -> Array:
    """Raises UsageError where the type cannot hold a number, short of rounding it."""
    assert value.dtype is not None and value.constant is not None
    dtype, scheme = value.dtype, value.quantization
    if value.is_quantized and scheme is not None:
        is_lost = (steps_of(scheme, array.shape) == 0) & (array != 0)
        array = np.where(is_lost, np.inf, np.rint(unrounded_codes(array, scheme)))
    with np.errstate(all="ignore"):
        stored = array.astype(dtype.numpy)
    if dtype.is_integer:
        least, most = code_limits(value.constant, scheme) if scheme else dtype.limits
        fits = (array >= least) & (array <= most) & (stored == array)
    else:
        fits = np.isfinite(stored) == np.isfinite(array) if dtype.is_float else np.ones(array.shape, bool)
    if not fits.all():
        way = " at its scales; `tflite2tf update` can widen those" if value.is_quantized else ""
        raise UsageError(f"{quoted(value.name)} is {dtype}, which cannot hold {(~fits).sum()} of the numbers{way}")
    return stored


def insert_operator(
    model: Model, after: str | Value, op: str, *operands: Any, name: str | None = None, **options: Any
) -> Value:
    """Computes `op(after, *operands)`, which all that read `after` read from now on. Returns that result.

    An operand is a tensor or its name, None for an absent one, or numbers for a constant.
    """
    if not isinstance(model, Model):
        raise UsageError(f"insert_operator edits what load() returns, not {type(model).__name__}")
    source = _value(model, after)
    graph = _graph_of(model, source)
    builtins = [key for key, definition in DEFINITIONS.items() if not definition.is_raised and ":" not in key]
    if op not in builtins:
        raise unknown_name("operator", str(op), builtins)
    taken = {value.name for value in graph.values()}
    result = Value(unused_name(name or f"{source.name}/{op.lower()}", taken), source.dtype)
    constants: list[Node] = []

    def operand(given: Any) -> Value | None:
        if given is None or isinstance(given, str | Value):
            return None if given is None else _value(model, given)
        constants.append(Node.const(_constant(given), Value(f"{result.name}/{len(constants)}")))
        return constants[-1].output

    node = Node(op, [source, *map(operand, operands)], [result], _options(op, options))
    if any(value.is_quantized for value in node.operands):
        raise UsageError("an operator on quantized tensors needs scales of its own; load a --quantization float export")
    producers = {value.producer for value in node.operands}
    place = max((index + 1 for index, other in enumerate(graph.nodes) if other in producers), default=0)
    with _undone_on_failure(model, graph):
        graph.replace(source, result)
        graph.nodes[place:place] = [*constants, node]
        verify(model)
        infer_types(model)
    for signature in model.signatures.values():  # a file without signatures would name the output after its tensor
        signature.is_implicit &= result not in signature.outputs.values()
    return result


def _value(model: Model, tensor: str | Value) -> Value:
    return tensor if isinstance(tensor, Value) else find_tensor(model, tensor)


def _loaded(model: Model | Source) -> Model:
    """Returns the caller's own op graph, and not a copy, since its values are handed out and edited."""
    return model if isinstance(model, Model) else model_of(model)


def _numbers(data: Any, kinds: str) -> Array:
    """Returns the data as an array of one of NumPy's `kinds`."""
    try:
        array = np.array(data)
    except ValueError as error:
        raise UsageError(f"the data is no array: {error}") from error
    if array.dtype.kind not in kinds + "V":  # ml_dtypes' types have that kind
        raise UsageError(f"the data may not be of type {array.dtype}")
    return array


def _graph_of(model: Model, value: Value) -> Graph:
    for graph in model.graphs:
        if value in graph.values():
            return graph
    raise UsageError(f"{quoted(value.name)} is not a tensor of this model")


def _constant(data: Any) -> Constant:
    """Floats are float32, and Python's integers int32, as TFLite has them."""
    array = _numbers(data, "biufcS")
    if array.dtype.kind == "i" and not isinstance(data, np.ndarray | np.generic):
        return Constant.of(array, DType.INT32)
    return Constant.of(array, DType.FLOAT32 if array.dtype == np.float64 else None)


def _options(op: str, options: dict[str, Any]) -> Any:
    table = DEFINITIONS[op].options
    fields = table._fields if table else ()
    if unknown := options.keys() - set(fields):
        raise UsageError(f"{op} has no option {min(unknown)!r}; it has {', '.join(fields) or 'none'}")
    for key, value in options.items():
        names = OPTION_ENUMS[key].values() if key in OPTION_ENUMS else DType if key in TENSOR_TYPE_OPTIONS else None
        if names is not None and value not in list(names):
            raise UsageError(f"{key} must be one of {', '.join(names)}, not {value!r}")
    return table and table(**{key: DType(x) if key in TENSOR_TYPE_OPTIONS else x for key, x in options.items()})


@contextmanager
def _undone_on_failure(model: Model, graph: Graph) -> Iterator[None]:
    nodes, outputs = list(graph.nodes), graph.outputs
    inputs = [list(node.inputs) for node in nodes]
    ends = {signature: signature.outputs for signature in model.signatures.values()}
    try:
        yield
    except Exception:
        graph.nodes, graph.outputs = nodes, outputs
        for node, before in zip(nodes, inputs):
            node.inputs = before
        for signature, named in ends.items():
            signature.outputs = named
        infer_types(model)
        raise
