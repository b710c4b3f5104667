"""A recording as an input: at the input's rate and channels, and in windows of its length."""

import re
from pathlib import Path

import numpy as np
import soundfile
import soxr

from tflite2tf.cards import Port
from tflite2tf.errors import UsageError
from tflite2tf.inputs.arrays import as_type
from tflite2tf.inputs.fitting import DEFAULT_SAMPLE_RATE, HIGHEST_SAMPLE_RATE, Fitted, Fitting
from tflite2tf.ir import Array, DType
from tflite2tf.ir.dims import format_shape
from tflite2tf.text.quoting import printable, quoted

_MISSING_DATA = re.compile(r"(data|SSND) : \d+ \(should be \d+\)")  # as libsndfile logs it
_LOWEST_FILE_RATE = 50
_MOST_CHANNELS = 2  # that an axis is taken for, unless the metadata says more


def fit_sound(path: Path, name: str, port: Port, fitting: Fitting) -> Fitted:
    time_axis, channel_axis = _axes(name, port)
    shape = [size or 1 for size in port.shape or ()]
    channels = (port.metadata.channels or 1) if channel_axis is None else shape[channel_axis]
    steps: list[str] = []
    sound = _in_channels(_at_rate(path, port, fitting, steps), channels, path, steps)
    if channel_axis is None:  # the channels take turns along one axis
        sound = sound.reshape(-1, 1)
    length = (port.shape or ())[time_axis] or len(sound)
    if len(sound) > length:
        steps.append(f"cut into windows of {length} samples")
    if missing := -len(sound) % length:
        sound = np.pad(sound, [(0, missing), (0, 0)])
        steps.append("filled up with silence")
    windows = as_type(_numbers(sound, port, steps), name, port).reshape(-1, length, sound.shape[1])
    if channel_axis is not None and channel_axis < time_axis:
        windows = windows.transpose(0, 2, 1)
    shape[time_axis] = length
    calls = [np.ascontiguousarray(window).reshape(shape) for window in windows]
    return Fitted(calls, steps, is_windowed=len(calls) > 1, last_window_share=1 - missing / length)


def _axes(name: str, port: Port) -> tuple[int, int | None]:
    """Time runs along the one long axis, or else the last free one. One other axis may have the channels."""
    shape, most = port.shape or (), max(port.metadata.channels, _MOST_CHANNELS)
    long = [axis for axis, size in enumerate(shape) if size and size > most]
    free = [axis for axis, size in enumerate(shape) if size is None]
    short = [axis for axis, size in enumerate(shape) if size and 1 < size <= most]
    time = long or free[-1:]
    has_frames = bool(long) and any(axis > 0 for axis in free)
    if len(time) != 1 or len(short) > 1 or has_frames or port.metadata.content == "image":
        raise UsageError(
            f"{quoted(name)} is {port.dtype}{format_shape(port.shape)}, which is no waveform; if it takes features"
            " such as a spectrogram, pass those as a .npy file"
        )
    return time[0], short[0] if short else None


def _at_rate(path: Path, port: Port, fitting: Fitting, steps: list[str]) -> Array:
    try:
        with soundfile.SoundFile(path) as file:
            sound, own_rate = file.read(dtype="float32", always_2d=True), file.samplerate
            is_cut = len(sound) < file.frames or _MISSING_DATA.search(file.extra_info)
    except (soundfile.SoundFileError, TypeError, ValueError, MemoryError) as error:  # a damaged length can be huge
        cause = getattr(error, "error_string", error)
        raise UsageError(f"cannot read the sound {printable(str(path))}: {cause}") from error
    if not _LOWEST_FILE_RATE <= own_rate <= HIGHEST_SAMPLE_RATE:
        raise UsageError(f"cannot read the sound {printable(str(path))}: its rate of {own_rate:,} Hz is no real one")
    if is_cut:
        steps.append(f"{printable(path.name)} ends after {len(sound) / own_rate:.3g} s, before its header says it does")
    said = port.metadata.sample_rate if port.metadata.sample_rate <= HIGHEST_SAMPLE_RATE else 0
    rate = fitting.sample_rate or said or DEFAULT_SAMPLE_RATE
    cause = "as asked" if fitting.sample_rate else "as the metadata says" if said else "by default (see --sample-rate)"
    steps.append(f"{'at' if rate == own_rate else f'resampled from {own_rate} to'} {rate} Hz, {cause}")
    sound = sound if rate == own_rate else soxr.resample(sound, own_rate, rate)
    if not len(sound):
        raise UsageError(f"{printable(str(path))} has no sound in it")
    return np.asarray(sound)


def _in_channels(sound: Array, channels: int, path: Path, steps: list[str]) -> Array:
    own = sound.shape[1]
    if own == channels:
        return sound
    if channels == 1:
        steps.append(f"its {own} channels mixed into one")
        return np.asarray(sound.mean(1, keepdims=True))
    if own == 1:
        steps.append(f"copied into {channels} channels")
        return np.repeat(sound, channels, 1)
    raise UsageError(f"{printable(str(path))} has {own} channels, but the model takes {channels}")


def _numbers(sound: Array, port: Port, steps: list[str]) -> Array:
    dtype = DType(port.dtype)
    if dtype.is_integer and port.codes is None:
        steps.append("as 16-bit samples")
        return np.asarray(np.rint(sound * 2**15).clip(-(2**15), 2**15 - 1))
    steps.append("from -1 to 1" + ", quantized" * dtype.is_integer)
    return sound
