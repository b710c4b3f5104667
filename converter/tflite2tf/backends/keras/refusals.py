"""What Keras cannot take, and the way out."""

from tflite2tf.backends.keras.stored_arrays import KERAS_TYPES
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node, Signature, Value
from tflite2tf.text.quoting import quoted

_USABLE = {*KERAS_TYPES, DType.INT64}
_INSIDE = {*_USABLE, DType.COMPLEX64, DType.VARIANT}  # as a pair of tensors, and as a tuple of them


def require_keras_types(signature: Signature) -> None:
    if not signature.inputs and not signature.state:
        raise UnsupportedError(f"signature {quoted(signature.key)}: a Keras model needs an input, and it has none")
    ends = {**signature.inputs, **signature.outputs}
    problems = [
        f"signature {quoted(signature.key)}: {quoted(name)} is {value.dtype}, which Keras lacks on some back ends"
        for name, value in ends.items()
        if value.dtype not in _USABLE
    ]
    for node in (node for graph in signature.graph.reachable() for node in graph.nodes if node.op != "Const"):
        if lacking := [
            v.dtype for v in (*node.operands, *node.outputs) if v.dtype not in _INSIDE and not _is_setting(v)
        ]:
            problems.append(f"{node.place}: it computes with {lacking[0]}, which Keras lacks on some back ends")
    if problems:
        raise UnsupportedError(problems)


def _is_setting(value: Value) -> bool:
    return value.constant is not None and value.constant.dtype.is_integer


def needs_class(node: Node, why: str) -> str:
    computed = [value for value in dict.fromkeys(node.operands) if value.producer and value.constant is None]
    cut = " ".join(f"--outputs {quoted(value.name)}" for value in computed if value.name)
    way_out = f", or end the model before it with {cut}" if cut else ""
    return f"{node.place}: it needs a layer class of its own, for {why}; write a .py file{way_out}"
