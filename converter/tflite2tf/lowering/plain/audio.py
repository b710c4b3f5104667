"""Audio features, in double as LiteRT computes them. TensorFlow's ops of the same names have no gradients."""

import math

from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.registry import FLOAT32, lowers
from tflite2tf.ops.audio import MfccOptions


def _counting(count: Size) -> Tensor:
    return emit.cast(emit.arange(count), DType.FLOAT64)


@lowers("CUSTOM:AudioSpectrogram", FLOAT32)
def _spectrogram(node: Node, x: Tensor) -> Tensor:
    size, stride, is_squared = node.options
    count = emit.maximum((emit.size(x, 0) - size) // stride + 1, 0)
    places = emit.expand_dims(emit.arange(count) * stride, 1) + emit.arange(size)
    frames = emit.gather(emit.cast(emit.transpose(x, (1, 0)), DType.FLOAT64), places, 1)
    hann = 0.5 - 0.5 * emit.op("Cos", _counting(size) * (2 * math.pi / size))
    padded = emit.pad(frames * hann, [(0, 0), (0, 0), (0, node.options.fft_length - size)])
    spectrum = emit.op("RFFT", padded, [node.options.fft_length], Tcomplex=DType.COMPLEX128)
    magnitude = emit.op("ComplexAbs", spectrum, Tout=DType.FLOAT64)
    return emit.cast(emit.op("Square", magnitude) if is_squared else magnitude, DType.FLOAT32)


def _mel_weights(options: MfccOptions, hertz: Tensor) -> Tensor:
    """Triangles [frequencies, bands], evenly spaced in mels, each reaching to the centers of its neighbors."""
    low, high = (math.log1p(limit / 700) for limit in (options.lower_frequency_limit, options.upper_frequency_limit))
    bands = options.filterbank_channel_count
    position = (emit.op("Log1p", hertz / 700) - low) * ((bands + 1) / (high - low)) - 1
    return emit.maximum(1 - emit.op("Abs", emit.expand_dims(position, 1) - _counting(bands)), 0)


def _cosine_transform(options: MfccOptions) -> Tensor:
    bands = options.filterbank_channel_count
    angles = emit.expand_dims(_counting(bands) + 0.5, 1) * _counting(options.dct_coefficient_count) * (math.pi / bands)
    return emit.op("Cos", angles) * math.sqrt(2 / bands)


@lowers("CUSTOM:Mfcc", FLOAT32)
def _mfcc(node: Node, spectrogram: Tensor, sample_rate: Tensor) -> Tensor:
    options = node.options
    channels, frames, bins = (emit.size(spectrogram, axis) for axis in range(3))
    index, bin_count = _counting(bins), emit.cast(emit.vector([bins]), DType.FLOAT64)
    step = 0.5 * emit.cast(emit.scalar(sample_rate), DType.FLOAT64) / (bin_count - 1)
    first = emit.op("Floor", 1.5 + options.lower_frequency_limit / step)
    last = emit.op("Floor", options.upper_frequency_limit / step)
    is_used = (index >= first) & (index <= last)
    power = emit.cast(emit.reshape(spectrogram, [channels * frames, bins]), DType.FLOAT64)
    weights = emit.where(emit.expand_dims(is_used, 1), _mel_weights(options, index * step), 0)
    energies = emit.matmul(emit.op("Sqrt", emit.where(is_used, power, 1)), weights)
    coefficients = emit.matmul(emit.op("Log", emit.maximum(energies, 1e-12)), _cosine_transform(options))
    # LiteRT gives zeros if the upper limit is beyond the spectrogram.
    result = emit.cast(emit.where(last < bin_count, coefficients, 0), DType.FLOAT32)
    return emit.reshape(result, [channels, frames, options.dct_coefficient_count])
