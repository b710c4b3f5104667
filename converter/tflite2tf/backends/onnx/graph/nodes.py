"""Adds ONNX nodes as they are given, except that what rearranges dequantized numbers is applied to their codes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tflite2tf.backends.onnx.graph.schemas import infer
from tflite2tf.ir import DType, Shape
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Scope, Tensor, current

ABSENT = Scope().argument(DType.FLOAT32, None)  # an optional input that is left out
# Asking twice for one of these gives the same node.
_SHARED = frozenset({"Cast", "DequantizeLinear", "Reshape", "Shape", "Transpose"})
# ONNX Runtime moves a DequantizeLinear past these itself, and aborts if a Loop or an If reads the result.
_MOVE_CODES = frozenset({"MaxPool", "Reshape", "Slice", "Squeeze", "Unsqueeze"})


class Subgraph(NamedTuple):
    """The body of a Loop or a branch of an If. Its nodes may read any tensor of the graphs around it."""

    scope: Scope
    inputs: list[Tensor]
    outputs: list[Tensor]


def add_node(
    op: str,
    inputs: Sequence[Tensor],
    attrs: dict[str, Any],
    count: int = 1,
    results: Sequence[tuple[DType, Shape]] | None = None,
) -> list[Tensor]:
    """ONNX infers the types and shapes of the `count` outputs, unless `results` gives them."""
    if op in _MOVE_CODES and count == 1 and _has_movable_codes(op, inputs[0]):
        codes, *scaling = inputs[0].node.inputs
        moved = add_node(op, [codes, *inputs[1:]], attrs, results=results and [(codes.dtype, results[0][1])])
        return add_node("DequantizeLinear", [*moved, *scaling], {})
    scope = current()
    key = (op, *inputs, repr(attrs)) if op in _SHARED else None
    if key in scope.shared:
        return [scope.shared[key]]
    if results is None:
        results = infer(op, [None if x is ABSENT else x for x in inputs], attrs, count)
    node = Primitive(scope, op, list(inputs), attrs)
    node.outputs = [Tensor(node, index, dtype, shape) for index, (dtype, shape) in enumerate(results)]
    scope.nodes.append(node)
    if key:
        scope.shared[key] = node.outputs[0]
    return node.outputs


def _has_movable_codes(op: str, x: Tensor) -> bool:
    has_one_scale = x.node.op == "DequantizeLinear" and not x.node.attrs
    return has_one_scale and (op != "MaxPool" or x.node.inputs[0].dtype.bits == 8)


def subgraph(parameters: Sequence[tuple[DType, Shape]], body: Callable[..., Sequence[Tensor]]) -> Subgraph:
    with type(current())(current()).entered() as scope:
        inputs = [scope.argument(dtype, shape) for dtype, shape in parameters]
        return Subgraph(scope, inputs, own_results(body(*inputs)))


def own_results(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Each output of a graph must be made by a node of that graph, and be no other output."""
    results: list[Tensor] = []
    for x in tensors:
        is_own = x.node.scope is current() and x.node.inputs and x.constant is None and x not in results
        results.append(x if is_own else add_node("Identity", [x], {}, results=[(x.dtype, x.shape)])[0])
    return results


def subgraphs_of(node: Primitive) -> list[Subgraph]:
    return [attr for attr in node.attrs.values() if isinstance(attr, Subgraph)]


def scopes_within(scope: Scope) -> Iterator[Scope]:
    yield scope
    for node in scope.nodes:
        for inner in subgraphs_of(node):
            yield from scopes_within(inner.scope)


def int64s(numbers: Any) -> Tensor:
    return emit.constant(numbers, DType.INT64)


def known_integers(x: Tensor) -> list[int] | None:
    """The entries of an integer constant."""
    data = x.known()
    return None if data is None else [int(entry) for entry in data.flat]
