"""Follows a tensor of an attention layer back to the matrix product that made it."""

from collections.abc import Set
from typing import NamedTuple

from tflite2tf.ir import Dim, DType, Node, Value, dims
from tflite2tf.passes.raising.attention_masks import Masking, masking_of
from tflite2tf.passes.rewriting.constants import scaled_operand
from tflite2tf.passes.rewriting.declining import Declined, present, require
from tflite2tf.passes.rewriting.indices import (
    MOVES,
    Indices,
    broadcast_from,
    flat,
    is_same,
    new_layout,
    regrouped,
    size_of,
)
from tflite2tf.passes.rewriting.layouts import Indexed
from tflite2tf.passes.rewriting.matching import activation_of, dims_of, either_order
from tflite2tf.passes.rewriting.slices import SLICES
from tflite2tf.passes.rewriting.walks import trail

MATMULS = ("FULLY_CONNECTED", "BATCH_MATMUL")


class Contraction(NamedTuple):
    """A matrix product as an einsum."""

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


class Scaled(NamedTuple):
    """A tensor, and the factor by which it has been multiplied since."""

    tensor: Indexed
    factor: float

    @property
    def node(self) -> Node:
        return present(self.tensor.value.producer)


def _contraction_of(node: Node, result: Indexed, summed: Indices = ()) -> Contraction:
    """Reads a matrix product. The index that it sums over is a new one, unless it is given."""
    require(node.op in MATMULS)
    left = node.input(0)
    right = node.input(1)
    layout = result.layout
    if node.op == "FULLY_CONNECTED":
        require(node.options.weights_format == "DEFAULT" and not node.options.quant_spec)
        width = dims_of(right)[1]
        summed = _summed_index(summed, width)
        rows = (*layout[:-1], summed)
        if not node.options.keep_num_dims:
            rows = regrouped(rows, (*dims_of(result.value)[:-1], width), dims_of(left))
        return Contraction(Indexed(left, rows), Indexed(right, (layout[-1], summed)), summed)

    def operand(value: Value, rows: Indices, columns: Indices, is_adjoint: bool) -> Indexed:
        batch = broadcast_from(layout[:-2], dims_of(value)[:-2])
        return Indexed(value, (*batch, columns, rows) if is_adjoint else (*batch, rows, columns))

    left_depth = dims_of(left)[-2 if node.options.adj_x else -1]
    right_depth = dims_of(right)[-1 if node.options.adj_y else -2]
    summed = _summed_index(summed, dims.unify(left_depth, right_depth, "the contracted sizes"))
    return Contraction(
        operand(left, layout[-2], summed, node.options.adj_x),
        operand(right, summed, layout[-1], node.options.adj_y),
        summed,
    )


def _summed_index(given: Indices, size: Dim) -> Indices:
    require(not given or size_of(given) == size)
    return given or new_layout((size,))[0]


def projection_of(node: Node, result: Indexed) -> Projection:
    """Reads a matrix product with constant weights."""
    x, weights, summed = _contraction_of(node, result)
    if not weights.source().value.constant:
        x, weights = weights, x
    kernel = weights.source()
    require(kernel.value.constant and kernel.value.dtype is x.value.dtype is DType.FLOAT32)
    bias = node.optional_input(2)
    if bias is None:
        return Projection(x, kernel, None, summed)
    require(bias.shape == (size_of(result.layout[-1]),) and bias.dtype is DType.FLOAT32)
    return Projection(x, kernel, result.operand(bias).source(), summed)


