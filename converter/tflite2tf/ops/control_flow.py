"""Operators that run subgraphs. Their rules read the subgraphs' values, which propagation fills in first."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import DType, Graph, Node, Shape, Value, dims
from tflite2tf.ops.registry import CallRule, define
from tflite2tf.ops.traits import (
    Axes,
    stepping,
)

_CALLING = stepping(Axes.OWN_RULE)


def _results(node: Node) -> list[tuple[Value, ...]]:
    """For each output, the value that each branch returns."""
    if not node.graphs or any(len(graph.outputs) != len(node.outputs) for graph in node.graphs):
        raise ShapeError(f"it has {len(node.outputs)} outputs, which its subgraphs do not give")
    return list(zip(*(graph.outputs for graph in node.graphs)))


def _branch_dtypes(node: Node) -> list[DType | None]:
    if any(len({value.dtype for value in results}) > 1 for results in _results(node)):
        raise ShapeError("its branches return different types")
    return [results[0].dtype for results in _results(node)]


def _branch_shapes(node: Node, *operands: Value) -> list[Shape]:
    return [reduce(dims.common, (value.shape for value in results)) for results in _results(node)]


def _passes_on(first: int) -> CallRule:
    return lambda node: [(graph, node.operands[first:]) for graph in node.graphs]


def _define_branching(name: str, operands: str, first_passed: int, options: type | None = None) -> None:
    calls = _passes_on(first_passed)
    define(
        name,
        operands,
        options=options,
        outputs=None,
        dtype=_branch_dtypes,
        shape=_branch_shapes,
        calls=calls,
        traits=_CALLING,
    )


class StableHLOCompositeOptions(NamedTuple):
    name: str = ""


_define_branching("IF", "condition values*", 1)
_define_branching("STABLEHLO_CASE", "index values*", 1)
_define_branching("STABLEHLO_COMPOSITE", "values*", 0, StableHLOCompositeOptions)


def _loop_calls(node: Node) -> list[tuple[Graph, Sequence[Value]]]:
    if len(node.graphs) != 2 or len(node.graphs[0].outputs) != 1 or len(node.outputs) != len(node.inputs):
        raise ShapeError("it needs a condition with one output, a body, and as many outputs as operands")
    condition, body = node.graphs
    return [(body, node.operands), (body, body.outputs), (condition, body.inputs)]


define(
    "WHILE",
    "values*",
    outputs=None,
    dtype=lambda node: [value.dtype for value in node.operands],
    shape=lambda node, *operands: [value.shape for value in node.graphs[1].inputs],
    calls=_loop_calls,
    traits=_CALLING,
)
define(
    "CALL_ONCE",
    "",
    outputs=0,
    dtype=lambda node: [],
    shape=lambda node: [],
    calls=_passes_on(0),
    has_effects=True,
    traits=stepping(Axes.OPAQUE),
)
