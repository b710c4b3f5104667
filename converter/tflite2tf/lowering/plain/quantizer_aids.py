"""The custom ops that quantization tools put into a model."""

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Array, DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.real_values import real_values
from tflite2tf.lowering.registry import FLOAT32, lowers

_LARGEST_FACTOR = 64


@lowers("CUSTOM:NumericVerify", moves_codes=True)
def _numeric_verify(node: Node, x: Tensor, reference: Tensor) -> Tensor:
    if node.options.log_if_failed and node.options.tolerance >= 0.1:
        raise UnsupportedError("log_if_failed makes it a check that stops the model; use the file without debugging")
    return real_values(x, node.input(0)) - reference


def _hadamard_matrix(size: int) -> Array:
    matrix: Array = np.ones((1, 1))
    while len(matrix) < size:
        matrix = np.kron([[1, 1], [1, -1]], matrix)
    return np.asarray(matrix / np.sqrt(size))


@lowers("CUSTOM:aeq.hadamard_rotation", FLOAT32)
def _hadamard_rotation(node: Node, x: Tensor) -> Tensor:
    """The matrix is a Kronecker product of small ones, so each is applied along an axis of its own."""
    size = remaining = node.options.hadamard_size
    if x.rank not in (2, 3) or (isinstance(x.dims[-1], int) and x.dims[-1] % size):
        raise UnsupportedError(f"LiteRT rotates only rank 2 or 3, with a last size that is a multiple of {size}")
    y = x
    while remaining > 1:
        factor = min(remaining, _LARGEST_FACTOR)
        y = emit.matmul(emit.reshape(y, [-1, factor]), emit.constant(_hadamard_matrix(factor), DType.FLOAT32))
        if factor < size:
            y = emit.transpose(emit.reshape(y, [-1, size // factor, factor]), (0, 2, 1))
        remaining //= factor
    return emit.reshape(y, emit.sizes(x))
