"""Finds a softmax that is spelled out, as Keras 2 did for more than two axes.

>>> model = parse('''
... x = input float32[2,3,4]
... peak = REDUCE_MAX(x, [-1], keep_dims=True)
... lowered = SUB(x, peak)
... powers = EXP(lowered)
... total = SUM(powers, [2], keep_dims=True)
... y = DIV(powers, total)
... ''')
>>> operators(raise_softmax(model))
['SOFTMAX']
"""

from tflite2tf.ir import Model, Node, Value
from tflite2tf.ops.activation import SoftmaxOptions
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.matching import activation_of, axes_in, is_float, is_private, made_by
from tflite2tf.passes.rewriting.rules import Editor, apply_rule


def raise_softmax(model: Model) -> Model:
    return apply_rule(model, _raise_softmax, "DIV")


def _raise_softmax(editor: Editor, quotient: Node) -> None:
    require(activation_of(quotient) == "NONE" and is_float(quotient))
    exponential = present(made_by(quotient.input(0), "EXP"))
    total = _reduction("SUM", *quotient.operands)
    difference = present(made_by(exponential.input(0), "SUB"))
    peak = _reduction("REDUCE_MAX", *difference.operands)
    require(is_private([peak, difference, exponential, total], quotient))
    with editor.replacing(quotient) as new:
        new.layer(quotient, "SOFTMAX", [difference.input(0)], SoftmaxOptions(beta=1.0), into=quotient.output)


def _reduction(op: str, x: Value, reduced: Value) -> Node:
    """Returns the node that makes `reduced` of `x`, which must be this operator along the last axis."""
    node = present(made_by(reduced, op))
    rank = present(x.rank)
    require(node.input(0) is x and node.options.keep_dims)
    require(rank and axes_in(node.input(1), rank) == [rank - 1])
    return node
