"""Reads the values of a loop's body, each [batch, width], as terms."""

import math

from tflite2tf.ir import DType, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.activation import fused_bounds
from tflite2tf.passes.raising.recurrent import terms
from tflite2tf.passes.raising.recurrent.loop_frame import LoopFrame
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


def _width(value: Value) -> int:
    require(value.rank == 2 and value.dtype is DType.FLOAT32)
    [width] = static(present(value.shape)[1:])
    return width


def _columns_of(weights: Weight, columns: range) -> Weight:
    return weights.part(WHOLE, slice(columns.start, columns.stop))


class BodyReader:
    def __init__(self, frame: LoopFrame) -> None:
        self._frame = frame
        self._count = 0
        self._depth = 0

    def term(self, value: Value, columns: range | None = None) -> Term:
        """Returns the term for some columns of the value, or by default for all."""
        self._count += 1
        self._depth += 1
        require(self._count < _MOST_TERMS and self._depth < _MOST_DEPTH)
        found = self._read(value, range(_width(value)) if columns is None else columns)
        self._depth -= 1
        return found

    def _read(self, value: Value, columns: range) -> Term:
        node = value.producer
        is_whole = len(columns) == _width(value)
        if node is None:
            require(is_whole and value in self._frame.next and not self._frame.is_invariant(value))
            return terms.State(value)
        source = before_copies(value)
        if sequence := self._frame.sequence_read_by(source):
            require(is_whole and source.shape and source.shape[-1] == _width(value))
            return terms.Step(sequence)
        if source is not value:
            require(_width(source) == _width(value))
            return self.term(source, columns)
        if part := part_of(value):
            taken = range(_width(part.source))[part.spans[-1]]
            require(part.spans[0] == WHOLE and len(taken) == _width(value))
            return self.term(part.source, taken[columns.start : columns.stop])
        # Kernels differ in what they make of these two.
        require(activation_of(node) not in ("TANH", "SIGN_BIT"))
        is_matmul = node.op in ("FULLY_CONNECTED", "BATCH_MATMUL")
        result = self._matmul(node, columns) if is_matmul else self._elementwise(node, columns)
        return terms.clamp(*fused_bounds(node), result)

    def _matmul(self, node: Node, columns: range) -> Term:
        weights = matrix_of(node.input(1), self._frame.outside)
        require(node.input(1).rank == 2 and not getattr(node.options, "adj_x", False))
        if node.op == "FULLY_CONNECTED" or node.options.adj_y:
            weights = weights.transposed()
        require(weights.shape == (_width(node.input(0)), _width(node.output)))
        product = terms.MatMul(self.term(node.input(0)), _columns_of(weights, columns))
        bias = node.optional_input(2)
        return product if bias is None else terms.add(product, self._bias(bias, node, columns))

    def _bias(self, value: Value, node: Node, columns: range) -> Term:
        weights = matrix_of(value, self._frame.outside)
        require(weights.shape == (1, _width(node.output)))
        return terms.Bias(_columns_of(weights, columns))

    def _operand(self, node: Node, value: Value, columns: range) -> Term:
        outer = self._frame.outside(value)
        may_be_bias = node.op == "ADD" and value.shape in ((_width(node.output),), (1, _width(node.output)))
        if may_be_bias and (outer.constant or value.rank == 1):
            return self._bias(value, node, columns)
        if (number := uniform_number(outer)) is not None:
            return number
        require(_width(value) == _width(node.output))
        return self.term(value, columns)

    def _elementwise(self, node: Node, columns: range) -> Term:
        require(traits_of(node).is_layout_free)
        match node.op, [self._operand(node, value, columns) for value in node.operands]:
            case "ADD", [a, b]:
                return terms.add(a, b)
            case "MUL", [a, b]:
                return terms.multiply(a, b)
            case "SUB", [1.0, b]:
                return terms.Function("one minus", b)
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
