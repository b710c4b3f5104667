"""The custom ops that turn sound into features."""

from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Node, Shape, Value
from tflite2tf.ops.custom_options import flexbuffer_map
from tflite2tf.ops.registry import define
from tflite2tf.ops.rules import like, positive, ranked, single
from tflite2tf.ops.traits import (
    Axes,
    computing,
)


class SpectrogramOptions(NamedTuple):
    window_size: int = 0
    stride: int = 0
    magnitude_squared: bool = False

    @property
    def fft_length(self) -> int:
        return 1 << (self.window_size - 1).bit_length()


def _spectrogram_shape(node: Node, x: Value) -> Shape:
    (samples, channels), options = ranked(x, 2, "input"), node.options
    positive(stride=options.stride)
    if not 2 <= options.window_size <= 2**30:
        raise ShapeError(f"window_size is {options.window_size}, but must be from 2 to 2^30")
    frames = max((samples - options.window_size) // options.stride + 1, 0) if isinstance(samples, int) else None
    return channels, frames, options.fft_length // 2 + 1


class MfccOptions(NamedTuple):
    """LiteRT reads the frequencies as integers."""

    upper_frequency_limit: int = 0
    lower_frequency_limit: int = 0
    filterbank_channel_count: int = 0
    dct_coefficient_count: int = 0


def _mfcc_shape(node: Node, spectrogram: Value, sample_rate: Value) -> Shape:
    (channels, frames, bins), options = ranked(spectrogram, 3, "spectrogram"), node.options
    rate = single(sample_rate, "sample_rate")
    positive(dct_coefficient_count=options.dct_coefficient_count, sample_rate=rate if isinstance(rate, int) else 1)
    if options.dct_coefficient_count > options.filterbank_channel_count:
        raise ShapeError("dct_coefficient_count exceeds filterbank_channel_count")
    if not 0 <= options.lower_frequency_limit < options.upper_frequency_limit or bins in (0, 1):
        raise ShapeError("it has no range of frequencies")
    return channels, frames, options.dct_coefficient_count


define(
    "CUSTOM:AudioSpectrogram",
    "input",
    decode=flexbuffer_map(SpectrogramOptions),
    dtype=like(0),
    shape=_spectrogram_shape,
    traits=computing(Axes.OPAQUE),
)
define(
    "CUSTOM:Mfcc",
    "spectrogram sample_rate",
    decode=flexbuffer_map(MfccOptions),
    dtype=like(0),
    shape=_mfcc_shape,
    traits=computing(Axes.OPAQUE),
)
