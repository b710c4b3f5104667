"""Fourier transforms, and arithmetic on complex numbers."""

from tflite2tf.backends.onnx.graph.build import cast, onnx
from tflite2tf.backends.onnx.graph.complex_numbers import COMPONENTS, pair, parts
from tflite2tf.backends.onnx.graph.rearranging import transposed
from tflite2tf.backends.onnx.primitives.registry import apply, translates
from tflite2tf.errors import UnsupportedError
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Primitive, Tensor

# These treat the real and the imaginary parts alike.
_LINEAR = frozenset(
    """Add AddN AddV2 BroadcastTo ConcatV2 ExpandDims Fill GatherNd GatherV2 Identity Neg Pack Pad PadV2 Reshape
    ReverseV2 SelectV2 Slice Split SplitV Squeeze StridedSlice Sub Sum Tile Transpose Unpack ZerosLike""".split()
)
_WRITTEN_FOR_PAIRS = frozenset("Complex ComplexAbs Conj Imag Real RFFT RFFT2D IRFFT".split())


def apply_to_complex(primitive: Primitive, inputs: list[Tensor]) -> list[Tensor]:
    """Translates a primitive that reads or gives complex numbers."""
    op, dtype = primitive.op, primitive.outputs[0].dtype
    if op in _WRITTEN_FOR_PAIRS:
        return apply(primitive, inputs)
    sides = [parts(x) if x.dtype in COMPONENTS else [x, x] for x in inputs]
    if op in _LINEAR:
        return list(map(pair, *(apply(primitive, operands) for operands in zip(*sides))))
    if op in ("Shape", "Size", "Rank"):
        return apply(primitive, sides[0][:1])
    if op == "Mul":
        (a, b), (c, d) = sides
        return [pair(a * c - b * d, a * d + b * c)]
    if op == "Cast" and dtype in COMPONENTS:
        real, imaginary = (cast(part, COMPONENTS[dtype]) for part in sides[0])
        return [pair(real, imaginary if inputs[0].dtype in COMPONENTS else emit.op("ZerosLike", real))]
    raise UnsupportedError(f"ONNX has no form of TensorFlow's {op} for complex numbers")


@translates("Complex")
def _complex(primitive: Primitive, real: Tensor, imaginary: Tensor) -> Tensor:
    return pair(real + emit.op("ZerosLike", imaginary), imaginary + emit.op("ZerosLike", real))


@translates("Real Imag")
def _component(primitive: Primitive, x: Tensor) -> Tensor:
    return parts(x)[primitive.op == "Imag"]


@translates("Conj")
def _conjugate(primitive: Primitive, x: Tensor) -> Tensor:
    real, imaginary = parts(x)
    return pair(real, -imaginary)


@translates("ComplexAbs")
def _magnitude(primitive: Primitive, x: Tensor) -> Tensor:
    real, imaginary = parts(x)
    return onnx("Sqrt", real * real + imaginary * imaginary)


def _transformed(components: list[Tensor], length: Size, *, inverse: bool = False) -> list[Tensor]:
    """Along the last axis, cropped to `length`. Real input gives the first half of the spectrum.

    As [rows, length, components], where the axis that DFT takes by default is the same in every opset.
    """
    leading, is_real = emit.sizes(components[0])[:-1], len(components) == 1
    cropped = (emit.slice_(x, [0] * x.rank, [*[-1] * len(leading), length]) for x in components)
    signal = emit.concat([emit.reshape(x, [emit.product(leading), length, 1]) for x in cropped], 2)
    spectrum = onnx("DFT", signal, onesided=is_real, inverse=inverse)
    shape = [*leading, length // 2 + 1 if is_real else length]
    return [emit.reshape(onnx("Gather", spectrum, index, axis=2), shape) for index in range(2)]


@translates("RFFT")
def _rfft(primitive: Primitive, x: Tensor, lengths: Tensor) -> Tensor:
    return pair(*_transformed([cast(x, COMPONENTS[primitive.outputs[0].dtype])], emit.element(lengths, 0)))


@translates("RFFT2D")
def _rfft_2d(primitive: Primitive, x: Tensor, lengths: Tensor) -> Tensor:
    height, width = emit.elements(lengths, 2)
    rows = _transformed([cast(x, COMPONENTS[primitive.outputs[0].dtype])], width)
    if height == 1 and x.dims[-2] == 1:
        return pair(*rows)
    swap = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    return pair(*(transposed(part, swap) for part in _transformed([transposed(part, swap) for part in rows], height)))


@translates("IRFFT")
def _inverse_rfft(primitive: Primitive, x: Tensor, lengths: Tensor) -> Tensor:
    """The second half of the spectrum mirrors the first."""
    length = emit.element(lengths, 0)
    bins = emit.arange(length)
    real, imaginary = (emit.gather(part, emit.minimum(bins, length - bins), -1) for part in parts(x))
    sign = cast(onnx("Sign", length - 2 * bins), real.dtype)
    return cast(_transformed([real, imaginary * sign], length, inverse=True)[0], primitive.outputs[0].dtype)
