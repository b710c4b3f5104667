"""Finds layer, RMS, instance and group normalizations, by the formula that their operators expand to.

>>> model = parse('''
... x = input float32[2,5,3]
... mean = MEAN(x, [2], keep_dims=True)
... squares = SQUARED_DIFFERENCE(x, mean)
... variance = MEAN(squares, [2], keep_dims=True)
... guarded = ADD(variance, 0.001)
... inverse = RSQRT(guarded)
... centered = SUB(x, mean)
... normalized = MUL(centered, inverse)
... y = MUL(normalized, [0.5, 2.0, 3.0], fused_activation_function=RELU)
... ''')
>>> operators(raise_normalizations(model))
['LayerNormalization', 'RELU']
"""

from collections.abc import Iterator
from functools import cache, cached_property, partial

from tflite2tf.analyses.parameters import parameters
from tflite2tf.ir import DType, Graph, Model, Node, Value
from tflite2tf.passes.raising.chains import Replacement, replace_chains, require
from tflite2tf.passes.raising.indexed_values import MOST_STEPS, Indexed, Rearranged
from tflite2tf.passes.raising.indices import dims_of, new_layout
from tflite2tf.passes.raising.matching import Site, lone_number, made_by
from tflite2tf.passes.raising.moments import Expansion
from tflite2tf.passes.raising.normalization_matching import Match, best_matches
from tflite2tf.passes.rewiring import NodeList


def raise_normalizations(model: Model) -> Model:
    return replace_chains(model, _Finder(model).find)


class _Finder:
    def __init__(self, model: Model) -> None:
        self._model, self._rearranged = model, Rearranged()
        self._order = cache(_numbered)
        self._expanded: set[Value] = set()
        self._raised: set[Node] = set()
        self._outputs: set[Value] = set()

    @cached_property
    def _parameters(self) -> set[Value]:
        return parameters(self._model)

    def find(self, site: Site, node: Node) -> Iterator[Replacement]:
        """Starts from the first reduction, since that shows which tensor is normalized."""
        require(node.op in ("MEAN", "SUM") and node.output.dtype is DType.FLOAT32 and node not in self._raised)
        x = self._earliest_view(node.input(0))
        x = self._earliest_view(_before_squaring(x))
        require(x not in self._expanded and x.constant is None)
        self._expanded.add(x)
        for match in best_matches(site, Expansion(site, x, self._order(site.graph)), self._parameters):
            *inner, last = match.ending.nodes
            if self._raised.isdisjoint(inner):
                self._raised.update(inner)
                self._outputs.add(last.output)
                yield Replacement(last, partial(self._append, match))

    def _earliest_view(self, value: Value) -> Value:
        views = [view.value for view in Indexed(value, new_layout(dims_of(value))).views()]
        return next((view for view in views if view in self._outputs), views[-1])

    def _append(self, match: Match, nodes: NodeList) -> Value:
        x, last = match.to_input.apply(nodes, match.input), match.ending.nodes[-1]
        weights = [self._rearranged.weights(nodes, how) for how in match.weights]
        while weights and weights[-1] is None:
            weights.pop()
        result = Value(f"{last.output.name}/normalized", DType.FLOAT32)
        position = match.deviation.node.position
        nodes.append(Node(match.form.op, [x, *weights], [result], match.form.options, position=position))
        for op, operand in match.afterward:
            result = nodes.op(op, result, operand)
            nodes[-1].position = last.position
        for op, options, position in match.ending.activations:
            result = nodes.op(op, result, options=options)
            nodes[-1].position = position
        return match.to_result.apply(nodes, result)


def _numbered(graph: Graph) -> dict[Node, int]:
    return {node: number for number, node in enumerate(graph.nodes)}


def _before_squaring(value: Value) -> Value:
    """The tensor that `value` is a multiple of the square of, or else `value`."""
    multiple = value
    for _ in range(MOST_STEPS):
        node = made_by(multiple, "SQUARE", "MUL", "DIV", "POW")
        if node is None:
            break
        number = lone_number(node.operands[-1])
        is_product = node.op == "MUL" and node.input(0) is node.input(1)
        if node.op == "SQUARE" or is_product or (node.op == "POW" and number == 2):
            return node.input(0)
        if node.op == "POW" or number is None:
            break
        multiple = node.input(0)
    return value
