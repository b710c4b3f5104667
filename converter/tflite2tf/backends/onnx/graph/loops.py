"""Loop and If. A body is a Python function that adds nodes."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tflite2tf.backends.onnx.graph.nodes import ABSENT, add_node, subgraph
from tflite2tf.ir import DType, Shape, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor

Body: TypeAlias = Callable[..., Sequence[Tensor]]


def loop(count: Tensor, initial: Sequence[Tensor], body: Body) -> list[Tensor]:
    """Runs `body(turn, *values)` so many times. It returns the next values, and then any items to be stacked."""
    shapes = [x.shape for x in initial]
    return _loop(
        count, emit.constant(True), initial, shapes, lambda turn, go_on, *values: [go_on, *body(turn, *values)]
    )


def loop_while(verdict: Tensor, initial: Sequence[Tensor], shapes: Sequence[Shape], body: Body) -> list[Tensor]:
    """`body(*values)` returns whether to go on, the next values, and any items to be stacked."""
    return _loop(ABSENT, verdict, initial, shapes, lambda _, __, *values: body(*values))


def _loop(
    count: Tensor, verdict: Tensor, initial: Sequence[Tensor], shapes: Sequence[Shape], body: Body
) -> list[Tensor]:
    carried = [(x.dtype, shape) for x, shape in zip(initial, shapes)]
    graph = subgraph([(DType.INT64, ()), (DType.BOOL, ()), *carried], body)
    items = graph.outputs[1 + len(initial) :]
    stacked = [(item.dtype, None if item.shape is None else (None, *item.shape)) for item in items]
    return add_node("Loop", [count, verdict, *initial], {"body": graph}, results=[*carried, *stacked])


def branch(verdict: Tensor, then: Body, otherwise: Body) -> list[Tensor]:
    first, second = subgraph([], then), subgraph([], otherwise)
    results = [(a.dtype, dims.common(a.shape, b.shape)) for a, b in zip(first.outputs, second.outputs)]
    return add_node("If", [verdict], {"then_branch": first, "else_branch": second}, results=results)
