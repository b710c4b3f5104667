"""The normalization and the statistics of an entry, when the type of its input or output changes."""

from collections.abc import Sequence

import numpy as np

from tflite2tf.analyses.meanings import codes_of, format_numbers
from tflite2tf.backends.tflite.metadata.entries import image_channels, with_normalization, with_statistics
from tflite2tf.cards import Port, is_normalized_by_the_app
from tflite2tf.ir import Array, DType, Model, Value
from tflite2tf.quantization.codes import nearest_codes
from tflite2tf.quantization.ranges import real_range
from tflite2tf.text.quoting import quoted
from tflite2tf_schema.fields import Fields
from tflite2tf_schema.metadata import TensorMetadata
from tflite2tf_schema.metadata_reading import read_entry

_BLACK_AND_WHITE = np.array([[0.0], [255.0]])
_PIXEL_TOLERANCE = 1.5  # a mean of 127.5 has no zero point


def stored_codes(value: Value) -> tuple[str, float, int] | None:
    """Returns the type, scale and zero point, unless it is no longer quantized."""
    return codes_of(value) if value.is_quantized else None


def retyped_input(model: Model, name: str, entry: Fields, was: Value, value: Value) -> Fields:
    """Returns the entry under which a photo gives the same real numbers as before."""
    said = read_entry(entry)
    if not _takes_photos(said, value):
        return retyped(entry, was, value)
    if not is_normalized_by_the_app(Port(str(was.dtype), None, codes=stored_codes(was), metadata=said)):
        moments = _moments_of_pixels(was)
        if moments is None:
            return retyped(entry, was, value)
        mean, std = moments
        entry = with_normalization(entry, [mean], [std])
        model.notes.append(
            f"{quoted(name)} took pixels, so its metadata now has the mean {mean:g} and the deviation {std:g}"
            " that its scale stood for."
        )
    warn_if_ignored(model, name, entry, value)
    return with_pixel_statistics(entry, value)


def retyped(entry: Fields, was: Value, value: Value) -> Fields:
    """Returns the entry with its statistics in the numbers that the tensor now holds."""
    least, most = entry["stats"]["min"], entry["stats"]["max"]
    if not least or len(least) != len(most):
        return entry.replace(stats=None) if least or most else entry
    return with_statistics(entry, *_as_held(_as_reals(np.array([least, most]), was), value))


def with_pixel_statistics(entry: Fields, value: Value) -> Fields:
    """Returns the entry with what black and white become under its normalization."""
    if value.dtype is DType.UINT8:
        return with_statistics(entry, [0], [255])
    reals = _normalized_extremes(read_entry(entry))
    return entry.replace(stats=None) if reals is None else with_statistics(entry, *_as_held(np.sort(reals, 0), value))


def warn_if_ignored(model: Model, name: str, entry: Fields, value: Value) -> None:
    """Warns where apps hand an 8-bit input the pixels, and its scale does not stand for the normalization."""
    said = read_entry(entry)
    moments = _moments_of_pixels(value)
    reals = _normalized_extremes(said)
    port = Port(str(value.dtype), None, codes=stored_codes(value), metadata=said)
    if moments is None or reals is None or is_normalized_by_the_app(port):
        return
    mean, std = moments
    if np.abs(reals * std + mean - _BLACK_AND_WHITE).max() > _PIXEL_TOLERANCE:
        model.warn(
            f"{quoted(name)} is {value.dtype}, so it is fed pixels, whatever the metadata's mean"
            f" {format_numbers(said.mean)} and deviation {format_numbers(said.std)}; its scale stands for a mean of"
            f" {mean:g} and a deviation of {std:g}"
        )


def _takes_photos(said: TensorMetadata, value: Value) -> bool:
    """One channel may as well be a spectrogram, unless the entry says that it is an image."""
    return said.content == "image" or (not said.content and image_channels(value) in (3, 4))


def _moments_of_pixels(value: Value) -> tuple[float, float] | None:
    """Returns the mean and deviation that an 8-bit input applies itself, if it is fed pixels, less 128 for int8."""
    codes = stored_codes(value)
    if codes is None or value.dtype not in (DType.UINT8, DType.INT8):
        return None
    _, scale, zero_point = codes
    return zero_point - value.dtype.limits[0], min(1 / scale, float(np.finfo(np.float32).max))


def _normalized_extremes(said: TensorMetadata) -> Array | None:
    """Returns a row for black and one for white; None if the normalization is missing or makes no sense."""
    counts = {len(said.mean), len(said.std)}
    if 0 in counts or len(counts - {1}) > 1 or 0 in said.std or not np.isfinite([*said.mean, *said.std]).all():
        return None
    return np.asarray((_BLACK_AND_WHITE - np.array(said.mean)) / np.array(said.std))


def _as_reals(statistics: Array, was: Value) -> Array:
    """Where a tensor has codes, tools record the range of those or of the real numbers, as they please."""
    codes = stored_codes(was)
    if codes is None or was.dtype is None:
        return statistics
    _, scale, zero_point = codes
    low, high, step = real_range(was)
    limits = np.array(was.dtype.limits, float)[:, None]
    are_limits = (statistics == limits).all()
    if not are_limits and low - 2 * step <= statistics.min() and statistics.max() <= high + 2 * step:
        return statistics
    are_codes = (limits[0] <= statistics).all() and (statistics <= limits[1]).all()
    return np.asarray(((statistics if are_codes else limits) - zero_point) * scale)


def _as_held(reals: Array, value: Value) -> Sequence[Sequence[float]]:
    codes = stored_codes(value)
    if codes is not None and value.dtype is not None:
        reals = nearest_codes(reals, codes[1], codes[2], value.dtype.limits)
    largest = np.finfo(np.float32).max
    return list(reals.clip(-largest, largest).tolist())
