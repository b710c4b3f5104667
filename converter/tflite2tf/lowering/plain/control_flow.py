"""WHILE, IF and CASE as functional ops. The state that their subgraphs write travels as extra values."""

from collections.abc import Sequence
from functools import partial

from tflite2tf.analyses.state_slots import written_slots
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Graph, Node, Value
from tflite2tf.lowering.builder import emit, functions
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.lowerer import Lowerer, stand_in
from tflite2tf.lowering.registry import lowers


def _data(values: Sequence[Value], tensors: Sequence[Tensor]) -> list[Tensor]:
    """Without the resource handles, which are resolved at conversion time."""
    return [tensor for value, tensor in zip(values, tensors) if value.dtype is not DType.RESOURCE]


def _with_handles(values: Sequence[Value], data: Sequence[Tensor]) -> list[Tensor]:
    remaining = iter(data)
    return [stand_in(value) if value.dtype is DType.RESOURCE else next(remaining) for value in values]


def _run(lowerer: Lowerer, graph: Graph, slots: list[Value], carried: Sequence[Tensor]) -> list[Tensor]:
    """Lowers a subgraph inside a function. Its data comes first in `carried` and in the result, then the slots."""
    outside, count = lowerer.state, len(carried) - len(slots)
    lowerer.state = outside | dict(zip(slots, carried[count:]))
    try:
        results = lowerer.call(graph, _with_handles(graph.inputs, carried[:count]))
        return [*_data(graph.outputs, results), *(lowerer.state[slot] for slot in slots)]
    finally:
        lowerer.state = outside


def _unpack(lowerer: Lowerer, node: Node, slots: list[Value], results: list[Tensor]) -> list[Tensor]:
    count = len(results) - len(slots)
    lowerer.state.update(zip(slots, results[count:]))
    # The node's outputs get the tensors' names, so the functional op itself stays a helper.
    return _with_handles(node.outputs, [emit.op("Identity", result) for result in results[:count]])


@lowers("WHILE", moves_codes=True, with_lowerer=True)
def _while(lowerer: Lowerer, node: Node, *operands: Tensor) -> list[Tensor]:
    condition, body = node.graphs
    slots = written_slots(node.graphs)
    initial = [*_data(node.operands, operands), *(lowerer.state[slot] for slot in slots)]
    shapes = [value.shape for value in (*body.inputs, *slots) if value.dtype is not DType.RESOURCE]
    if condition.outputs[0].dtype is not DType.BOOL:
        raise UnsupportedError(f"its condition gives {condition.outputs[0].dtype}, not bool")
    if not written_slots([condition]):
        results = functions.while_loop(
            lambda *carried: _run(lowerer, condition, slots, carried)[0],
            lambda *carried: _run(lowerer, body, slots, carried),
            initial,
            shapes,
        )
        return _unpack(lowerer, node, slots, results)

    def tested(carried: list[Tensor]) -> list[Tensor]:
        """A TensorFlow condition cannot pass state on, so this one runs before the loop and after each turn."""
        verdict, *state = _run(lowerer, condition, slots, carried)
        return [emit.scalar(verdict), *carried[: len(carried) - len(slots)], *state]

    _, *results = functions.while_loop(
        lambda verdict, *_: verdict,
        lambda _, *carried: tested(_run(lowerer, body, slots, carried)),
        tested(initial),
        [(), *shapes],
    )
    return _unpack(lowerer, node, slots, results)


@lowers("IF STABLEHLO_CASE", moves_codes=True, with_lowerer=True)
def _branch(lowerer: Lowerer, node: Node, selector: Tensor, *operands: Tensor) -> list[Tensor]:
    slots = written_slots(node.graphs)
    carried = [*_data(node.operands[1:], operands), *(lowerer.state[slot] for slot in slots)]
    branches = [partial(_run, lowerer, graph, slots, carried) for graph in node.graphs]
    if node.op == "STABLEHLO_CASE":
        return _unpack(lowerer, node, slots, functions.case(selector, branches))
    if selector.dtype is not DType.BOOL:
        raise UnsupportedError(f"its condition is {selector.dtype}, not bool")
    return _unpack(lowerer, node, slots, functions.cond(selector, *branches))


@lowers("STABLEHLO_COMPOSITE", moves_codes=True, with_lowerer=True)
def _composite(lowerer: Lowerer, node: Node, *operands: Tensor) -> list[Tensor]:
    return lowerer.call(node.graphs[0], operands)
