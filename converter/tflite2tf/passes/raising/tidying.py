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

from tflite2tf.ir import Graph, Model, Node, Value
from tflite2tf.ops.rules import integers, same_quantization
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.passes.raising.layer_edits import (
    RESHAPES,
    append_copy,
    append_reshape,
    form_with_shape,
    reshape_target,
    retire,
    same_sizes,
)
from tflite2tf.passes.raising.matching import Site, made_by
from tflite2tf.passes.raising.run_time_sizes import apply_with_named_sizes, with_named_sizes
from tflite2tf.passes.rewiring import replace_uses
from tflite2tf.passes.transposes import cancel_transposes


def tidy(model: Model) -> Model:
    if sum(node.op == "TRANSPOSE" for node in model.nodes()) > 1:
        infer_types(remove_dead_nodes(cancel_transposes(model)))
    with_named_sizes(model, _drop_copies)
    return with_named_sizes(apply_with_named_sizes(model, _merge_reshapes), _drop_copies)


def transpose_order(node: Node) -> list[int] | None:
    order = integers(node.input(1)) if node.op == "TRANSPOSE" else None
    return order and [axis % len(order) for axis in order]


def _moves_only_unit_axes(node: Node) -> bool:
    order = transpose_order(node)
    if order is None or (shape := node.input(0).shape) is None:
        return False
    moved = [axis for axis in order if shape[axis] != 1]
    return moved == sorted(moved)


def _merge_reshapes(site: Site, node: Node) -> bool:
    if node.op not in RESHAPES and not _moves_only_unit_axes(node):
        return False
    earlier = made_by(node.input(0), *RESHAPES)
    inner = [earlier] if earlier and site.is_private([earlier], node) else []
    source = (inner[0] if inner else node).input(0)
    if node.op == "RESHAPE" and inner:
        append_copy(site, node, [source, node.input(1)], node.output)
    elif (inner or node.op == "TRANSPOSE") and reshape_target(node.output.shape) is not None:
        append_reshape(site.nodes, source, node.output)
        site.nodes[-1].position = node.position
    else:
        return False
    retire(site, inner)
    return True


def _is_compared(value: Value) -> bool:
    return value.origin is not None and value.origin.subgraph >= 0


def _original_of(node: Node) -> Value | None:
    """The value that the node's result is a mere copy of."""
    if node.op in RESHAPES:
        return form_with_shape(node.input(0), node.output.shape)
    if node.op == "CAST":
        # Where LiteRT rounds to codes or leaves them, the validator needs the tensors on both sides.
        marks_rounding = _is_compared(node.output) and not same_quantization(node.input(0), node.output)
        is_copy = node.input(0).dtype is node.output.dtype and not marks_rounding
    elif node.op in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
        is_copy = same_sizes(node.input(0).shape, node.output.shape) and not all(node.options)
    else:
        order = transpose_order(node)
        is_copy = order is not None and order == sorted(order)
    return node.input(0) if is_copy else None


def _drop_copies(model: Model) -> Model:
    has_dropped = [_drop_copies_in(model, graph) for graph in model.graphs]
    return remove_dead_nodes(model) if any(has_dropped) else model


def _drop_copies_in(model: Model, graph: Graph) -> bool:
    """Of two equal values, one stays: the one that is needed by name, or else that the validator can compare."""
    outputs, state = set(graph.outputs), set(graph.variables)
    successors: dict[Value, Value] = {}
    kept = []

    def latest(value: Value) -> Value:
        while value in successors:
            value = successors[value]
        return value

    for node in graph.nodes:
        original = _original_of(node)
        # A variable is updated in place, so a copy of it may differ from it later.
        if original is None or original in state or original.is_quantized or node.output.is_quantized:
            kept.append(node)
            continue
        original, copy = latest(original), node.output
        is_needed, producer = copy in outputs or copy.referent is not None, original.producer
        is_free = original not in outputs and original.referent is None
        is_better = is_needed or (_is_compared(copy) and not _is_compared(original))
        if is_better and is_free and producer and producer.op not in ("Const", "CUSTOM"):
            producer.name_hint = producer.name_hint or original.name
            producer.outputs[producer.outputs.index(original)], copy.producer = copy, producer
            successors[original] = copy
        elif is_needed:
            kept.append(node)
        else:
            successors[copy] = original
    graph.nodes = kept
    replace_uses(model, graph, {value: latest(value) for value in successors})
    return bool(successors)
