"""Finds gated linear units: the first half of a tensor times the sigmoid of the second.

>>> model = parse('''
... x = input float32[2,6]
... linear = SLICE(x, [0, 0], [2, 3])
... gate = SLICE(x, [0, 3], [2, 3])
... opening = LOGISTIC(gate)
... y = MUL(linear, opening)
... ''')
>>> operators(raise_glu(model))
['Glu']
"""

from tflite2tf.ir import DType, Model, Node, Value
from tflite2tf.ops.raised.decoders import GluOptions
from tflite2tf.passes.rewriting.declining import attempt, present, require
from tflite2tf.passes.rewriting.matching import (
    can_end_chain,
    dims_of,
    either_order,
    is_float,
    is_private,
    made_by,
    static,
    transpose_order,
)
from tflite2tf.passes.rewriting.rules import Editor, apply_rule
from tflite2tf.passes.rewriting.slices import WHOLE, part_of


def raise_glu(model: Model) -> Model:
    return apply_rule(model, _raise_glu, "MUL")


def _raise_glu(editor: Editor, node: Node) -> None:
    require(is_float(node) and can_end_chain(node))
    x, axis = present(next(filter(None, (attempt(_halved, *pair) for pair in either_order(node))), None))
    last = node
    if around := attempt(_transposes_around, x, node):  # as between the convolutions of a channels-first model
        before, last = around
        x = before.input(0)
        axis = present(transpose_order(before))[axis]
    with editor.replacing(last) as new:
        gated = Value(f"{node.output.name}/gated", DType.FLOAT32)
        new.finish(new.layer(node, "Glu", [x], GluOptions(axis), into=gated), last)


def _halved(linear: Value, opening: Value) -> tuple[Value, int]:
    """Returns the tensor and the axis of which these are the first half and the sigmoid of the second."""
    first = present(part_of(linear))
    second = present(part_of(present(made_by(opening, "LOGISTIC")).input(0)))
    x = first.source
    require(second.source is x and linear.rank == opening.rank == x.rank and x.constant is None)
    require(not first.dropped_axes and not second.dropped_axes)
    cut = [axis for axis, spans in enumerate(zip(first.spans, second.spans)) if spans != (WHOLE, WHOLE)]
    require(len(cut) == 1)
    [axis] = cut
    [size] = static((dims_of(x)[axis],))
    require(size % 2 == 0 and (first.spans[axis], second.spans[axis]) == (slice(0, size // 2), slice(size // 2, size)))
    return x, axis


def _transposes_around(x: Value, product: Node) -> tuple[Node, Node]:
    """Returns the transpose that made `x`, and the one that undoes it behind the product."""
    before = present(made_by(x, "TRANSPOSE"))
    after = present(product.output.only_reader)
    there = present(transpose_order(before))
    back = present(transpose_order(after))
    require([there[axis] for axis in back] == sorted(there))
    require(made_by(product.output, "MUL") and is_private([product], after))
    return before, after
