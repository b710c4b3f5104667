"""Reads the values that a cell computes, each [batch, width], as terms."""

import math
from abc import ABC, abstractmethod

from tflite2tf.ir import DType, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.activation import fused_bounds
from tflite2tf.passes.raising.recurrent import terms
from tflite2tf.passes.raising.recurrent.terms import Term
from tflite2tf.passes.raising.recurrent.weights import matrix_of
from tflite2tf.passes.rewriting.constants import uniform_number
from tflite2tf.passes.rewriting.declining import Declined, present, require
from tflite2tf.passes.rewriting.matching import RELUS, activation_of, static
from tflite2tf.passes.rewriting.reshapes import before_copies
from tflite2tf.passes.rewriting.slices import WHOLE, part_of
from tflite2tf.passes.rewriting.weights import Weight

# Not LOG: LiteRT's `log(1 + exp(x))` levels off at 88.7, and the softplus of a Keras cell does not.
_FUNCTIONS = {"TANH": "tanh", "LOGISTIC": "sigmoid", "ELU": "elu", "EXP": "exponential", "ABS": "abs"}
# A formula repeats what the graph shares, so it could be vastly larger. A cell's stays far below these.
_MOST_TERMS = 4000
_MOST_DEPTH = 60


def _columns_of(weights: Weight, columns: range) -> Weight:
    return weights.part(WHOLE, slice(columns.start, columns.stop))


class TermReader(ABC):
    """A subclass knows where the cell begins: which values are its states and its input."""

    def __init__(self) -> None:
        self._count = 0
        self._depth = 0

    @abstractmethod
    def leaf(self, value: Value) -> Term | None:
        """Returns the state or the step that the value is, or None if the cell computes it."""

    def outside(self, value: Value) -> Value:
        """Returns the value that a subgraph's input stands for, and any other as it is."""
        return value

    def width(self, value: Value) -> int:
        require(value.rank == 2 and value.dtype is DType.FLOAT32)
        [width] = static(present(value.shape)[1:])
        return width

    def product(self, rows: Value, weights: Weight) -> Term:
        return terms.MatMul(self.term(rows), weights)

    def difference(self, a: Term, b: Term) -> Term:
        require(a == 1.0)
        return terms.Function("one minus", b)

    def term(self, value: Value, columns: range | None = None) -> Term:
        """Returns the term for some columns of the value, or by default for all."""
        self._count += 1
        self._depth += 1
        require(self._count < _MOST_TERMS and self._depth < _MOST_DEPTH)
        found = self._read(value, range(self.width(value)) if columns is None else columns)
        self._depth -= 1
        return found

    def _read(self, value: Value, columns: range) -> Term:
        if leaf := self.leaf(value):
            require(len(columns) == self.width(value))
            return leaf
        node = present(value.producer)
        source = before_copies(value)
        if source is not value:
            require(self.width(source) == self.width(value))
            return self.term(source, columns)
        if part := part_of(value):
            taken = range(self.width(part.source))[part.spans[-1]]
            require(all(span == WHOLE for span in part.spans[:-1]) and len(taken) == self.width(value))
            return self.term(part.source, taken[columns.start : columns.stop])
        # Kernels differ in what they make of these two.
        require(activation_of(node) not in ("TANH", "SIGN_BIT"))
        is_matmul = node.op in ("FULLY_CONNECTED", "BATCH_MATMUL")
        result = self._matmul(node, columns) if is_matmul else self._elementwise(node, columns)
        return terms.clamp(*fused_bounds(node), result)

    def _matmul(self, node: Node, columns: range) -> Term:
        weights = matrix_of(node.input(1), self.outside)
        require(node.input(1).rank == 2 and not getattr(node.options, "adj_x", False))
        if node.op == "FULLY_CONNECTED" or node.options.adj_y:
            weights = weights.transposed()
        require(weights.shape == (self.width(node.input(0)), self.width(node.output)))
        product = self.product(node.input(0), _columns_of(weights, columns))
        bias = node.optional_input(2)
        return product if bias is None else terms.add(product, self._bias(bias, node, columns))

    def _bias(self, value: Value, node: Node, columns: range) -> Term:
        weights = matrix_of(value, self.outside)
        require(weights.shape == (1, self.width(node.output)))
        return terms.Bias(_columns_of(weights, columns))

    def _operand(self, node: Node, value: Value, columns: range) -> Term:
        outer = self.outside(value)
        may_be_bias = node.op == "ADD" and value.shape in ((self.width(node.output),), (1, self.width(node.output)))
        if may_be_bias and (outer.constant or value.rank == 1):
            return self._bias(value, node, columns)
        if (number := uniform_number(outer)) is not None:
            return number
        require(self.width(value) == self.width(node.output))
        return self.term(value, columns)

    def _elementwise(self, node: Node, columns: range) -> Term:
        require(traits_of(node).is_layout_free)
        match node.op, [self._operand(node, value, columns) for value in node.operands]:
            case "ADD", [a, b]:
                return terms.add(a, b)
            case "MUL", [a, b]:
                return terms.multiply(a, b)
            case "SUB", [a, b]:
                return self.difference(a, b)
            case "DIV", [a, b]:
                return terms.divide(a, b)
            case "MAXIMUM", [float(bound), x] | [x, float(bound)]:
                return terms.clamp(bound, math.inf, x)
            case "MINIMUM", [float(bound), x] | [x, float(bound)]:
                return terms.clamp(-math.inf, bound, x)
            case "LEAKY_RELU", [x] if terms.is_number(node.options.alpha, 0.2):
                return terms.Function("leaky_relu", x)
            case "GELU", [x] if not node.options.approximate:
                return terms.Function("gelu", x)
            case op, [x] if op in RELUS:
                return terms.clamp(*traits_of(node).bounds, x)
            case op, [x] if op in _FUNCTIONS:
                return terms.Function(_FUNCTIONS[op], x)
        raise Declined
