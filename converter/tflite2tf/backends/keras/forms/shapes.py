"""Layers that rearrange or merge tensors. All of them keep the first axis for the batch."""

from collections.abc import Sequence

from tflite2tf.backends.keras.builder import ModelBuilder
from tflite2tf.backends.keras.forms.activations import clamped
from tflite2tf.backends.keras.forms.registry import form_of
from tflite2tf.backends.keras.sums import Spelling, spelling_of_sum
from tflite2tf.backends.keras.vocabulary import ops
from tflite2tf.codegen.expressions import Code, unless_default
from tflite2tf.ir import Node, Value
from tflite2tf.lowering.plain.arithmetic import MOST_BROADCAST_RUNS
from tflite2tf.ops.rules import integers

_MERGES = {"ADD": "Add", "SUB": "Subtract", "MUL": "Multiply", "MAXIMUM": "Maximum", "MINIMUM": "Minimum"}


def _keeps_batch(builder: ModelBuilder, node: Node, operands: Sequence[Value]) -> bool:
    """Whether these operands are computed from the inputs, and have the same first size as the result."""
    first_sizes = {value.shape[0] if value.shape else None for value in (*operands, node.output)}
    return len(first_sizes) == 1 and None not in first_sizes and all(map(builder.is_computed, operands))


@form_of("RESHAPE SQUEEZE EXPAND_DIMS")
def _reshape(builder: ModelBuilder, node: Node) -> Code | None:
    x = node.input(0)
    shape = node.output.shape or ()
    if not _keeps_batch(builder, node, [x]) or x.shape == shape:
        return None
    target = tuple(size if isinstance(size, int) else -1 for size in shape[1:])
    if not target or target.count(-1) > 1 or 0 in target:
        return None
    layer = builder.layer(node, "layers.Flatten") if len(target) == 1 else builder.layer(node, "layers.Reshape", target)
    return builder.apply(layer, builder.read(x))


@form_of("TRANSPOSE")
def _permute(builder: ModelBuilder, node: Node) -> Code | None:
    order = integers(node.input(1)) or ()
    if len(order) < 3 or order[0] != 0 or not builder.is_computed(node.input(0)):
        return None
    layer = builder.layer(node, "layers.Permute", tuple(axis % len(order) for axis in order[1:]))
    return builder.apply(layer, builder.read(node.input(0)))


@form_of(" ".join(_MERGES))
def _merge(builder: ModelBuilder, node: Node) -> Code | None:
    a, b = node.operands
    if not _keeps_batch(builder, node, [a, b]) or a.rank != b.rank or a.rank == 1:
        return None
    if (node.output.rank or 0) > MOST_BROADCAST_RUNS and a.shape != b.shape:
        return None
    spelling = spelling_of_sum(a.shape, b.shape) if node.op == "ADD" else Spelling.PLAIN
    kind = "Subtract" if spelling is Spelling.SUBTRACTED else _MERGES[node.op]
    layer = builder.layer(node, f"layers.{kind}")
    operands = [builder.read(a), builder.read(b)]
    if spelling is Spelling.SWAPPED:
        operands.reverse()
    elif spelling is Spelling.SUBTRACTED:
        operands[1] = ops("negative", operands[1])
    return clamped(builder, node, builder.apply(layer, operands))


@form_of("CONCATENATION")
def _concatenate(builder: ModelBuilder, node: Node) -> Code | None:
    rank = node.output.rank
    if not rank or node.options.fused_activation_function != "NONE" or len(node.inputs) < 2:
        return None
    axis = node.options.axis % rank
    if axis == 0 or not _keeps_batch(builder, node, node.operands):
        return None
    layer = builder.layer(node, "layers.Concatenate", **unless_default(axis=(axis, rank - 1)))
    return builder.apply(layer, [builder.read(value) for value in node.operands])
