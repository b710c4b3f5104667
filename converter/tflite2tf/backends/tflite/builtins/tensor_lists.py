"""Tensor lists, which Keras's recurrent layers loop over, as plain tensors whose first axis counts the items.

That needs items of one shape. Where it is not static, the list takes on the shape of each item that is written,
which is right for a list that is only stacked afterward: stacking fails unless its items agree.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from tflite2tf.backends.tflite.builtins.scope import as_int32, builtin
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Graph, Model, Node, Shape, Value, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.ops import definition_of
from tflite2tf.ops.flex_policy import PREFIX
from tflite2tf.passes.rewriting.nodes import entry_graphs

_WRITES = ("TensorListSetItem", "TensorListPushBack")
_READS = ("TensorListGetItem", "TensorListPopBack")


def _name(node: Node) -> str:
    """LiteRT's own list ops have the names and operands of TensorFlow's."""
    return node.custom_code.removeprefix(PREFIX)


class ListFamily(NamedTuple):
    """The values that one list becomes as it is edited and passed to subgraphs, and the ops that work on them."""

    values: list[Value]
    nodes: list[Node]

    def make_plain(self, model: Model) -> None:
        """Gives the values the type and shape of stacked items. Raises UnsupportedError, if need be, before that."""
        ends = {value for graph in entry_graphs(model) for value in (*graph.inputs, *graph.outputs)}
        if not ends.isdisjoint(self.values):
            raise UnsupportedError("its list is an input or an output of the model")
        if others := [node for node in self.nodes if _name(node) not in _FORMS]:
            raise UnsupportedError(f"its list meets {others[0].label}, which has no form for a plain tensor")
        items = list(self._items())
        dtypes = {dtype for dtype, _ in items}
        shape = reduce(dims.common, (shape for _, shape in items)) if items else None
        if shape is None or len(dtypes) != 1:
            raise UnsupportedError("the items of its list have no one type and rank")
        names = set(map(_name, self.nodes))
        if not dims.is_static(shape) and names.intersection(_WRITES) and names.intersection(_READS):
            raise UnsupportedError("the items of its list may differ in shape; fix the sizes with --input-shape")
        (dtype,) = dtypes
        for value in self.values:
            value.dtype = dtype
            value.shape = (None, *(size if isinstance(size, int) else None for size in shape))
            value.origin = None

    def _items(self) -> Iterator[tuple[DType | None, Shape]]:
        """Yields the type and shape of what each op puts into the list."""
        for node in self.nodes:
            if _name(node) in _WRITES:
                yield node.operands[-1].dtype, node.operands[-1].shape
            elif _name(node) == "TensorListFromTensor":
                stacked = node.input(0)
                yield stacked.dtype, stacked.shape and stacked.shape[1:]


def list_families(model: Model) -> list[ListFamily]:
    """Returns the families that have a list op. Any other variant tensor is left to the op that makes it."""
    neighbors: dict[Value, list[Value]] = {}
    users: dict[Value, list[Node]] = {}
    for node in model.nodes():
        for group in _same_lists(node):
            lists = [value for value in group if value.dtype is DType.VARIANT]
            for value in lists:
                neighbors.setdefault(value, []).extend(lists)
                if not node.graphs:
                    users.setdefault(value, []).append(node)
    families = []
    while neighbors:
        found = [next(iter(neighbors))]
        for value in found:
            found += neighbors.pop(value, ())
        values = list(dict.fromkeys(found))
        families.append(ListFamily(values, list(dict.fromkeys(n for value in values for n in users.get(value, ())))))
    return [family for family in families if any("TensorList" in node.custom_code for node in family.nodes)]


def _same_lists(node: Node) -> Iterator[Sequence[Value]]:
    """Yields groups of values whose lists must have one form, because of this node."""
    definition = definition_of(node)
    if definition is None or definition.calls is None:
        yield [*node.operands, *node.outputs]
        return
    for graph, arguments in definition.calls(node):
        yield from zip(graph.inputs, arguments)
    bodies: Sequence[Graph] = node.graphs[1:] if node.op == "WHILE" else node.graphs
    for graph in bodies:
        yield from zip(graph.outputs, node.outputs)


def plain_form(node: Node) -> Callable[..., Tensor | Sequence[Tensor]]:
    """Returns what stands in for the lowering of a list op, once its family is plain."""
    return _FORMS[_name(node)]


def _zeros(node: Node, length: Size, element_shape: Tensor) -> Tensor:
    """A size that is not known yet is 0."""
    assert node.output.shape is not None and node.output.dtype is not None
    item = node.output.shape[1:]
    sizes = [length]
    for axis, size in enumerate(item):
        if isinstance(size, int):
            sizes.append(size)
        elif element_shape.shape == (len(item),):
            sizes.append(emit.maximum(emit.element(element_shape, axis), 0))
        else:
            sizes.append(0)
    return emit.fill(sizes, 0, node.output.dtype)


def _fitted(items: Tensor, item: Tensor, further: Size) -> Tensor:
    """Returns the list with items of this one's shape, and with `further` more of them."""
    if dims.is_static(items.dims[1:]) and dims.is_static(item.shape):
        return emit.pad(items, [(0, further)] + [(0, 0)] * item.rank)
    sizes = emit.sizes(item)
    lacking = [emit.maximum(size - emit.size(items, axis), 0) for axis, size in enumerate(sizes, 1)]
    grown = emit.pad(items, [(0, margin) for margin in (further, *lacking)])
    return emit.slice_(grown, [0] * items.rank, [-1, *sizes])


def _written(items: Tensor, index: Size, item: Tensor) -> Tensor:
    return builtin("DYNAMIC_UPDATE_SLICE", items, emit.expand_dims(item, 0), emit.vector([index] + [0] * item.rank))


def _set_item(node: Node, items: Tensor, index: Tensor, item: Tensor) -> Tensor:
    position = emit.element(index, 0)
    may_grow = not node.custom_code.startswith(PREFIX) or node.options.attrs["resize_if_index_out_of_bounds"].b
    further = emit.maximum(position + 1 - emit.size(items, 0), 0) if may_grow else 0
    return _written(_fitted(items, item, further), position, item)


def _pop_back(node: Node, items: Tensor, element_shape: Tensor) -> list[Tensor]:
    last = emit.size(items, 0) - 1
    rest = emit.slice_(items, [0] * items.rank, [last] + [-1] * (items.rank - 1))
    return [rest, emit.gather(items, emit.scalar(emit.vector([last])))]


_FORMS: dict[str, Callable[..., Tensor | Sequence[Tensor]]] = {
    "EmptyTensorList": lambda node, element_shape, most: _zeros(node, 0, element_shape),
    "TensorListReserve": lambda node, element_shape, length: _zeros(node, emit.element(length, 0), element_shape),
    "TensorListFromTensor": lambda node, stacked, element_shape: stacked,
    "TensorListStack": lambda node, items, element_shape: items,
    "TensorListLength": lambda node, items: emit.scalar(emit.vector([emit.size(items, 0)])),
    "TensorListGetItem": lambda node, items, index, element_shape: emit.gather(items, emit.scalar(as_int32(index))),
    "TensorListSetItem": _set_item,
    "TensorListPushBack": lambda node, items, item: _written(_fitted(items, item, 1), emit.size(items, 0), item),
    "TensorListPopBack": _pop_back,
}
