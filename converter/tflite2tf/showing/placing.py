"""From an image that lies over a model's input to the photo's own pixels, which undoes the resize, crop or padding."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from PIL import Image

from tflite2tf.inputs.fitting import Frame
from tflite2tf.ir import Array

Part: TypeAlias = tuple[int, int, int, int]  # of a photo: left, top, right and bottom


def covered_part(frame: Frame, box: Sequence[float] | None = None) -> Part:
    """Returns the part of the photo that the model has seen, or what a box holds of that. It may be empty."""
    corners = frame.on_photo(np.array([[0, 0], [1, 1]])).clip(0, frame.photo_size)
    if box is not None:
        corners = np.reshape(box, (2, 2)).clip(*corners)
    left, top, right, bottom = np.rint(corners).astype(int).ravel().tolist()
    return left, top, max(left, right), max(top, bottom)


def resampled(image: Image.Image, frame: Frame, part: Part, how: Image.Resampling) -> Image.Image:
    """Returns what the image has for this part of the photo, at that part's size."""
    size = part[2] - part[0], part[3] - part[1]
    if 0 in size:
        return Image.new(image.mode, size)
    shares = frame.as_shares(np.reshape(part, (2, 2)))
    left, top, right, bottom = (shares.clip(0, 1) * image.size).ravel().tolist()
    return image.resize(size, how, (left, top, right, bottom))


def resampled_numbers(
    numbers: Array, frame: Frame, part: Part, how: Image.Resampling = Image.Resampling.BILINEAR
) -> Array:
    image = Image.fromarray(np.nan_to_num(numbers.astype(np.float32)))
    return np.asarray(resampled(image, frame, part, how))
