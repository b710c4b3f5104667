"""A photo as an input: upright, in the input's colours and size, and in the numbers that it expects."""

import os
import warnings
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from tflite2tf.analyses.meanings import format_numbers
from tflite2tf.cards import Port, is_normalized_by_the_app
from tflite2tf.errors import UsageError
from tflite2tf.inputs.arrays import as_type, clipping
from tflite2tf.inputs.fitting import Fitted, Fitting, Frame
from tflite2tf.ir import Array, DType
from tflite2tf.ir.dims import format_shape
from tflite2tf.text.quoting import printable, quoted

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_SMALLEST_SIDE = 2
_MOST_OVERSHOOT = 8  # times white
_MOST_PIXELS = 2**26


class _Layout(NamedTuple):
    axes: str  # such as "NHWC"
    sizes: dict[str, int | None]


class _Levels(NamedTuple):
    """What an input gets for each of a pixel's 256 levels, as tables of [256, channels]."""

    numbers: Array  # real numbers, or what an integer input holds
    fed: Array | None  # the same in the input's type; None if those are the levels themselves
    step: str
    may_clip: bool


def fit_image(path: Path, name: str, port: Port, fitting: Fitting) -> Fitted:
    axes, sizes = layout = _layout(name, port)
    steps: list[str] = []
    photo = _in_mode(_upright(path, steps), _MODES[sizes.get("C") or (3 if "C" in axes else 1)], steps)
    size = _size(photo, layout, port)
    if size[0] * size[1] * (sizes.get("N") or 1) > _MOST_PIXELS:
        raise UsageError(f"{quoted(name)} would get {size[0]}x{size[1]} pixels, which is too many for an image")
    image, area = _resized(photo, size, fitting.resize)
    frame = Frame(*area, size, photo.size, Path(os.path.abspath(path)))
    how = {"stretch": "resized", "crop": "resized and cropped", "pad": "resized and padded"}[fitting.resize]
    colours = "grey" if image.mode == "L" else image.mode
    steps.append(
        f"{colours}, " + f"{how if photo.size != size else 'already'} {'to ' * (photo.size != size)}{size[0]}x{size[1]}"
    )
    pixels = np.atleast_3d(np.asarray(image))
    levels = _levels(pixels.shape[-1], name, port, fitting)
    steps.append(levels.step)
    if levels.may_clip:
        steps += clipping(_looked_up(levels.numbers, pixels), port)
    array = (pixels if levels.fed is None else _looked_up(levels.fed, pixels))[None]
    rows = sizes.get("N") or 1
    if rows > 1:
        array = np.repeat(array, rows, 0)
        steps.append(f"repeated in {rows} rows")
    array = np.require(np.einsum(f"NHWC->{axes}", array), DType(port.dtype).numpy, "C")
    return Fitted([array], steps, frame, levels.numbers[::255], is_repeated=rows > 1)


def read_photo(path: Path) -> Image.Image:
    """Returns it as a model of colour photos sees it before it is resized. Of its tags, it keeps only its colours'."""
    photo = _in_mode(_upright(path, []), "RGB", []).copy()
    profile = photo.info.get("icc_profile")
    photo.info = {"icc_profile": profile} if isinstance(profile, bytes) and profile[16:20] == b"RGB " else {}
    return photo


@lru_cache(maxsize=16)
def _levels(channels: int, name: str, port: Port, fitting: Fitting) -> _Levels:
    pixels = np.repeat(np.arange(256)[:, None], channels, axis=1)
    numbers, step = _numbers(pixels, name, port, fitting)
    may_clip = any(clipping(numbers[level], port) for level in (0, 255))
    fed = as_type(numbers, name, port)
    return _Levels(numbers, None if np.array_equal(fed, pixels) else fed, step, may_clip)


def _looked_up(table: Array, pixels: Array) -> Array:
    """Returns the table's entry for each pixel's level and channel."""
    if (table == table[:, :1]).all():
        return table[:, 0].take(pixels)
    return np.stack([column.take(pixels[..., channel]) for channel, column in enumerate(table.T)], axis=-1)


def _layout(name: str, port: Port) -> _Layout:
    shape = port.shape or ()
    orders = {4: ["NHWC", "NCHW"], 3: ["HWC", "CHW", "NHW"], 2: ["HW"]}.get(len(shape), [])
    for axes in orders[port.channels_first :] if port.metadata.content != "audio" else ():
        sizes = dict(zip(axes, shape))
        has_area = all(sizes[axis] is None or (sizes[axis] or 0) >= _SMALLEST_SIDE for axis in "HW")
        # [?,640] and [?,16000,1] are batches of something else, though an image could be squeezed into them.
        is_batch = axes[0] != "N" and shape[0] is None and (axes[0] == "C" or sizes["W"] is not None)
        is_sequence = axes == "NHW" and shape[0] not in (None, 1)
        if has_area and sizes.get("C", 1) in (None, *_MODES) and not is_batch and not is_sequence:
            return _Layout(axes, sizes)
    raise UsageError(f"{quoted(name)} is {port.dtype}{format_shape(port.shape)}, which is no image; pass a .npy file")


def _upright(path: Path, steps: list[str]) -> Image.Image:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of broken EXIF tags and the like
            with Image.open(path) as stored:
                is_turned = stored.getexif().get(ExifTags.Base.Orientation) in range(2, 9)
                if is_turned:
                    steps.append("turned upright as its EXIF says")
                if getattr(stored, "is_animated", False):
                    steps.append("only the first of its frames")
                stored.load()
                return ImageOps.exif_transpose(stored) if is_turned else stored
    except Exception as error:  # each of Pillow's decoders has errors of its own
        raise UsageError(f"cannot read the image {printable(str(path))}: {error}") from error


