"""Arrays in the type and the shape of an input."""

from pathlib import Path

import numpy as np

from tflite2tf.cards import Port
from tflite2tf.errors import UsageError
from tflite2tf.inputs.fitting import Fitted, Fitting
from tflite2tf.ir import Array, DType, dims
from tflite2tf.ir.dims import format_shape
from tflite2tf.quantization.codes import nearest_codes
from tflite2tf.text.quoting import printable, quoted

_NOTABLE_SHARE = 0.01


def load_arrays(path: Path) -> Array | dict[str, Array]:
    try:
        loaded = np.load(path)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return {name: array for name, array in loaded.items() if isinstance(array, np.ndarray)}
    except Exception as error:  # NumPy passes on whatever zipfile, zlib or its own parser raises
        cause = getattr(error, "strerror", None) or "it is not an .npz or .npy of plain arrays, as NumPy writes them"
        raise UsageError(f"cannot read {printable(str(path))}: {cause}") from error


def fit_array(array: Array, name: str, port: Port, fitting: Fitting) -> Fitted:
    """With one more axis in front it is a series of calls. A batch of one may be left out, or be many rows."""
    is_quantized = array.dtype.kind == "f" and port.codes is not None and DType(port.dtype).is_integer
    steps = ["quantized", *clipping(array, port)] if is_quantized else []
    if array.dtype.kind in "iu" and port.codes is not None and DType(port.dtype).is_integer:
        steps.append("its integers taken as the input's codes, where floats would be quantized")
    looks_like_pixels = array.dtype == np.uint8 and port.metadata.mean and DType(port.dtype).is_float
    if fitting.mean or fitting.std or looks_like_pixels:
        steps.append("not normalized, since it is an array and no image")
    array, shape = as_type(array, name, port), port.shape
    if dims.compatible(array.shape, shape):
        return Fitted([array], steps)
    if dims.compatible((1, *array.shape), shape):
        return Fitted([array[None]], [*steps, "given a batch axis"])
    if array.ndim and len(array):
        if dims.compatible(array.shape[1:], shape):
            return Fitted([array[call, ...] for call in range(len(array))], steps)
        if dims.compatible((1, *array.shape[1:]), shape):
            return Fitted([row[None] for row in array], [*steps, "fed a row at a time"])
    raise UsageError(f"the data for {quoted(name)} is {format_shape(array.shape)}, not {format_shape(shape)}")


def filled(number: float, name: str, port: Port) -> Fitted:
    sizes = zip(port.shape or (), port.default_shape or (1,) * len(port.shape or ()))
    shape = [default if size is None else size for size, default in sizes]
    array = np.full(shape, number)
    return Fitted([as_type(array, name, port)], [f"filled with {number:g}", *clipping(array, port)])


def clipping(array: Array, port: Port) -> list[str]:
    """A step to report if real numbers lie beyond a quantized input's range, as pixels mistaken for them do."""
    dtype = DType(port.dtype)
    if array.dtype.kind != "f" or not array.size or port.codes is None or not dtype.is_integer:
        return []
    _, scale, zero_point = port.codes
    low, high = ((limit - zero_point) * scale for limit in dtype.limits)
    share = np.mean((array < low - scale) | (array > high + scale))
    return [f"{share:.0%} of it clipped to the input's {low:.3g} to {high:.3g}"] if share >= _NOTABLE_SHARE else []


def as_type(array: Array, name: str, port: Port) -> Array:
    """Floats for a quantized input are real numbers, and integers are its codes."""
    dtype = DType(port.dtype)
    if dtype is DType.STRING and array.dtype.kind in "SUO":
        texts = [text.encode() if isinstance(text, str) else bytes(text) for text in array.flat]
        return np.array(texts, object).reshape(array.shape)
    if dtype is not DType.STRING and (array.dtype.kind in "biuf" or array.dtype == dtype.numpy or "complex" in dtype):
        with np.errstate(all="ignore"):
            if array.dtype.kind == "f" and port.codes and dtype.is_integer:
                _, scale, zero_point = port.codes
                array = nearest_codes(array.astype(float), scale, zero_point, dtype.limits)
            converted = array.astype(dtype.numpy) if array.dtype.kind not in "SUO" else None
        if converted is not None and (dtype.is_float or "complex" in dtype or np.array_equal(converted, array)):
            return converted
    raise UsageError(f"the data for {quoted(name)} is {array.dtype}, and does not fit {dtype}")
