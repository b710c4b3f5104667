"""Keras computes int64 in 32 bits. This refuses a model in which that could change a result.

A sum, a product or a copy still has the right low 32 bits. So a number may outgrow them on its way to something that
needs no more: a cast to a narrower integer, or an index, which LiteRT holds to the size of its table.
"""

from tflite2tf.analyses.bounds.intervals import INT32, Interval
from tflite2tf.analyses.bounds.rules import total
from tflite2tf.analyses.bounds.walk import Bounds
from tflite2tf.analyses.operands import moves_data, position_operands
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node, Signature, Value
from tflite2tf.text.quoting import listed, quoted

_NEED_ONLY_LOW_BITS = frozenset(
    """ADD ADD_N BITWISE_XOR CUMSUM IF MUL NEG RANK REDUCE_PROD SCATTER_ND SEGMENT_SUM SHAPE SQUARE SQUARED_DIFFERENCE
    STABLEHLO_ADD STABLEHLO_AND STABLEHLO_CASE STABLEHLO_COMPOSITE STABLEHLO_MULTIPLY SUB SUM WHILE
    ZEROS_LIKE""".split()
)
_WHY = "Keras computes integers in 32"


def require_32_bits(signature: Signature) -> list[str]:
    """Raises UnsupportedError unless 32 bits give the same results. Returns notes on what it took for granted."""
    graphs = signature.graph.reachable()
    nodes = [node for graph in graphs for node in graph.nodes if node.op != "Const"]
    has_int64 = any(_is_computed_int64(value) for graph in graphs for value in graph.values())
    if not has_int64 and not any(map(_averages_integers, nodes)):
        return []

    bounds = Bounds(signature)
    problems = [f"{node.place}: {problem}" for node in nodes if (problem := _problem_of(node, bounds))]
    for name, value in (signature.outputs | signature.state_outputs).items():
        if _is_wide(value, bounds):
            problems.append(f"the output {quoted(name)} {_too_wide(bounds[value])}")
    if problems:
        way_out = "write ONNX or a SavedModel, or cut that part off with --inputs or --outputs"
        raise UnsupportedError([f"{problem}; {way_out}" for problem in problems])

    notes = []
    if bounds.masks:
        notes.append(f"These inputs are taken for masks, which hold zeros and ones: {listed(list(bounds.masks))}.")
    if any(casts_float_to_int64(node) and not bounds[node.input(0)].lies_in(INT32) for node in nodes):
        notes.append("It casts floats to int64; in Keras, those beyond 32 bits become the nearest int32.")
    return notes


def wide_values(signature: Signature) -> set[Value]:
    """Returns the tensors of which Keras may hold only the low 32 bits."""
    candidates = [value for value in signature.graph.values() if _is_computed_int64(value)]
    if not candidates:
        return set()
    bounds = Bounds(signature)
    return {value for value in candidates if _is_wide(value, bounds)}


def _is_computed_int64(value: Value) -> bool:
    return value.dtype is DType.INT64 and value.constant is None


def _is_wide(value: Value, bounds: Bounds) -> bool:
    """Whether it may outgrow 32 bits.

    A constant is checked only where it is written, since one that means "to the end" never is.
    """
    return _is_computed_int64(value) and not bounds[value].lies_in(INT32)


def _averages_integers(node: Node) -> bool:
    return node.op == "MEAN" and node.output.dtype in (DType.INT32, DType.INT64)


def casts_float_to_int64(node: Node) -> bool:
    source = node.input(0).dtype if node.op == "CAST" else None
    return source is not None and source.is_float and node.output.dtype is DType.INT64


def _too_wide(bounds: Interval) -> str:
    return f"may reach {bounds.magnitude:.2g}, which needs 64 bits, and {_WHY}"


def _problem_of(node: Node, bounds: Bounds) -> str | None:
    if casts_float_to_int64(node) and _is_wide(node.output, bounds):
        return f"its result {_too_wide(bounds[node.output])}"
    if _averages_integers(node):
        sums = total(node, bounds[node.input(0)])
        if not sums.lies_in(INT32):
            return f"its sum {_too_wide(sums)}"
    if _needs_only_low_bits(node):
        clamps = getattr(node.options, "fused_activation_function", "NONE") != "NONE"
        if clamps and node.output.dtype is DType.INT64 and not _fits_before_its_clamp(node, bounds):
            return f"what it clamps may need 64 bits, and {_WHY}"
        return None
    for value in node.operands:
        if _is_wide(value, bounds) and value not in position_operands(node):
            return f"its operand {quoted(value.name)} {_too_wide(bounds[value])}"
    return None


def _needs_only_low_bits(node: Node) -> bool:
    if node.op == "CAST":
        return node.output.dtype is not None and node.output.dtype.is_integer
    return node.op in _NEED_ONLY_LOW_BITS or (moves_data(node) and node.op != "STABLEHLO_GATHER")


def _fits_before_its_clamp(node: Node, bounds: Bounds) -> bool:
    a, b = (bounds[value].magnitude for value in node.operands)
    return (a * b if node.op == "MUL" else a + b) <= INT32.high
