"""Draws a model's answer on the upright photo, at the photo's own size."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from PIL import Image

from tflite2tf.errors import NoPictureError, UsageError
from tflite2tf.inputs.fitting import Frame
from tflite2tf.inputs.images import read_photo
from tflite2tf.ir import Array
from tflite2tf.ir.dims import format_shape
from tflite2tf.showing.canvas import DARK, Canvas, colour_of, tag_text
from tflite2tf.showing.findings import Detection
from tflite2tf.showing.pixel_outputs import Kind, PixelOutput, black_and_white, find_pixel_output
from tflite2tf.showing.placing import Part, covered_part, resampled, resampled_numbers
from tflite2tf.showing.scene import Scene
from tflite2tf.text.quoting import printable, quoted

_LEAST_VISIBLE = 0.5  # of a keypoint's score
_MOST_SMOOTH_CLASSES = 32  # each takes a pass over the photo
_MOST_SHAPES = 4
_BACKGROUNDS = ("", "background", "bg")
# Chains through COCO's keypoints: the face, the arms, the legs, and the two sides.
_LIMBS = ((3, 1, 0, 2, 4), (9, 7, 5, 6, 8, 10), (15, 13, 11, 12, 14, 16), (5, 11), (6, 12))


class Picture(NamedTuple):
    image: Image.Image
    note: str = ""  # what it shows, where that is not plain


def require_picture(scene: Scene) -> tuple[Frame, PixelOutput | None]:
    """Returns where the scene lies, and the output to lay over it. Raises NoPictureError if it has nothing to draw."""
    if scene.frame is None:
        raise NoPictureError("no picture can be drawn, as the data has no photo")
    output = find_pixel_output(scene, scene.frame.fed_size)
    if output or scene.detections is not None or scene.best_classes is not None:
        return scene.frame, output
    if problem := next((problem for port in scene.ports.values() for problem in port.problems), None):
        raise NoPictureError(f"no picture can be drawn. {problem}")
    shapes = [format_shape(array.shape) for array in scene.outputs.values()]
    shown = ", ".join(shapes[:_MOST_SHAPES]) + (", ..." if len(shapes) > _MOST_SHAPES else "")
    raise NoPictureError(
        f"no picture can be drawn, as the file does not say what its outputs ({shown}) mean. Boxes and keypoints need"
        " TFLite_Detection_PostProcess, or MediaPipe's or Ultralytics' metadata; classes need --labels"
    )


def draw(scene: Scene) -> Picture:
    frame, output = require_picture(scene)
    photo = read_photo(frame.path)
    if photo.size != frame.photo_size:
        raise UsageError(f"{printable(str(frame.path))} has changed since the model ran on it")
    note = ""
    if output and output.kind is Kind.IMAGE and scene.detections is None:
        photo, note = _with_image(photo, frame, output, scene.black_and_white)
    canvas = Canvas(photo)
    if output and output.kind is Kind.MASK:
        note = _draw_mask(canvas, frame, output)
    elif output and output.kind is not Kind.IMAGE:
        note = _draw_classes(canvas, frame, output)
    if scene.detections is not None:
        has_bodies = any(port.yolo and port.yolo.is_body for port in scene.ports.values())
        _draw_detections(canvas, [each for each in scene.detections if each.row == 0], has_bodies)
    elif not output:
        canvas.legend((tag_text(*each), DARK) for each in scene.best_classes or ())
    return Picture(photo, note)


def _draw_detections(canvas: Canvas, detections: Sequence[Detection], has_bodies: bool) -> None:
    """The best detection lies on top, and has the first choice of a place for its tag."""
    for each in reversed(detections):
        if each.mask:
            canvas.tint(*each.mask.in_its_box(), colour_of(each.number))
    for each in reversed(detections):
        canvas.box(each.box, colour_of(each.number))
        visible = {
            number: (x, y)
            for number, (x, y, score) in enumerate(each.keypoints)
            if score is None or score >= _LEAST_VISIBLE
        }
        if has_bodies:
            for number, limb in enumerate(_LIMBS):
                for start, end in pairwise(limb):
                    if start in visible and end in visible:
                        canvas.line(visible[start], visible[end], colour_of(1 + min(number, 3)))
        for point in visible.values():
            canvas.dot(point, colour_of(each.number))
    for each in detections:
        canvas.tag_box(each.box, tag_text(each.label, each.number, each.score), colour_of(each.number))


def _draw_mask(canvas: Canvas, frame: Frame, output: PixelOutput) -> str:
    confidences = output.pixels[..., 0].astype(np.float32)
    if output.port.metadata.activation == "sigmoid":
        confidences = (1 + np.tanh(confidences / 2)) / 2
    part = covered_part(frame)
    canvas.tint(part, resampled_numbers(confidences, frame, part).clip(0, 1), colour_of(0))
    canvas.legend((tag_text(label, 0), colour_of(0)) for label in output.port.labels)
    return f"The tint is as strong as {quoted(output.name)}, from 0 to 1."


def _draw_classes(canvas: Canvas, frame: Frame, output: PixelOutput) -> str:
    part = covered_part(frame)
    classes = _classes_on_photo(output, frame, part)
    numbers, counts = np.unique(classes, return_counts=True)
    shown = numbers[np.argsort(-counts, kind="stable")].tolist()
    has_background = output.port.label(0).strip("_").lower() in _BACKGROUNDS
    if has_background and 0 in shown:
        shown.remove(0)
    palette = np.array([(*colour_of(number), number in shown) for number in numbers.tolist()], np.uint8)
    if classes.size:
        colours = palette[np.searchsorted(numbers, classes)]
        canvas.tint(part, colours[..., 3], Image.fromarray(colours[..., :3]))
    canvas.legend((tag_text(output.port.label(number), number), colour_of(number)) for number in shown)
    source = "the classes in" if output.kind is Kind.CLASSES else "each pixel's highest channel of"
    return f"The colours are {source} {quoted(output.name)}" + ("; class 0 has none." if has_background else ".")


def _classes_on_photo(output: PixelOutput, frame: Frame, part: Part) -> Array:
    """Scores are resampled before they are compared, which gives smooth borders."""
    pixels = output.pixels
    classes = pixels[..., 0] if output.kind is Kind.CLASSES else pixels.argmax(axis=2)
    present = np.unique(classes)
    if output.kind is Kind.CLASSES or len(present) > _MOST_SMOOTH_CLASSES:
        numbers = resampled_numbers(classes, frame, part, Image.Resampling.NEAREST)
        return numbers.clip(-1, 2**24).astype(np.int32)
    best = resampled_numbers(pixels[..., present[0]], frame, part)
    winners = np.full(best.shape, present[0], np.int32)
    for number in present[1:]:
        scores = resampled_numbers(pixels[..., number], frame, part)
        winners[scores > best] = number
        best = np.maximum(best, scores)
    return winners


def _with_image(photo: Image.Image, frame: Frame, output: PixelOutput, fed: Array | None) -> Picture:
    """Returns the photo with the output in place of what the model has seen. It grows if the model has enlarged it."""
    (black, white), source = black_and_white(output, fed)
    levels = np.rint(np.nan_to_num((output.pixels - black) / (white - black)).clip(0, 1) * 255).astype(np.uint8)
    image = Image.fromarray(levels.squeeze(2) if levels.shape[2] == 1 else levels)
    growth = min(image.width // frame.fed_size[0], image.width / frame.width, image.height / frame.height)
    if growth > 1:
        photo = photo.resize((round(photo.width * growth), round(photo.height * growth)), Image.Resampling.BICUBIC)
        left, top, width, height = (number * growth for number in frame[:4])
        frame = frame._replace(left=left, top=top, width=width, height=height, photo_size=photo.size)
    part = covered_part(frame)
    photo.paste(resampled(image, frame, part, Image.Resampling.BICUBIC), part)
    return Picture(photo, f"The picture is {quoted(output.name)}, with {source} as black to white.")
