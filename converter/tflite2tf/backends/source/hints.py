"""What the variables of generated source are named after."""

from tflite2tf.analyses.tensor_names import short_name, torch_scopes
from tflite2tf.backends.source.titles import title
from tflite2tf.codegen.names import snake_case
from tflite2tf.ir import Node, Shape, Signature, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Axes
from tflite2tf.quantization.ranges import real_range

_MOST_BRANCHES = 3  # of a shortcut; a mask is added more often


def hint_for_end(signature: Signature, name: str, side: str) -> str:
    """Returns the hint for an input or output. `side` is "input" or "output"."""
    if name in signature.state_inputs:
        return "state" if side == "input" else "next_state"
    hint = short_name(name)
    if side == "output" and name in signature.inputs:
        return f"new_{hint}"
    return f"{side}s" if hint.lower() in ("", side) else hint


def hint_for_result(node: Node, value: Value, model_name: str) -> str:
    """Returns the hint for the result of an operator that is no layer."""
    name = "" if torch_scopes(node) else short_name(value.name)
    return snake_case(title(node)) if name in ("", model_name) else name


def is_same_thing(node: Node) -> bool:
    """Whether a reader would take the result for its operand in another form, which nothing else needs."""
    if traits_of(node).axes is not Axes.RESHAPING and node.op != "RotaryEmbedding":
        return False
    return node.input(0).producer is not None and node.input(0).only_reader is node


def is_shortcut(value: Value) -> bool:
    """Whether it has several readers, of which one is the way round a residual block."""
    return 1 < len(value.readers) <= _MOST_BRANCHES and any(map(_leads_to_sum, value.readers))


def _leads_to_sum(node: Node) -> bool:
    """Whether it adds two computed tensors, or is a step such as a projection whose only reader does."""
    last: Node | None = node
    if sum(value.constant is None for value in node.operands) == 1 and node.graph and node.outputs:
        last = None if node.output in node.graph.outputs else node.output.only_reader
    return last is not None and last.op == "ADD" and all(value.constant is None for value in last.operands)


def shape_comment(shape: Shape) -> str:
    """Returns the sizes after the batch: `7x7x32`."""
    return "x".join(str(size) if isinstance(size, int) else "?" for size in (shape or ())[1:])


def range_comment(value: Value) -> str:
    """Returns the range of an input that was quantized."""
    low, high, step = real_range(value)
    return f"from {low:.4g} to {high:.4g}" if step else ""
