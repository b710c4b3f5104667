"""The steps from a calibrated float model to one with integer activations."""

from collections.abc import Collection
from typing import NamedTuple

from tflite2tf.ir import Array, DType, Model, Node
from tflite2tf.quantizer.calibration import Calibration
from tflite2tf.quantizer.choosing import Why, float_operators, staying_float
from tflite2tf.quantizer.costs import Cost
from tflite2tf.quantizer.equalizing import even_out
from tflite2tf.quantizer.integers import IntegerRewriter
from tflite2tf.quantizer.mixed_scales import protect_small_numbers

# How many codes the smallest part of an input or output must get. Below the first, it is lost; below the second,
# it is coarse enough to be worth a float operator, where the output is float anyway.
_LOST_STEPS = 4
_COARSE_STEPS = 16


class Quantized(NamedTuple):
    float_operators: dict[Node, Why]
    costs: list[Cost]
    factors: dict[Node, Array]  # that the channels of an operator's result were multiplied by


def quantize_to_integers(
    model: Model, calibration: Calibration, dtype: DType, keep_float: Collection[Node], end_type: DType | None = None
) -> Quantized:
    """Rewrites the model in place. Its inputs and outputs keep their types; `end_type` is what they are to get."""
    steps = 2**dtype.bits if end_type is None else 2 ** min(dtype.bits, end_type.bits)
    output_ratio = steps / (_COARSE_STEPS if end_type is None else _LOST_STEPS)
    mixed = protect_small_numbers(model, calibration, output_ratio, input_ratio=steps / _LOST_STEPS)
    staying = staying_float(model, calibration, dtype, keep_float, mixed.operators)
    integer = {node for node in float_operators(model) if node not in staying}
    factors = even_out(model, calibration, integer, mixed.rescalers)
    by_operator = {value.producer: found for value, found in factors.items() if value.producer}
    rewriter = IntegerRewriter(calibration, integer, factors, dtype)
    rewriter.rewrite(model)
    return Quantized(staying, rewriter.costs, by_operator)
