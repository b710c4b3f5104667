"""The last steps for weights, taken once all of their uses are known."""

from collections import Counter
from functools import partial

from tflite2tf.ir import Array, Constant, DType, Model
from tflite2tf.limits import DATA_BYTES
from tflite2tf.lowering.builder.scope import Primitive, Scope
from tflite2tf.quantization.short_floats import survives

MOST_GRAPH_BYTES = 2**31 - 2**27  # a protobuf message ends at 2 GiB, and the nodes need room too
# TensorFlow holds some 25 copies of a constant while it loads and optimizes a graph, and one of a variable.
MOST_CONSTANT_BYTES = 2**24


def fold_layouts(scope: Scope) -> None:
    """Stores a constant transposed or reshaped if that is its only use. One with more is still stored once."""
    uses = Counter(tensor for node in scope.nodes for tensor in node.inputs)
    for node in scope.nodes:
        constant = node.outputs[0].constant if node.outputs else None
        if constant is None or node.op not in ("Transpose", "Reshape"):
            continue
        source = node.inputs[0]
        if source.node.op == "Const" and (uses[source] == 1 or not source.node.weight):
            node.op, node.inputs, node.attrs = "Const", [], {"dtype": source.dtype, "value": constant}
            node.is_parameter = source.node.is_parameter
            node.is_frozen = source.node.is_frozen
            if source.node.is_labelled and not node.is_labelled:
                node.set_label(source.node.label)


def check_expansion(scope: Scope, model: Model) -> None:
    """One buffer of the file is stored again for each layout or scale that it is used with."""
    budget = DATA_BYTES.budget(model.file_bytes)
    for each in (scope, *(function.scope for function in scope.functions)):
        for _, constant in constants_of(each):
            budget.spend(constant.stored_bytes)


def constants_of(scope: Scope) -> list[tuple[Primitive, Constant]]:
    return [(node, node.attrs["value"]) for node in scope.nodes if node.op == "Const" and node.outputs[0].constant]


def constant_bytes(scope: Scope) -> int:
    return sum(constant.stored_bytes for _, constant in constants_of(scope))


def narrow_parameters(scope: Scope, dtype: DType) -> list[str]:
    """Stores each parameter in a 16-bit type, behind a Cast. Returns the names of those that the type cannot hold."""
    left_wide = []
    for node, constant in constants_of(scope):
        if node.is_parameter and not survives(constant.numpy(), dtype):
            left_wide.append(node.label)
        elif node.is_parameter:
            narrow = scope.constant(Constant(dtype, constant.shape, partial(_converted, constant, dtype)))
            narrow.node.set_label(f"{node.label}/{dtype}")
            narrow.node.weight = True
            node.op, node.inputs, node.attrs = "Cast", [narrow], {"SrcT": dtype, "DstT": DType.FLOAT32}
    return left_wide


def _converted(constant: Constant, dtype: DType) -> Array:
    return constant.numpy().astype(dtype.numpy)
