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

from tflite2tf.ir import DType, Model, Node, Value
from tflite2tf.passes.raising.moments import Expansion
from tflite2tf.passes.raising.normalization_matching import Match, best_matches
from tflite2tf.passes.rewriting.constants import lone_number
from tflite2tf.passes.rewriting.declining import attempt, present, require
from tflite2tf.passes.rewriting.layouts import Indexed, append_moves
from tflite2tf.passes.rewriting.matching import made_by
from tflite2tf.passes.rewriting.new_nodes import NewNodes
from tflite2tf.passes.rewriting.rules import Editor, apply_rule
from tflite2tf.passes.rewriting.walks import end_of_trail


def raise_normalizations(model: Model) -> Model:
    return apply_rule(model, _NormalizationRule(), "MEAN", "SUM")


class _NormalizationRule:
    """Starts from a chain's first reduction, since that shows which tensor is normalized."""

    def __init__(self) -> None:
        self._expanded: set[Value] = set()
        self._results: set[Value] = set()  # of the layers that have been raised

    def __call__(self, editor: Editor, reduction: Node) -> None:
        require(reduction.output.dtype is DType.FLOAT32)
        reduced = self._earliest_view(reduction.input(0))
        x = self._earliest_view(attempt(_before_squaring, reduced) or reduced)
        require(x not in self._expanded and x.constant is None)
        self._expanded.add(x)
        taken: set[Node] = set()
        for match in best_matches(editor, Expansion(x, editor.places)):
            *inner, last = match.ending.nodes
            if taken.isdisjoint(inner):
                taken.update(inner)
                self._results.add(last.output)
                with editor.replacing(last) as new:
                    new.finish(_append_layer(new, match, last), last)

    def _earliest_view(self, value: Value) -> Value:
        """Returns what the value was reshaped or transposed from, but does not look into an earlier layer."""
        views = [view.value for view in Indexed.of(value).views()]
        return next((view for view in views if view in self._results), views[-1])


def _before_squaring(value: Value) -> Value:
    """Returns the tensor whose square the value is a multiple of."""
    node = present(made_by(end_of_trail(value, _before_scaling), "SQUARE", "MUL", "POW"))
    if node.op == "MUL":
        require(node.input(0) is node.input(1))
    elif node.op == "POW":
        require(lone_number(node.input(1)) == 2)
    return node.input(0)


def _before_scaling(value: Value) -> Value | None:
    node = made_by(value, "MUL", "DIV")
    return node.input(0) if node and lone_number(node.input(1)) is not None else None


def _append_layer(new: NewNodes, match: Match, last: Node) -> Value:
    x = append_moves(new, match.input, match.to_input)
    weights = [weight and new.weight(weight) for weight in match.weights]
    while weights and weights[-1] is None:
        weights.pop()
    result = Value(f"{last.output.name}/normalized", DType.FLOAT32)
    new.add(match.form.op, [x, *weights], match.form.options, into=result, at=match.deviation.node)
    for op, operand in match.afterward:
        result = new.op(op, result, operand)
        new[-1].position = last.position
    for op, options, position in match.ending.activations:
        result = new.op(op, result, options=options)
        new[-1].position = position
    return append_moves(new, result, match.to_result)
