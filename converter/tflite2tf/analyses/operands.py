"""What an operator does with each of its operands."""

from tflite2tf.ir import Node, Value
from tflite2tf.ops import definition_of, traits_of
from tflite2tf.ops.traits import Values

# The operands that are places, sizes or axes, by their names in the operators' definitions.
_POSITIONS = frozenset(
    """axes axis begin block_shape crops dense_shape depth dilations dims end ids index indices k multiples num_segments
    output_shape paddings perm positions segment_ids seq_lengths shape size size_splits start_indices strides""".split()
)
_CONVERSIONS = ("CAST", "DENSIFY", "DEQUANTIZE", "QUANTIZE", "FakeQuantize")
# These give any index a meaning, by clamping it or by passing over it.
_TAKE_ANY_INDEX = ("STABLEHLO_GATHER", "STABLEHLO_SCATTER")


def moves_data(node: Node) -> bool:
    """Tells whether each element of its result is an element of an operand, or zero."""
    return node.op != "CAST" and traits_of(node).values is Values.COPIED


def hands_on(node: Node) -> bool:
    """Tells whether it moves data, or gives the same numbers in another type or rounded."""
    return traits_of(node).values is Values.COPIED or node.op in _CONVERSIONS


def unrounded(value: Value) -> Value:
    """Returns the weight behind a fake-quant node, and any other value as it is."""
    return value.producer.input(0) if value.producer and value.producer.op == "FakeQuantize" else value


def position_operands(node: Node) -> list[Value]:
    """Lists the operands that are places, sizes or axes, which a valid input keeps within some tensor's shape."""
    if node.op in _TAKE_ANY_INDEX or node.graphs:
        return []
    return [value for name, value in _named_operands(node) if name in _POSITIONS]


def data_operands(node: Node) -> list[Value]:
    return [value for name, value in _named_operands(node) if name not in _POSITIONS and name != "condition"]


def _named_operands(node: Node) -> list[tuple[str, Value]]:
    definition = definition_of(node)
    return [
        (definition.operand_name(index) if definition and definition.operands else "", value)
        for index, value in enumerate(node.inputs)
        if value is not None
    ]
