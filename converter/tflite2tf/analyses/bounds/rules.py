"""The bounds of an operator's results, given those of its operands."""

import math
from collections.abc import Callable

from tflite2tf.analyses.bounds.intervals import ANY, INT32, LARGEST_SIZE, ZERO, Interval, spanning, union
from tflite2tf.analyses.operands import data_operands, moves_data
from tflite2tf.ir import DType, Node, Value, dims
from tflite2tf.ops import traits_of
from tflite2tf.ops.activation import fused_bounds
from tflite2tf.ops.rules import integers

BoundsOf = Callable[[Value], Interval]
_FILL_WITH_ZEROS = {"PAD", "PADV2", "SPACE_TO_BATCH_ND", "MATRIX_DIAG", "STABLEHLO_PAD"}
_PICKS = {"REDUCE_MAX", "REDUCE_MIN", "MEAN"}
_SUMS_OF_ANY = {"SEGMENT_SUM", "UNSORTED_SEGMENT_SUM", "SCATTER_ND"}
_SIZES = Interval(0, LARGEST_SIZE)
_LARGEST_GAIN = 2**20  # a number that is scaled by more on its way to an integer is meant to fill 64 bits


def longest_axis(value: Value) -> int:
    return max(value.shape, default=1) if dims.is_static(value.shape) else LARGEST_SIZE


def _size(value: Value, axes: list[int] | None = None) -> int:
    """Counts the elements along some axes, or along all."""
    if not value.shape:
        return 1 if value.shape == () else LARGEST_SIZE
    count = dims.product(value.shape if axes is None else [value.shape[axis] for axis in axes])
    return count if isinstance(count, int) else LARGEST_SIZE


def total(node: Node, terms: Interval) -> Interval:
    """Bounds the sums along the axes that a reduction lists, and their partial sums."""
    return terms.times(Interval(0, _size(node.input(0), integers(node.input(1)))))


def _quotient(a: Interval, b: Interval, is_integer: bool) -> Interval:
    if b.low > 0 or b.high < 0:
        return a.times(spanning([1 / b.low, 1 / b.high]))
    if not is_integer:
        return ANY
    return union([a, ZERO] if b.low >= 0 else [a, a.negated()])  # LiteRT refuses to divide an integer by zero


def _remainder(a: Interval, b: Interval) -> Interval:
    return union([b, ZERO])


def _power(base: Interval, exponent: float) -> Interval:
    try:
        largest = math.pow(max(base.magnitude, 1), exponent)
    except OverflowError:
        largest = math.inf
    return Interval(0 if base.low >= 0 else -largest, largest)


def _absolute(x: Interval) -> Interval:
    return Interval(0, x.magnitude)


def _square(x: Interval) -> Interval:
    return _absolute(x).times(_absolute(x))


_ELEMENTWISE: dict[str, Callable[..., Interval]] = {
    "ABS": _absolute,
    "ADD": Interval.plus,
    "CEIL": Interval.rounded_outward,
    "FLOOR": Interval.rounded_outward,
    "FLOOR_DIV": lambda a, b: _quotient(a, b, is_integer=False).rounded_outward(),
    "FLOOR_MOD": _remainder,
    "MAXIMUM": lambda a, b: Interval(max(a.low, b.low), max(a.high, b.high)),
    "MINIMUM": lambda a, b: Interval(min(a.low, b.low), min(a.high, b.high)),
    "MUL": Interval.times,
    "NEG": Interval.negated,
    "RIGHT_SHIFT": lambda a, count: union([a, ZERO]),
    "ROUND": Interval.rounded_outward,
    "SIGN": lambda x: Interval(-1, 1),
    "SQUARE": _square,
    "SQUARED_DIFFERENCE": lambda a, b: _square(a.plus(b.negated())),
    "STABLEHLO_ADD": Interval.plus,
    "STABLEHLO_MULTIPLY": Interval.times,
    "SUB": lambda a, b: a.plus(b.negated()),
    "ZEROS_LIKE": lambda x: ZERO,
}
# If its operands fit a signed type, so does the result.
_BITWISE = {"BITWISE_XOR", "STABLEHLO_AND"}


def bounds_of_result(node: Node, result: Value, bounds_of: BoundsOf) -> Interval:
    """Returns the bounds of the true number, before its type wraps it."""
    positions = _positions(node, result)
    if positions is not None:
        return positions
    if node.op == "CAST":
        return _cast(node.input(0), result, bounds_of)
    traits = traits_of(node)
    bounds = _computed(node, result, bounds_of)
    return bounds.clamped_to(Interval(*(fused_bounds(node) if traits.fuses_clamp else traits.bounds)))


