"""What the rules know of the old shapes, and arithmetic on sizes that may be known only at run time."""

from collections.abc import Sequence
from typing import TypeAlias

from tflite2tf.ir import DType, Model, Node, Shape, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.generation import ShapeOptions
from tflite2tf.ops.traits import Axes
from tflite2tf.passes.rewriting.nodes import NodeList

Size: TypeAlias = int | Value  # a value is an int32 vector with one element


class History:
    """The shapes from before the inputs changed."""

    def __init__(self, model: Model) -> None:
        self._shapes = {value: value.shape for graph in model.graphs for value in graph.values()}

    def shape(self, value: Value) -> Shape:
        return self._shapes.get(value, value.shape)


class Site:
    """The graph that is being rebuilt. A rule appends what the operator needs to `nodes`, and edits the operator."""

    def __init__(self, history: History) -> None:
        self.nodes = NodeList()
        self.afterward = NodeList()  # what a rule wants behind the operator
        self.old_shape = history.shape
        self.maps: dict[tuple[int, ...], Value] = {}  # by their old height and width, the latest of each
        # The tensors and the axes of them that a reshape has merged into one, by the old sizes of those axes.
        self.merged: dict[tuple[int, ...], tuple[Value, list[int]]] = {}

    def append(self, node: Node) -> None:
        self.nodes += [node, *self.afterward]
        self.afterward.clear()

    def changed_axes(self, value: Value) -> dict[int, int]:
        """Returns the old size of each axis that had a fixed one, and now has another or a free one."""
        old, new = self.old_shape(value), value.shape
        if old is None or new is None or len(old) != len(new):
            return {}
        return {axis: size for axis, size in enumerate(old) if isinstance(size, int) and size != new[axis]}

    def old_image_size(self, value: Value) -> tuple[int, int] | None:
        shape = self.old_shape(value)
        if shape is None or len(shape) != 4 or not isinstance(shape[1], int) or not isinstance(shape[2], int):
            return None
        return shape[1], shape[2]

    def note_maps(self, node: Node) -> None:
        """Remembers the images that the operator reads and gives, whose sizes a later one may have built in."""
        traits = traits_of(node)
        if traits.axes is not Axes.IMAGE:
            return
        for value in (*(node.input(index) for index in traits.images), *node.outputs):
            size = self.old_image_size(value)
            if size and size != (1, 1) and self.changed_axes(value).keys() & {1, 2}:
                self.maps[size] = value

    def size(self, value: Value, axis: int) -> Size:
        assert value.shape is not None
        size = value.shape[axis]
        if isinstance(size, int):
            return size
        shape = Value(f"{value.name}/shape", DType.INT32)
        return self.entry(self.nodes.op("SHAPE", value, options=ShapeOptions(DType.INT32), into=shape), axis)

    def entry(self, vector: Value, index: int) -> Value:
        return self.nodes.op("SLICE", vector, self.vector([index], vector.name), self.vector([1], vector.name))

    def multiply(self, a: Size, b: Size) -> Size:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        if a == 1 or b == 1:
            return b if a == 1 else a
        return self._compute("MUL", a, b)

    def add(self, a: Size, b: int) -> Size:
        if isinstance(a, int):
            return a + b
        return self._compute("ADD", a, b) if b else a

    def _compute(self, op: str, a: Size, b: Size) -> Value:
        return self.nodes.op(op, *(self.vector([size], "size") for size in (a, b)))

    def vector(self, sizes: Sequence[Size], name: str) -> Value:
        """Joins sizes into one operand, which is a constant if they are all numbers."""
        if all(isinstance(size, int) for size in sizes):
            return self.nodes.constant(sizes, DType.INT32, f"{name}/sizes")
        parts = [self.vector([size], name) if isinstance(size, int) else size for size in sizes]
        return parts[0] if len(parts) == 1 else self.nodes.op("CONCATENATION", *parts)
