"""What Keras cannot take, and the way out."""

from tflite2tf.backends.keras.stored_arrays import KERAS_TYPES
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node, Signature, Value
from tflite2tf.text.quoting import quoted

_TYPES_AT_THE_ENDS = {*KERAS_TYPES, DType.INT64}
_TYPES_INSIDE = {*_TYPES_AT_THE_ENDS, DType.COMPLEX64, DType.VARIANT}  # as a pair of tensors, and as a tuple of them

# The commonest reasons for a `NeedsClass`.
RUN_TIME_SIZE = "a size that is known only at run time"
SIZE_FROM_DATA = "a size that depends on the data"


class NeedsClass(Exception):
    """A functional model cannot express an operator. The message completes "it needs a layer class, for ..."."""


def require_keras_types(signature: Signature) -> None:
    place = f"signature {quoted(signature.key)}"
    if not signature.inputs and not signature.state:
        raise UnsupportedError(f"{place}: a Keras model needs an input, and it has none")
    problems = [
        f"{place}: {quoted(name)} is {value.dtype}, which Keras lacks on some back ends"
        for name, value in (signature.inputs | signature.outputs).items()
        if value.dtype not in _TYPES_AT_THE_ENDS
    ]
    nodes = [node for graph in signature.graph.reachable() for node in graph.nodes if node.op != "Const"]
    for node in nodes:
        if lacking := [value.dtype for value in (*node.operands, *node.outputs) if not _is_usable_inside(value)]:
            problems.append(f"{node.place}: it computes with {lacking[0]}, which Keras lacks on some back ends")
    if problems:
        raise UnsupportedError(problems)


def _is_usable_inside(value: Value) -> bool:
    """Whether Keras has its type. An integer constant passes, since it may be only a setting, such as an axis."""
    return value.dtype in _TYPES_INSIDE or (value.constant is not None and value.constant.dtype.is_integer)


def refusal_lines(node: Node, error: NeedsClass | UnsupportedError) -> list[str]:
    """Returns the problems that an operator ran into, each with its place."""
    if isinstance(error, UnsupportedError):
        places = ("subgraph", node.place)
        return [line if line.startswith(places) else f"{node.place}: {line}" for line in error.problems]
    computed = [value for value in dict.fromkeys(node.operands) if value.producer and value.constant is None]
    cut = " ".join(f"--outputs {quoted(value.name)}" for value in computed if value.name)
    way_out = f", or end the model before it with {cut}" if cut else ""
    return [f"{node.place}: it needs a layer class of its own, for {error}; write a .py file{way_out}"]