def _positions(node: Node, result: Value) -> Interval | None:
    """Bounds a result that is a size or a place in an operand. Returns None for any other."""
    if node.op in ("SHAPE", "WHERE"):
        return Interval(0, longest_axis(node.input(0)))
    if node.op == "BROADCAST_ARGS" or node.kind in ("CUSTOM:FlexSize", "CUSTOM:FlexShape", "CUSTOM:FlexWhere"):
        return _SIZES
    if node.op in ("ARG_MAX", "ARG_MIN") or node.kind in ("CUSTOM:FlexArgMax", "CUSTOM:FlexArgMin"):
        return Interval(0, _size(node.input(0), integers(node.input(1))))
    if node.op == "TOPK_V2" and result is node.outputs[1]:
        return Interval(0, _size(node.input(0), [-1]))
    if node.op == "UNIQUE" and result is node.outputs[1]:
        return Interval(0, _size(node.input(0)))
    if node.op.startswith("NON_MAX_SUPPRESSION") and result.dtype is DType.INT32:
        return Interval(0, longest_axis(node.input(0)))
    if node.op == "MULTINOMIAL":
        return Interval(0, longest_axis(node.input(0)))
    if node.op == "BUCKETIZE":
        return Interval(0, len(node.options.boundaries))
    return None


def _computed(node: Node, result: Value, bounds_of: BoundsOf) -> Interval:
    is_integer = result.dtype is not None and result.dtype.is_integer
    if node.op == "DIV" or (node.op == "FLOOR_DIV" and is_integer):
        quotient = _quotient(bounds_of(node.input(0)), bounds_of(node.input(1)), is_integer)
        return quotient.rounded_outward() if is_integer else quotient
    if node.op in _ELEMENTWISE:
        return _ELEMENTWISE[node.op](*map(bounds_of, node.operands))
    if moves_data(node):
        sources = [bounds_of(value) for value in data_operands(node)]
        return union([*sources, ZERO] if node.op in _FILL_WITH_ZEROS else sources)
    if node.op in ("TOPK_V2", "UNIQUE") or node.op in _PICKS:
        return bounds_of(node.input(0))
    if node.op in ("RANGE", "STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM"):
        return union(map(bounds_of, node.operands[:2]))
    if node.op in ("SUM", "CUMSUM"):
        return total(node, bounds_of(node.input(0)))
    if node.op in _SUMS_OF_ANY:
        [terms] = data_operands(node)
        return bounds_of(terms).times(Interval(0, _size(terms)))
    if node.op == "ADD_N":
        return union(map(bounds_of, node.operands)).times(Interval(0, len(node.operands)))
    if node.op == "REDUCE_PROD":
        return _power(bounds_of(node.input(0)), _size(node.input(0), integers(node.input(1))))
    if node.op == "POW" and is_integer:
        return _power(bounds_of(node.input(0)), bounds_of(node.input(1)).high)
    if node.op in _BITWISE and all(bounds_of(value).lies_in(INT32) for value in node.operands):
        return INT32
    return ANY


def _cast(source: Value, result: Value, bounds_of: BoundsOf) -> Interval:
    """Takes a float of which nothing is known to be an ordinary number, which fits 32 bits as an integer."""
    bounds = bounds_of(source)
    if not (source.dtype and source.dtype.is_float and result.dtype and result.dtype.is_integer):
        return bounds
    if math.isinf(bounds.magnitude) and _gain(source, bounds_of) < _LARGEST_GAIN:
        return bounds.rounded_outward().clamped_to(INT32)
    return bounds.rounded_outward()


def _gain(value: Value, bounds_of: BoundsOf) -> float:
    """Multiplies the constant factors among the last operators that computed a value."""
    gain = 1.0
    while (node := value.producer) and node.op in ("ADD", "SUB", "MUL", "DIV", "ABS", "CEIL", "FLOOR", "ROUND"):
        computed = [operand for operand in node.operands if operand.constant is None]
        if len(computed) != 1:
            break
        [value] = computed
        if node.op == "MUL":
            gain *= bounds_of(next(operand for operand in node.operands if operand.constant)).magnitude
        elif node.op == "DIV" and node.input(1).constant:
            gain *= _quotient(Interval(1, 1), bounds_of(node.input(1)), is_integer=False).magnitude
    return gain
