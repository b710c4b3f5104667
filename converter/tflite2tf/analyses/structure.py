"""A model's operators without its weights. An export's record names each stored tensor by a place among them.

A tensor's number or name would not do. `update` adds tensors, with the operators that unpack them, and a file of one
signature numbers its tensors anew, yet either file is a fair original for the same tuned model.

Records hold what `stored_operands` and `fingerprint` give, so neither may change without a new format version.
"""

import hashlib
from collections.abc import Iterator
from typing import Any

from tflite2tf.ir import Constant, DType, Graph, Model, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Parameters

UNPACKING = ("DEQUANTIZE", "DENSIFY")


def unpacking(value: Value) -> list[Node]:
    """Returns the operators from a stored constant to this value, the constant first; none if it is computed."""
    nodes: list[Node] = []
    while value.producer and value.producer.op in UNPACKING:
        nodes.insert(0, value.producer)
        value = value.producer.input(0)
    return [value.producer, *nodes] if value.producer and value.constant else []


def stored_operands(model: Model) -> dict[tuple[int, int], Node]:
    """Returns the constant behind each stored operand, by the operator's number and the operand's position."""
    operators = (node for graph in _graphs(model) for node in _operators(graph))
    return {
        (number, position): source[0]
        for number, node in enumerate(operators)
        for position, value in enumerate(node.inputs)
        if value is not None and (source := unpacking(value))
    }


def fingerprint(model: Model) -> str:
    """Returns a digest of the operators, their options and their wiring. Names, weights and scales do not count."""
    digest = hashlib.sha256()
    for graph in _graphs(model):
        numbers: dict[Value, int] = {}
        for node in _operators(graph):
            operands = [value and _operand(node, value, numbers) for value in node.inputs]
            results = [numbers.setdefault(value, len(numbers)) for value in node.outputs]
            digest.update(repr((node.kind, _settings(node.options), operands, results)).encode())
    return digest.hexdigest()[:16]


def _graphs(model: Model) -> list[Graph]:
    called = (graph for signature in model.signatures.values() for graph in signature.graph.reachable())
    return list(dict.fromkeys(called))


def _operators(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        unpacks_a_constant = node.op in UNPACKING and unpacking(node.output)
        if node.op != "Const" and not unpacks_a_constant:
            yield node


def _operand(node: Node, value: Value, numbers: dict[Value, int]) -> object:
    source = unpacking(value)
    if not source:
        return numbers.setdefault(value, len(numbers))
    stored: Constant = source[0].options
    shape = [int(size) for size in stored.shape]
    is_weight = source[0].output.holds_reals or traits_of(node).parameters is Parameters.WEIGHTS
    if stored.dtype in (DType.INT32, DType.INT64) and stored.is_small and not is_weight:
        return shape, stored.numpy().tolist()  # such as a permutation, on which a weight's layout depends
    return shape


def _settings(options: Any) -> list[tuple[str, object]]:
    """Returns the plain options that are set, so that a field which a later schema adds changes nothing."""
    defaults = getattr(options, "_field_defaults", {})
    return [
        (name, value)
        for name in sorted(getattr(options, "_fields", ()))
        if type(value := getattr(options, name)) in (bool, int, float, str)
        and value != defaults.get(name)
        and "subgraph" not in name
    ]