def _in_mode(image: Image.Image, mode: str, steps: list[str]) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":  # Pillow would clip these at 255
        levels = np.nan_to_num(np.asarray(image, float), posinf=0, neginf=0)
        white = _white_level(image.mode, levels)
        image = Image.fromarray(np.rint(levels * (255 / white)).clip(0, 255).astype(np.uint8))
        is_clipped = levels.min() < 0 or levels.max() > white
        steps.append(f"levels of 0 to {white} taken to 8 bits" + (", and the others clipped" if is_clipped else ""))
    if mode != "RGBA" and image.has_transparency_data:
        image = image.convert("RGBA")
        if image.getchannel("A").getextrema() != (255, 255):
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
            steps.append("its transparent parts laid on white")
    return image if image.mode == mode else image.convert(mode)


def _white_level(mode: str, levels: Array) -> int:
    """Returns the level of white, which a 32-bit image does not record. Filters overshoot it, and highlights too."""
    if "16" in mode or levels.max() > _MOST_OVERSHOOT * 255:
        return 65535
    are_fractions = levels.max() <= 1 or (levels % 1).any()
    return 1 if mode == "F" and are_fractions and levels.max() <= _MOST_OVERSHOOT else 255


def _size(photo: Image.Image, layout: _Layout, port: Port) -> tuple[int, int]:
    """A free side is as the file was made, which is sure to suit the model; or, where that says 1, the photo's."""
    defaults = {axis: size for axis, size in zip(layout.axes, port.default_shape) if size > 1}
    width, height = (layout.sizes[axis] or defaults.get(axis) for axis in "WH")
    scale = width / photo.width if width else height / photo.height if height else 1
    return width or max(round(photo.width * scale), 1), height or max(round(photo.height * scale), 1)


def _resized(
    photo: Image.Image, size: tuple[int, int], how: str
) -> tuple[Image.Image, tuple[float, float, float, float]]:
    """Returns the image, and the left, top, width and height of what it covers, in the photo's pixels."""
    if how == "stretch":
        return photo.resize(size, Image.Resampling.BILINEAR), (0, 0, *photo.size)
    scale = (min if how == "crop" else max)(photo.width / size[0], photo.height / size[1])
    if how == "crop":
        width, height = size[0] * scale, size[1] * scale
        area = (photo.width - width) / 2, (photo.height - height) / 2, width, height
        return ImageOps.fit(photo, size, Image.Resampling.BILINEAR), area
    width, height = (max(round(side / scale), 1) for side in photo.size)  # the photo lies on whole pixels
    left, top = round((size[0] - width) / 2), round((size[1] - height) / 2)
    image = Image.new(photo.mode, size)
    image.paste(photo.resize((width, height), Image.Resampling.BILINEAR), (left, top))
    across, down = photo.width / width, photo.height / height
    return image, (-left * across, -top * down, size[0] * across, size[1] * down)


def _numbers(pixels: Array, name: str, port: Port, fitting: Fitting) -> tuple[Array, str]:
    """Floats are real numbers, and integers are what the input holds. The text says which rule gave them."""
    dtype, said = DType(port.dtype), port.metadata
    is_said = bool(said.mean and said.std) and 0 not in said.std
    if fitting.mean or fitting.std:
        mean, std = fitting.mean or (is_said and said.mean) or (0,), fitting.std or (is_said and said.std) or (1,)
        return _normalized(pixels, mean, std, name, port, "as asked")
    code_type = DType(port.codes[0]) if port.codes else dtype
    if is_normalized_by_the_app(port):
        return _normalized(pixels, said.mean, said.std, name, port, "as the metadata says")
    cause = "as the metadata says" if is_said else "by default (see --mean and --std)"
    if code_type in (DType.UINT8, DType.INT8) and port.codes and dtype.is_float:
        _, scale, zero_point = port.codes
        mean, std = (zero_point - code_type.limits[0],), (1 / scale,)
        return _normalized(pixels, mean, std, name, port, "as the original's quantization has it")
    if dtype is DType.INT8:
        return pixels.astype(int) - 128, f"pixel - 128, {cause}"
    if dtype.is_integer and (dtype is DType.UINT8 or not port.codes):
        return pixels, f"pixels of 0 to 255, {cause}"
    return _normalized(pixels, (0,), (255,), name, port, cause)


def _formula(mean: tuple[float, ...], std: tuple[float, ...]) -> str:
    shifted = f"pixel - {format_numbers(mean)}" if any(mean) else "pixel"
    if set(std) == {1}:
        return shifted
    return f"({shifted}) / {format_numbers(std)}" if any(mean) else f"pixel / {format_numbers(std)}"


def _normalized(
    pixels: Array, mean: tuple[float, ...], std: tuple[float, ...], name: str, port: Port, cause: str
) -> tuple[Array, str]:
    formula, channels = _formula(mean, std), pixels.shape[-1]
    if {len(mean), len(std)} - {1, channels}:
        raise UsageError(f"{formula} does not fit {quoted(name)}; give --mean and --std one number, or {channels}")
    reals, dtype = (pixels - np.array(mean, float)) / np.array(std, float), DType(port.dtype)
    if dtype.is_integer and port.codes is None:
        return np.rint(reals).clip(*dtype.limits), f"{formula}, rounded, {cause}"
    return reals, f"{formula}{', quantized' * dtype.is_integer}, {cause}"
