"""Gives each operator one spelling: what the file hides in options or tensor types becomes explicit."""

from tflite2tf.ir import Constant, DType, Node, Value, dims
from tflite2tf.ops.conversion import CastOptions, QuantizeTarget


def normalize(node: Node) -> list[Node]:
    """Rewrites the node, and returns the nodes that must come before it."""
    if node.op == "RESHAPE":
        return _materialize_target(node)
    if node.op in ("PAD", "PADV2") and node.input(1).dtype is DType.BOOL:
        return [_integer_paddings(node)]
    # These kernels convert to their output tensor's type. CAST has options that say so too, but they are often absent.
    if node.op == "CAST":
        node.options = CastOptions(node.output.dtype or DType.FLOAT32)
    elif node.op == "QUANTIZE":
        node.options = QuantizeTarget(node.output.dtype or DType.INT8)
    return []


def _integer_paddings(node: Node) -> Node:
    """LiteRT takes true for a margin of 1."""
    flags = node.input(1)
    node.inputs[1] = margins = Value(f"{node.output.name}/paddings", DType.INT32, flags.shape)
    if flags.constant is None:
        return Node("CAST", [flags], [margins], CastOptions(DType.INT32))
    return Node.const(Constant.of(flags.constant.numpy(), DType.INT32), margins)


def _materialize_target(node: Node) -> list[Node]:
    """LiteRT takes RESHAPE's target from the second operand only if that is an int32 vector, else from the options."""
    source, operand = node.input(0), node.optional_input(1)
    if operand is not None and operand.dtype is DType.INT32 and operand.rank in (1, None):
        return []
    target = () if node.options.new_shape == (0,) else node.options.new_shape  # [0] is how old files say "scalar"
    stored = operand.constant if operand is not None else None
    # Without options LiteRT makes a scalar. Where that cannot work, only the operand can be meant.
    if stored and stored.dtype.is_integer and not node.options.new_shape and dims.product(source.shape or ()) != 1:
        target = stored.numpy().ravel()
    const = Node.const(Constant.of(target, DType.INT32), Value(f"{node.output.name}/shape"))
    node.implied_operand = const.options
    node.inputs[1:] = [const.output]
    return [const]
