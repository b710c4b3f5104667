"""For the custom ops that dequantize their own operands."""

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Value
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.quantized.conversion import dequantize
from tflite2tf.text.quoting import quoted


def real_values(x: Tensor, value: Value) -> Tensor:
    if value.is_quantized:
        return dequantize(x, value)
    if not x.dtype.is_float:
        raise UnsupportedError(f"its {x.dtype} operand {quoted(value.name)} has no scale")
    return emit.cast(x, DType.FLOAT32)
