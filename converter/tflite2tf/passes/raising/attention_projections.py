"""Follows a tensor of an attention layer back to the matrix product that made it."""

from collections.abc import Set
from typing import NamedTuple

from tflite2tf.ir import Dim, DType, Node, Value, dims
from tflite2tf.passes.raising.chains import NoMatch, activation_of, require
from tflite2tf.passes.raising.indexed_values import MOST_STEPS, SLICES, Indexed
from tflite2tf.passes.raising.indices import (
    Indices,
    before_move,
    broadcast_from,
    dims_of,
    flat,
    is_move,
    is_same,
    new_layout,
    regrouped,
    size_of,
)
from tflite2tf.passes.raising.matching import either_order, lone_number

PRODUCTS = ("FULLY_CONNECTED", "BATCH_MATMUL")


class Product(NamedTuple):
    left: Indexed
    right: Indexed
    summed: Indices


class Projection(NamedTuple):
    """`(input @ kernel + bias) * factor`"""

    input: Indexed
    kernel: Indexed
    bias: Indexed | None
    summed: Indices
    factor: float = 1.0


def product_of(node: Node, result: Indexed, summed: Indices = ()) -> Product:
    """The index that it sums over is a new one, unless it is given."""
    require(node.op in PRODUCTS)
    left, right, layout = node.input(0), node.input(1), result.layout
    if node.op == "FULLY_CONNECTED":
        require(node.options.weights_format == "DEFAULT" and not node.options.quant_spec)
        width = dims_of(right)[1]
        summed = _summed_index(summed, width)
        rows = (*layout[:-1], summed)
        if not node.options.keep_num_dims:
            rows = regrouped(rows, (*dims_of(result.value)[:-1], width), dims_of(left))
        return Product(Indexed(left, rows), Indexed(right, (layout[-1], summed)), summed)
    depths = dims_of(left)[-2 if node.options.adj_x else -1], dims_of(right)[-1 if node.options.adj_y else -2]
    summed = _summed_index(summed, dims.unify(*depths, "the contracted sizes"))
    operands = []
    for value, matrix, is_adjoint in (
        (left, (layout[-2], summed), node.options.adj_x),
        (right, (summed, layout[-1]), node.options.adj_y),
    ):
        batch = broadcast_from(layout[:-2], dims_of(value)[:-2])
        operands.append(Indexed(value, batch + matrix[:: -1 if is_adjoint else 1]))
    return Product(operands[0], operands[1], summed)


def _summed_index(given: Indices, size: Dim) -> Indices:
    require(not given or size_of(given) == size)
    return given or new_layout((size,))[0]


def projection_of(node: Node, result: Indexed) -> Projection:
    """For a product with constant weights."""
    left, right, summed = product_of(node, result)
    x, kernel = (left, right.source()) if right.source().value.constant else (right, left.source())
    require(kernel.value.constant and kernel.value.dtype is x.value.dtype is DType.FLOAT32)
    bias = node.optional_input(2)
    if bias is None:
        return Projection(x, kernel, None, summed)
    require(bias.shape == (size_of(result.layout[-1]),) and bias.dtype is DType.FLOAT32)
    return Projection(x, kernel, result.operand(bias).source(), summed)


class Walk:
    """Collects the nodes that it passes, which are to be replaced."""

    def __init__(self, trained: Set[Value]) -> None:
        self.nodes: set[Node] = set()
        self._trained = trained

    def back(self, tensor: Indexed, *, through_slices: bool = False) -> tuple[Node, Indexed, float]:
        """Passes moves and factors. Gives the node that it stops at, that node's result, and the factor since."""
        factor = 1.0
        for _ in range(MOST_STEPS):
            node = tensor.value.producer
            if node is None or activation_of(node) != "NONE":
                raise NoMatch
            self.nodes.add(node)
            if is_move(node):
                tensor = Indexed(node.input(0), before_move(node, tensor.layout))
            elif through_slices and node.op in SLICES:
                tensor = tensor.before_slice(node)
            elif scaling := scaled_operand(node):
                tensor, factor = tensor.operand(scaling[0]), factor * scaling[1]
            else:
                return node, tensor, factor
        raise NoMatch

    def product(self, node: Node, result: Indexed) -> Product:
        """Of two computed tensors. Older converters slice them into matrices, and pack the products of those."""
        if node.op != "PACK":
            require(node.optional_input(2) is None)
            return product_of(node, result)
        axis, count = node.options.axis % len(result.layout), len(node.inputs)
        layout, first = result.layout[:axis] + result.layout[axis + 1 :], None
        for number, part in enumerate(node.operands):
            inner, matrix, factor = self.back(Indexed(part, layout))
            require(factor == 1 and inner.optional_input(2) is None)
            left, right, summed = product_of(inner, matrix, first.summed if first else ())
            left, right = (self._whole(each, number, count, result.layout[axis]) for each in (left, right))
            first = first or Product(left, right, summed)
            for mine, firsts in ((left, first.left), (right, first.right)):
                require(mine.value is firsts.value and is_same(mine.layout, firsts.layout))
        if first is None:
            raise NoMatch
        return first

    def _whole(self, part: Indexed, number: int, count: int, indices: Indices) -> Indexed:
        """The tensor that has `part` as that one of `count` slices, with `indices` running over them."""
        node, part, factor = self.back(part)
        require(node.op in SLICES and factor == 1)
        whole = part.before_slice(node)
        added = [index for index in whole.indices if index not in part.indices]
        require([(index.fixed, index.size) for index in added] == [(number, count)])
        added[0].parts = indices
        return whole

    def to_projection(self, tensor: Indexed) -> Projection:
        node, tensor, factor = self.back(tensor, through_slices=True)
        if node.op != "ADD":
            return projection_of(node, tensor)._replace(factor=factor)
        unbiased, bias = self.split_bias(node, tensor)
        node, tensor, inner_factor = self.back(unbiased, through_slices=True)
        projection = projection_of(node, tensor)
        require(projection.bias is None and inner_factor == 1)
        return projection._replace(bias=bias, factor=factor)

    def split_bias(self, add: Node, result: Indexed) -> tuple[Indexed, Indexed]:
        for x, bias in either_order(add):
            source = result.operand(bias).source()
            if source.value in self._trained and flat(*result.operand(x).layout) == result.indices:
                return result.operand(x), source
        raise NoMatch


def scaled_operand(node: Node) -> tuple[Value, float] | None:
    """The tensor and the factor, if the node multiplies or divides by one number."""
    if node.op == "DIV" and (divisor := lone_number(node.input(1))):
        return node.input(0), 1 / divisor
    for x, other in either_order(node) if node.op == "MUL" else ():
        if (factor := lone_number(other)) is not None:
            return x, factor
    return None
