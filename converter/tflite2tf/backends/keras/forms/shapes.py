"""Layers that rearrange or merge tensors. All of them keep the first axis for the batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tflite2tf.backends.keras.code import Code, ops, unless_default
from tflite2tf.backends.keras.forms import form_of
from tflite2tf.backends.keras.forms.activations import clamped
from tflite2tf.backends.keras.sums import Spelling, spelling_of_sum
from tflite2tf.ir import Node, Value
from tflite2tf.lowering.plain.arithmetic import MOST_BROADCAST_RUNS
from tflite2tf.ops.rules import integers

if TYPE_CHECKING:
    from tflite2tf.backends.keras.network import Network


_MERGES = {"ADD": "Add", "SUB": "Subtract", "MUL": "Multiply", "MAXIMUM": "Maximum", "MINIMUM": "Minimum"}


def _have_one_batch(network: Network, node: Node, values: Sequence[Value]) -> bool:
    firsts = {value.shape[0] if value.shape else None for value in (*values, node.output)}
    return len(firsts) == 1 and None not in firsts and all(map(network.is_computed, values))


@form_of("RESHAPE SQUEEZE EXPAND_DIMS")
def _reshape(network: Network, node: Node) -> Code | None:
    x, shape = node.input(0), node.output.shape or ()
    target = tuple(size if isinstance(size, int) else -1 for size in shape[1:])
    if not _have_one_batch(network, node, [x]) or x.shape == shape or not target or target.count(-1) > 1 or 0 in target:
        return None
    layer = network.layer(node, "layers.Flatten") if len(target) == 1 else network.layer(node, "layers.Reshape", target)
    return network.apply(layer, network.read(x))


@form_of("TRANSPOSE")
def _permute(network: Network, node: Node) -> Code | None:
    order = integers(node.input(1))
    if not order or order[0] or len(order) < 3 or not network.is_computed(node.input(0)):
        return None
    layer = network.layer(node, "layers.Permute", tuple(axis % len(order) for axis in order[1:]))
    return network.apply(layer, network.read(node.input(0)))


@form_of(" ".join(_MERGES))
def _merge(network: Network, node: Node) -> Code | None:
    if not _have_one_batch(network, node, node.operands) or not node.input(0).rank == node.input(1).rank != 1:
        return None
    if (node.output.rank or 0) > MOST_BROADCAST_RUNS and node.input(0).shape != node.input(1).shape:
        return None
    spelling = spelling_of_sum(node.input(0).shape, node.input(1).shape) if node.op == "ADD" else Spelling.PLAIN
    layer = network.layer(node, f"layers.{'Subtract' if spelling is Spelling.SUBTRACTED else _MERGES[node.op]}")
    a, b = map(network.read, node.operands)
    operands = {Spelling.PLAIN: [a, b], Spelling.SWAPPED: [b, a], Spelling.SUBTRACTED: [a, ops("negative", b)]}
    return clamped(network, node, network.apply(layer, operands[spelling]))


@form_of("CONCATENATION")
def _concatenate(network: Network, node: Node) -> Code | None:
    rank, has_activation = node.output.rank, node.options.fused_activation_function != "NONE"
    if not rank or not node.options.axis % rank or has_activation or len(node.inputs) < 2:
        return None
    if not _have_one_batch(network, node, node.operands):
        return None
    layer = network.layer(node, "layers.Concatenate", **unless_default(axis=(node.options.axis % rank, rank - 1)))
    return network.apply(layer, list(map(network.read, node.operands)))
