"""Where an export must check a size that it has built in, for a runtime that accepts inputs of any shape.

With an input of [1,8,8,3] and a RESIZE to twice its height and width, folding leaves "resize to 16x16". That is right
for any batch, so the check is for [?,8,8,?]. Sizes that follow from it, or from weights, need no check of their own.
"""

from collections.abc import Mapping
from dataclasses import replace

from tflite2tf.errors import Tflite2tfError
from tflite2tf.ir import Graph, Node, Shape, Value
from tflite2tf.ops import definition_of


def sizes_to_check(graph: Graph, assumed_axes: Mapping[Value, set[int]]) -> dict[Value, Shape]:
    """`assumed_axes` are those that lowering has built in, beside each value's `folded_axes`."""

    def assumed(value: Value) -> set[int]:
        return {*value.folded_axes, *assumed_axes.get(value, ())}

    needed = {value: assumed(value) for value in graph.values()}
    for node in graph.nodes:
        # A subgraph's sizes are settled by all that goes into it.
        if any(assumed(value) for callee in node.graphs for inner in callee.reachable() for value in inner.values()):
            needed.update((value, set(range(value.rank or 0))) for value in node.operands)
    if not any(needed.values()):
        return {}
    checks: dict[Value, Shape] = {}
    certain: dict[Value, Value] = {}  # copies, with only the sizes that hold whatever the export is fed

    def settle(value: Value, shape: Shape) -> None:
        if value.shape is not None:
            sizes = list(shape if shape is not None and len(shape) == len(value.shape) else [None] * len(value.shape))
            fixed = [
                size if isinstance(size, int) and a in needed[value] else None for a, size in enumerate(value.shape)
            ]
            if any(size is not None and size != known for size, known in zip(fixed, sizes)):
                checks[value] = tuple(fixed)
            shape = tuple(known if size is None else size for size, known in zip(fixed, sizes))
        certain[value] = replace(value, shape=shape)

    for value in graph.inputs:
        settle(value, None)
    for node in graph.nodes:
        if node.op != "Const":
            for value, shape in zip(node.outputs, _certain_shapes(node, certain)):
                settle(value, shape)
    return checks


def _certain_shapes(node: Node, certain: Mapping[Value, Value]) -> list[Shape]:
    definition, unknown = definition_of(node), list[Shape]([None] * len(node.outputs))
    if definition is None or node.graphs:
        return unknown
    inputs = [value and certain.get(value, value) for value in node.inputs]
    trial = replace(node, inputs=inputs, outputs=[replace(value) for value in node.outputs])
    try:
        shapes = definition.shape(trial, *definition.arguments(trial))
    except Tflite2tfError:  # a plugin's rule need not expect unknown sizes
        return unknown
    return shapes if isinstance(shapes, list) else [shapes]