class Walk:
    """Goes back through an attention layer, and collects the nodes that it passes, which are to be replaced."""

    def __init__(self, parameters: Set[Value]) -> None:
        self.nodes: set[Node] = set()
        self._parameters = parameters

    def back(self, tensor: Indexed, *, through_slices: bool = False) -> Scaled:
        """Returns what the tensor was before moves and factors: the result of an operator that is neither."""

        def step(later: Scaled) -> Scaled | None:
            if later.node.op in MOVES:
                return Scaled(later.tensor.before_move(), later.factor)
            if through_slices and later.node.op in SLICES:
                return Scaled(later.tensor.before_slice(), later.factor)
            operand, factor = present(scaled_operand(later.node))
            return Scaled(later.tensor.operand(operand), later.factor * factor)

        passed = list(trail(Scaled(tensor, 1.0), step))
        nodes = [each.node for each in passed]
        require(all(activation_of(node) == "NONE" for node in nodes))
        self.nodes.update(nodes)
        return passed[-1]

    def softmax(self, weights: Indexed, sources: Indices) -> tuple[Scaled, Masking | None]:
        """Returns the result of the SOFTMAX over the sources that the weights come from, and what zeroes some after."""
        normalized = self.back(weights)
        zeroing = None
        if normalized.node.op != "SOFTMAX":
            zeroing = masking_of(normalized.node, normalized.tensor)
            require(normalized.factor == 1 and zeroing.fill == 0 and not zeroing.is_added)
            normalized = self.back(zeroing.tensor)
        require(normalized.node.op == "SOFTMAX" and normalized.factor == 1)
        require(sources and set(flat(normalized.tensor.layout[-1])) == set(flat(sources)))
        return normalized, zeroing

    def contraction(self, result: Indexed) -> Contraction:
        """Reads a product of two computed tensors. Older converters slice those, and pack the slices' products."""
        node = present(result.value.producer)
        if node.op != "PACK":
            require(node.optional_input(2) is None)
            return _contraction_of(node, result)
        first = self._packed_contraction(node, result, 0, ())
        for number in range(1, len(node.inputs)):
            other = self._packed_contraction(node, result, number, first.summed)
            for a, b in ((other.left, first.left), (other.right, first.right)):
                require(a.value is b.value and is_same(a.layout, b.layout))
        return first

    def _packed_contraction(self, pack: Node, result: Indexed, number: int, summed: Indices) -> Contraction:
        """Reads the product that is one operand of a PACK, in terms of the tensors that it has slices of."""
        axis = pack.options.axis % len(result.layout)
        matrix = self.back(Indexed(pack.input(number), result.layout[:axis] + result.layout[axis + 1 :]))
        require(matrix.factor == 1 and matrix.node.optional_input(2) is None)
        left, right, summed = _contraction_of(matrix.node, matrix.tensor, summed)
        left, right = (self._whole(part, number, len(pack.inputs), result.layout[axis]) for part in (left, right))
        return Contraction(left, right, summed)

    def _whole(self, part: Indexed, number: int, count: int, indices: Indices) -> Indexed:
        """Returns the tensor of whose `count` slices this is one, with `indices` running over the slices."""
        part, factor = self.back(part)
        require(factor == 1)
        whole = part.before_slice()
        added = [index for index in whole.indices if index not in part.indices]
        require([(index.fixed, index.size) for index in added] == [(number, count)])
        added[0].parts = indices
        return whole

    def projection(self, tensor: Indexed) -> Projection:
        """Reads the projection that made the tensor, whose bias may be an ADD."""
        result = self.back(tensor, through_slices=True)
        if result.node.op != "ADD":
            return projection_of(result.node, result.tensor)._replace(factor=result.factor)
        unbiased, bias = self.split_bias(result.node, result.tensor)
        product = self.back(unbiased, through_slices=True)
        projection = projection_of(product.node, product.tensor)
        require(projection.bias is None and product.factor == 1)
        return projection._replace(bias=bias, factor=result.factor)

    def split_bias(self, add: Node, result: Indexed) -> tuple[Indexed, Indexed]:
        """Returns the tensor that the ADD gives a trained bias, and that bias."""
        for x, bias in either_order(add):
            source = result.operand(bias).source()
            if source.value in self._parameters and result.operand(x).indices == result.indices:
                return result.operand(x), source
        raise Declined
