"""Gives a `Constant` of its own to each tensor that shares a buffer with an unrelated one of another signature.

Training would otherwise tie the two. Here both have a tensor of ones, for different purposes:

>>> model = parse('''
... x = input float32[2]
... y = MUL(x, [1.0, 1.0])
... ''')
>>> other = parse('''
... x = input float32[2]
... y = ADD(x, [1.0, 1.0])
... ''')
>>> ones = [each.graphs[0].nodes[0] for each in (model, other)]
>>> ones[1].options = ones[0].options
>>> model.graphs += other.graphs
>>> model.signatures["other"] = other.signatures["serving_default"]
>>> _ = separate_unrelated_weights(model)
>>> ones[1].options is ones[0].options
False
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from tflite2tf.analyses.weight_uses import Use, is_distinctive, signatures_reaching, weight_uses
from tflite2tf.ir import Constant, Graph, Model, Node, Value
from tflite2tf.ir.constant import Derivation


class _Tensor(NamedTuple):
    node: Node
    graph: Graph
    signatures: frozenset[str]


def separate_unrelated_weights(model: Model) -> Model:
    """Leaves tensors on one `Constant` only within a signature, or where they are known to be the same weight."""
    shared = _shared_constants(model)
    distinctive = {constant for constant in shared if is_distinctive(constant)}
    landmarks: dict[Value, Hashable] = {
        tensor.node.output: constant
        for constant in distinctive
        if len(constant.shape) > 1
        for tensor in shared[constant]
    }
    uses = weight_uses(model, landmarks) if shared else {}
    for constant, tensors in shared.items():
        is_once_in_each_graph = max(Counter(tensor.graph for tensor in tensors).values()) == 1
        if constant in distinctive and is_once_in_each_graph:
            continue
        for group in _groups(tensors, uses)[1:]:
            own = constant.alias()
            own.steps = constant.steps + 1
            own.derivation = Derivation(np.asarray, (constant,))
            for tensor in group:
                tensor.node.options = own
    return model


def _shared_constants(model: Model) -> dict[Constant, list[_Tensor]]:
    """Returns the tensors of each constant that several signatures have."""
    tensors: dict[Constant, list[_Tensor]] = defaultdict(list)
    for graph, keys in signatures_reaching(model).items():
        for node in graph.nodes:
            if node.op == "Const" and node.output.holds_reals:
                tensors[node.options].append(_Tensor(node, graph, keys))
    return {constant: found for constant, found in tensors.items() if len({each.signatures for each in found}) > 1}


def _groups(tensors: list[_Tensor], uses: Mapping[Value, set[Use]]) -> list[list[_Tensor]]:
    """Sorts the tensors of one constant into the groups that go on sharing it."""
    leaders = list(range(len(tensors)))

    def leader(number: int) -> int:
        while leaders[number] != number:
            number = leaders[number]
        return number

    counts = Counter[Graph]()
    first_with: dict[Hashable, int] = {}
    for number, tensor in enumerate(tensors):
        # Within a signature, the n-th tensors of its subgraphs are one weight, as in `untying`.
        marks: set[Hashable] = {(key, counts[tensor.graph]) for key in tensor.signatures}
        marks.update(*(use.marks for use in uses[tensor.node.output]))
        counts[tensor.graph] += 1
        for mark in marks:
            leaders[leader(number)] = leader(first_with.setdefault(mark, number))
    groups: dict[int, list[_Tensor]] = defaultdict(list)
    for number, tensor in enumerate(tensors):
        groups[leader(number)].append(tensor)
    return list(groups.values())
