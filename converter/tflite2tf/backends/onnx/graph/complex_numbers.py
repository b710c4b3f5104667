"""ONNX Runtime has no complex tensors, so one is a pair of real ones, joined by a node that is never written."""

from tflite2tf.backends.onnx.graph.nodes import add_node
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor

COMPONENTS = {DType.COMPLEX64: DType.FLOAT32, DType.COMPLEX128: DType.FLOAT64}
PAIR = "Complex"


def pair(real: Tensor, imaginary: Tensor) -> Tensor:
    dtype = DType.COMPLEX128 if real.dtype is DType.FLOAT64 else DType.COMPLEX64
    return add_node(PAIR, [real, imaginary], {}, results=[(dtype, real.shape)])[0]


def parts(x: Tensor) -> list[Tensor]:
    if (data := x.known()) is not None:
        return [emit.constant(data.real), emit.constant(data.imag)]
    if x.node.op != PAIR:
        raise UnsupportedError("ONNX Runtime has no complex tensors")
    return [emit.shaped(part, x.shape) for part in x.node.inputs]
