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
from tflite2tf.ops.rules import integers
from tflite2tf.passes.raising.layer_edits import append_raised, is_float, retire
from tflite2tf.passes.raising.matching import Site, apply_rule, made_by


def raise_softmax(model: Model) -> Model:
    return apply_rule(model, _raise_softmax)


def _reduction_of(node: Node, op: str) -> tuple[Value, Node] | None:
    """For `x - max(x)` or `x / sum(x)` along the last axis: `x` and the reduction."""
    x, reduction = node.input(0), made_by(node.input(1), op)
    if reduction is None or reduction.input(0) is not x or not reduction.options.keep_dims or not x.rank:
        return None
    return (x, reduction) if [axis % x.rank for axis in integers(reduction.input(1)) or ()] == [x.rank - 1] else None


def _raise_softmax(site: Site, node: Node) -> bool:
    summed = _reduction_of(node, "SUM") if node.op == "DIV" and made_by(node.output, "DIV") and is_float(node) else None
    exponential = summed and made_by(summed[0], "EXP")
    difference = exponential and made_by(exponential.input(0), "SUB")
    shifted = difference and _reduction_of(difference, "REDUCE_MAX")
    if not (summed and exponential and difference and shifted):
        return False
    inner = [shifted[1], difference, exponential, summed[1]]
    if not site.is_private(inner, node):
        return False
    append_raised(site, node, "SOFTMAX", [shifted[0]], SoftmaxOptions(beta=1.0), into=node.output)
    retire(site, inner)
    return True
