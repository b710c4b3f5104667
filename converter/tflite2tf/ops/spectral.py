"""Fourier transforms and complex numbers."""

from tflite2tf.errors import ShapeError
from tflite2tf.ir import DType, Node, Shape, Value
from tflite2tf.ops.registry import define
from tflite2tf.ops.rules import always, describe, same_shape, sizes
from tflite2tf.ops.traits import (
    Axes,
    computing,
)


def _rfft_shape(node: Node, x: Value, fft_length: Value) -> Shape:
    given = sizes(fft_length, "fft_length")
    lengths = (None, None) if given is None else given
    if len(lengths) != 2 or x.rank in (0, 1):
        raise ShapeError(f"needs two lengths and rank 2 or more, but has {len(lengths)} and {describe(x, 'input')}")
    height, width = lengths
    return None if x.shape is None else (*x.shape[:-2], height, width // 2 + 1 if isinstance(width, int) else None)


def _component_dtype(node: Node) -> DType | None:
    source = node.input(0).dtype
    if source not in (None, DType.COMPLEX64, DType.COMPLEX128):
        raise ShapeError(f"its input is {source}, but must be complex")
    return source and (DType.FLOAT32 if source is DType.COMPLEX64 else DType.FLOAT64)


define(
    "RFFT2D", "input fft_length", dtype=always(DType.COMPLEX64), shape=_rfft_shape, traits=computing(Axes.LAST_TWO_AXES)
)
define("REAL IMAG COMPLEX_ABS", "input", dtype=_component_dtype, shape=same_shape, traits=computing(Axes.ELEMENTWISE))
