"""Makes a `CacheUpdate` of a DYNAMIC_UPDATE_SLICE that covers all axes but one, and finds the position that it reads.

>>> model = parse('''
... cache = input float32[1,8,4]
... entries = input float32[1,2,4]
... position = input int32[1]
... start = CONCATENATION([0], position, [0], axis=0)
... y = DYNAMIC_UPDATE_SLICE(cache, entries, start)
... ''')
>>> operators(raise_cache_updates(model))
['CacheUpdate']

A scatter of whole entries along one axis, as PyTorch's `index_copy` is, becomes a `CacheScatter`.
"""

from functools import partial

from tflite2tf.ir import DType, Model, Node, Value
from tflite2tf.ops.raised.decoders import CacheUpdateOptions
from tflite2tf.ops.rules import replace_dim
from tflite2tf.ops.slice_indexing import other_axes, slice_layout
from tflite2tf.passes.raising.decoders.columns import Columns
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.matching import dims_of, is_float, made_by, static
from tflite2tf.passes.rewriting.new_nodes import NewNodes
from tflite2tf.passes.rewriting.nodes import entry_graphs
from tflite2tf.passes.rewriting.reshapes import same_sizes
from tflite2tf.passes.rewriting.rules import Editor, apply_rule
from tflite2tf.passes.rewriting.walks import trail

_EXACT_IN_FLOAT32 = 2**24


def raise_cache_updates(model: Model) -> Model:
    apply_rule(model, _raise_scatter, "STABLEHLO_SCATTER", names_sizes=True)
    return apply_rule(model, _raise_update, "DYNAMIC_UPDATE_SLICE", names_sizes=True)


def _raise_scatter(editor: Editor, node: Node) -> None:
    cache, slots, entries = node.operands
    window_axes, collapsed_axes, indexed_axes, vector_axis = slice_layout(node)
    require(is_float(node) and len(indexed_axes) == 1 and tuple(collapsed_axes) == tuple(indexed_axes))
    [axis] = indexed_axes
    require(axis and list(window_axes) == other_axes([axis], len(dims_of(cache))))
    require(len(node.graphs) == 1 and all(inner.op == "Const" for inner in node.graphs[0].nodes))  # it overwrites
    require(len(dims_of(entries)) == cache.rank and vector_axis == 1)
    _, count = static((dims_of(cache)[axis], dims_of(entries)[axis]))
    require(same_sizes(dims_of(entries), replace_dim(dims_of(cache), axis, count)))
    require(slots.shape in ((count,), (count, 1)) and slots.dtype in (DType.INT32, DType.INT64))
    require(cache.constant is None and slots.constant is None)
    with editor.replacing(node) as new:
        row = editor.once(slots, partial(new.in_shape, slots, (1, count)))
        new.layer(node, "CacheScatter", [cache, entries, row], CacheUpdateOptions(axis), into=node.output)
        new[-1].name_hint = entries.name


def _raise_update(editor: Editor, node: Node) -> None:
    cache, entries, start = node.operands
    require(is_float(node) and node.graph in entry_graphs(editor.model))  # in a loop, it collects results
    sizes = list(zip(dims_of(cache), dims_of(entries)))
    partial_axes = [axis for axis, (whole, part) in enumerate(sizes) if whole != part or whole is None]
    require(len(partial_axes) == 1 and partial_axes != [0] and start.shape == (len(sizes),))
    [axis] = partial_axes
    length, _ = static(sizes[axis])
    require(length < _EXACT_IN_FLOAT32 and start.constant is None and cache.constant is None)
    require(start.dtype in (DType.INT32, DType.INT64))
    position = _position(Columns(start, 0, (axis,)))
    with editor.replacing(node) as new:
        vector = editor.once((position.value, position.places), partial(_append_vector, new, position))
        new.layer(node, "CacheUpdate", [cache, entries, vector], CacheUpdateOptions(axis), into=node.output)
        new[-1].name_hint = entries.name


def _position(element: Columns) -> Columns:
    """Returns the earliest integer tensor that has the element.

    A detour through float32 changes no position but those that are clamped anyway.
    """
    views = [view for each in trail(element, _before_cast) for view in each.views()]
    return [view for view in views if view.sign == 1 and view.value.dtype in (DType.INT32, DType.INT64)][-1]


def _before_cast(element: Columns) -> Columns:
    *_, earliest = element.views()
    source = present(made_by(earliest.value, "CAST")).input(0)
    require(earliest.sign == 1 and source.dtype in (DType.INT32, DType.FLOAT32))
    require(earliest.value.dtype in (DType.INT32, DType.INT64, DType.FLOAT32))
    return earliest._replace(value=source)


def _append_vector(new: NewNodes, position: Columns) -> Value:
    vector = position.value if position.value.rank == 1 else new.reshape(position.value, [position.width])
    if position.width == 1:
        return vector
    return new.op("SLICE", vector, new.integers(position.places, "begin"), new.integers([1], "size"))
