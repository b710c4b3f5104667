"""Fourier transforms and complex numbers."""

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.registry import lowers

_COMPONENTS = {"REAL": "Real", "IMAG": "Imag", "COMPLEX_ABS": "ComplexAbs"}


@lowers("RFFT2D")
def _rfft2d(node: Node, x: Tensor, fft_length: Tensor) -> Tensor:
    """Both runtimes crop an input that is too long, but only LiteRT pads one that is too short."""
    if emit.element(fft_length, 1) == 1:
        raise UnsupportedError("a transform of width 1, which LiteRT computes wrongly")
    margins: list[tuple[Size, Size]] = [(0, 0)] * (x.rank - 2)
    margins += [(0, emit.maximum(emit.element(fft_length, i) - emit.size(x, i - 2), 0)) for i in (0, 1)]
    return emit.op("RFFT2D", emit.pad(x, margins), fft_length)


@lowers(" ".join(_COMPONENTS))
def _component(node: Node, x: Tensor) -> Tensor:
    return emit.op(_COMPONENTS[node.op], x, Tout=node.output.dtype)
