"""Finds an output that has numbers for each pixel, and tells whether they are classes, a mask or an image."""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

import numpy as np

from tflite2tf.cards import Port
from tflite2tf.ir import Array
from tflite2tf.showing.scene import Scene

_SIZE_TOLERANCE = 0.05  # a network with strides rounds its sides
_OVERSHOOT = 0.25  # of black to white, by which an image's levels may pass those
_USUAL_LEVELS = ((0, 1), (-1, 1), (0, 255))
_LEAST_CONTRAST = 1 / 64  # of black to white


class Kind(Enum):
    CLASSES = "classes"  # one channel of their numbers
    SCORES = "scores"  # a channel for each class
    MASK = "mask"  # one channel of confidences
    IMAGE = "image"  # grey, or red, green and blue


class PixelOutput(NamedTuple):
    name: str
    port: Port
    kind: Kind
    pixels: Array  # [height, width, channels]


def find_pixel_output(scene: Scene, fed_size: tuple[int, int]) -> PixelOutput | None:
    """Returns the first that the file describes so, or else the first that has the input's size or a multiple."""
    views = [
        (name, scene.ports[name], pixels)
        for name, array in scene.outputs.items()
        if not scene.ports[name].role and array.dtype.kind in "biuf"
        for pixels in _as_images(array, scene.ports[name])
    ]
    fitting = [view for view in views if _covers(view[2], fed_size)]
    described = [view for view in (*fitting, *views) if _is_described(*view[1:], scene.outputs[view[0]])]
    for name, port, pixels in (*described, *fitting):
        return PixelOutput(name, port, _kind(port, pixels), pixels)
    return None


def _as_images(array: Array, port: Port) -> Iterator[Array]:
    """Yields each way to take its first row as [height, width, channels], the likeliest first."""
    if not array.size:
        return
    views = []
    if array.ndim == 4:
        views = [array[0], np.moveaxis(array[0], 0, -1)]
        if port.channels_first:
            views.reverse()
    elif array.ndim == 3:
        views = [array[0, ..., None], array, np.moveaxis(array, 0, -1)]
    elif array.ndim == 2:
        views = [array[..., None]]
    yield from (view for view in views if min(view.shape[:2]) > 1)


def _covers(pixels: Array, fed_size: tuple[int, int]) -> bool:
    across, down = pixels.shape[1] / fed_size[0], pixels.shape[0] / fed_size[1]
    is_even = abs(across / down - 1) <= _SIZE_TOLERANCE
    return is_even and across >= 1 - _SIZE_TOLERANCE and (across <= 1 + _SIZE_TOLERANCE or pixels.shape[2] in (1, 3))


def _is_described(port: Port, pixels: Array, whole: Array) -> bool:
    channels = pixels.shape[2]
    if port.labels and channels == 1 and _holds_classes(port, pixels):
        return whole.ndim == 4 or (whole.ndim == 3 and pixels.shape[:2] == whole.shape[1:])
    is_image = port.metadata.content == "image"
    if port.labels:
        return channels == len(port.labels) and (whole.ndim == 4 or is_image)
    return is_image and channels in (1, 3)


def _holds_classes(port: Port, pixels: Array) -> bool:
    if port.metadata.file("value labels"):
        return True
    return pixels.dtype.kind in "iu" and (len(port.labels) > 1 or pixels.itemsize > 1)


def _kind(port: Port, pixels: Array) -> Kind:
    channels = pixels.shape[2]
    if channels == 1:
        if _holds_classes(port, pixels):
            return Kind.CLASSES
        are_confidences = port.metadata.content != "image" and pixels.min() >= 0 and pixels.max() <= 1
        return Kind.MASK if port.labels or port.metadata.activation or are_confidences else Kind.IMAGE
    if channels != 3 or port.labels or port.metadata.activation:
        return Kind.SCORES
    are_probabilities = pixels.min() >= 0 and np.allclose(pixels.sum(axis=2), 1, atol=0.02)
    return Kind.SCORES if are_probabilities and port.metadata.content != "image" else Kind.IMAGE


def black_and_white(output: PixelOutput, fed: Array | None) -> tuple[Array, str]:
    """Returns an image's levels for those, as [2, channels], and where they come from.

    They are the first that hold its numbers, of the metadata's, the input's and the usual ones; or else its extremes.
    """
    pixels, said = output.pixels, output.port.metadata
    choices = [(np.array(levels)[:, None], f"{levels[0]} to {levels[1]}") for levels in _USUAL_LEVELS]
    if pixels.dtype == np.uint8:
        return choices[-1]
    if fed is not None and fed.shape[1] == pixels.shape[2]:
        choices.insert(0, (fed, "the input's levels"))
    if said.mean and said.std and {len(said.mean), len(said.std)} <= {1, pixels.shape[2]}:
        # An app normalizes an output too, which gives it pixels.
        choices.insert(0, (np.array([[0], [255]]) * said.std + said.mean, "the metadata's levels"))
    finite = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
    extremes = np.percentile(finite, [1, 99], axis=(0, 1))
    for levels, source in choices:
        with np.errstate(all="ignore"):
            low, high = (extremes - levels[0]) / (levels[1] - levels[0])
        if low.min() >= -_OVERSHOOT and _LEAST_CONTRAST <= high.max() <= 1 + _OVERSHOOT:
            return levels, source
    least, most = float(finite.min()), float(finite.max())
    return np.array([[least], [most if most > least else least + 1]]), f"{least:.4g} to {most:.4g}"
