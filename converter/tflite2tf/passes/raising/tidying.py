"""Merges consecutive reshapes, and drops the reshapes, transposes, casts and resizes that change nothing.

A transpose that only moves axes of size 1 is a reshape:

>>> model = parse('''
... x = input float32[2,1,6]
... a = TRANSPOSE(x, [0, 2, 1])
... b = RESHAPE(a, [2, 3, 2])
... c = CAST(b, out_data_type=float32)
... y = TANH(c)
... ''')
>>> operators(tidy(model))
['RESHAPE', 'TANH']
"""

from tflite2tf.ir import Model, Node, Value
from tflite2tf.ops.rules import same_quantization
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.matching import RESIZES, is_private, leaves_graph, made_by, transpose_order
from tflite2tf.passes.rewriting.reshapes import RESHAPES, form_with_shape, reshape_target, same_sizes
from tflite2tf.passes.rewriting.rules import Editor, apply_rule
from tflite2tf.passes.transposes import cancel_transposes


def tidy(model: Model) -> Model:
    if sum(node.op == "TRANSPOSE" for node in model.nodes()) > 1:
        infer_types(remove_dead_nodes(cancel_transposes(model)))
    _drop_copies(model)
    apply_rule(model, _merge_reshapes, *RESHAPES, "TRANSPOSE", names_sizes=True)
    return _drop_copies(model)


def _merge_reshapes(editor: Editor, node: Node) -> None:
    require(node.op in RESHAPES or _moves_only_unit_axes(node))
    earlier = made_by(node.input(0), *RESHAPES)
    if earlier and is_private([earlier], node):
        source = earlier.input(0)
    else:
        require(node.op == "TRANSPOSE")
        source = node.input(0)
    require(node.op == "RESHAPE" or reshape_target(node.output.shape) is not None)
    with editor.replacing(node) as new:
        if node.op == "RESHAPE":
            new.again(node, [source, node.input(1)], into=node.output)
        else:
            new.reshape_into(source, node.output)
            new[-1].position = node.position


def _moves_only_unit_axes(transpose: Node) -> bool:
    shape = present(transpose.input(0).shape)
    moved = [axis for axis in present(transpose_order(transpose)) if shape[axis] != 1]
    return moved == sorted(moved)


def _drop_copies(model: Model) -> Model:
    return apply_rule(model, _drop_copy, *RESHAPES, "TRANSPOSE", "CAST", *RESIZES, names_sizes=True)


def _drop_copy(editor: Editor, node: Node) -> None:
    """Keeps one of two equal values: the one that is needed by name, or else that the validator can compare."""
    original = _original_of(node)
    copy = node.output
    require(not original.is_quantized and not copy.is_quantized)
    # A variable is updated in place, so a copy of it may differ from it later.
    require(original not in present(node.graph).variables)
    is_better = leaves_graph(copy) or (_is_compared(copy) and not _is_compared(original))
    producer = original.producer
    if is_better and producer and producer.op not in ("Const", "CUSTOM") and not leaves_graph(original):
        producer.name_hint = producer.name_hint or original.name
        editor.drop_copy(node, original, keeps_copy=True)
    elif not leaves_graph(copy):
        editor.drop_copy(node, original)


def _original_of(node: Node) -> Value:
    """Returns the value that the node's result is a mere copy of."""
    x = node.input(0)
    if node.op in RESHAPES:
        return present(form_with_shape(x, node.output.shape))
    if node.op == "CAST":
        # Where LiteRT rounds to codes or leaves them, the validator needs the tensors on both sides.
        marks_rounding = _is_compared(node.output) and not same_quantization(x, node.output)
        require(x.dtype is node.output.dtype and not marks_rounding)
    elif node.op in RESIZES:
        shifts_pixels = node.options.align_corners and node.options.half_pixel_centers
        require(same_sizes(x.shape, node.output.shape) and not shifts_pixels)
    else:
        order = present(transpose_order(node))
        require(order == sorted(order))
    return x


def _is_compared(value: Value) -> bool:
    return value.origin is not None and value.origin.subgraph >= 0
