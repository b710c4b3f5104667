"""Boxes, tags, dots and tints on a photo, in sizes that suit it."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tflite2tf.ir import Array
from tflite2tf.showing.placing import Part
from tflite2tf.text.quoting import printable

Colour: TypeAlias = tuple[int, int, int]
Point: TypeAlias = tuple[float, float]
_Font: TypeAlias = ImageFont.FreeTypeFont | ImageFont.ImageFont

DARK = (30, 30, 30)
_WHITE = (255, 255, 255)
# Neighbours differ the most. A class keeps its colour from photo to photo.
_PALETTE = (
    "00e060 ff3050 2070ff ffd000 d040ff ff8000 00d8e8 ff80c0 a0e000 7040e0"
    " a05020 008878 b8b0ff c00078 ffc898 607800 88ffd0 103898 900818 f0f0f0"
).split()
_OPACITY = 0.5
_SMALLEST_TEXT = 11
_LONGEST_LABEL = 32
# Pillow's own font has only ASCII. These come with Linux, macOS or Windows.
_SYSTEM_FONTS = ("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "segoeui.ttf", "msyh.ttc")
_NO_CHARACTER = "\U0010ffff"


def colour_of(number: int) -> Colour:
    red, green, blue = bytes.fromhex(_PALETTE[number % len(_PALETTE)])
    return red, green, blue


def tag_text(label: str, number: int, score: float | None = None) -> str:
    """Returns one short line that some font can draw."""
    name = printable(label[:_LONGEST_LABEL] + "..." if len(label) > _LONGEST_LABEL else label)
    if not name or _font_name(name) is None:
        name = f"class {number}"
    return name if score is None else f"{name} {score:.2f}"


@lru_cache(maxsize=1024)
def _font_name(text: str) -> str | None:
    """Returns the first font that has all of its characters, which is "" for Pillow's own."""
    if text.isascii():
        return ""
    for name in _SYSTEM_FONTS:
        if font := _font(name, _SMALLEST_TEXT):
            missing = bytes(font.getmask(_NO_CHARACTER))
            if all(char == " " or bytes(font.getmask(char)) != missing for char in text):
                return name
    return None


@lru_cache(maxsize=64)
def _font(name: str, size: int) -> _Font | None:
    with suppress(OSError, ImportError):
        return ImageFont.truetype(name, size) if name else ImageFont.load_default(size)
    return None


class Canvas:
    def __init__(self, image: Image.Image) -> None:
        self.image = image
        self._draw = ImageDraw.Draw(image)
        side = math.sqrt(image.width * image.height)
        self._line = math.ceil(side / 320)
        self._text_size = max(round(side / 36), _SMALLEST_TEXT)
        self._tag_height = round(1.3 * self._text_size)
        self._tags: list[Part] = []

    def tint(self, part: Part, strengths: Array, colour: Colour | Image.Image) -> None:
        """Lays a colour over a part of the photo. `strengths` has a number from 0 to 1 for each of its pixels."""
        if strengths.size:
            opacity = (strengths * np.float32(255 * _OPACITY)).astype(np.uint8)
            self.image.paste(colour, part, Image.fromarray(opacity))

    def box(self, box: Sequence[float], colour: Colour) -> None:
        self._draw.rectangle(self._inside(box), outline=colour, width=self._line)

    def line(self, start: Point, end: Point, colour: Colour) -> None:
        if self._is_near(start) and self._is_near(end):
            self._draw.line([start, end], colour, self._line)

    def dot(self, point: Point, colour: Colour) -> None:
        if self._is_near(point):
            (x, y), radius = point, 1.5 * self._line + 1
            self._draw.ellipse((x - radius, y - radius, x + radius, y + radius), colour, DARK)

    def tag_box(self, box: Sequence[float], text: str, colour: Colour) -> None:
        """Writes above a box's corner; or further down, where that is off the photo or has a tag already."""
        left, top, _, bottom = self._inside(box)
        width = self._tag_width(text)
        left = max(min(left, self.image.width - width), 0)
        tops = [y for y in range(top - self._tag_height, bottom + 1, self._tag_height) if y >= 0]
        places = [(left, y, left + width, y + self._tag_height) for y in tops]
        free = (place for place in places if place[3] <= self.image.height and not self._is_taken(place))
        if place := next(free, None):
            self._tag(place, text, colour)

    def legend(self, entries: Iterable[tuple[str, Colour]]) -> None:
        """Writes a column of tags into the upper left corner, as far as half way down."""
        for top, (text, colour) in zip(range(0, self.image.height // 2 + 1, self._tag_height), entries):
            self._tag((0, top, self._tag_width(text), top + self._tag_height), text, colour)

    def _tag(self, place: Part, text: str, colour: Colour) -> None:
        self._tags.append(place)
        left, top, right, bottom = place
        self._draw.rectangle((left, top, right - 1, bottom - 1), colour)
        is_light = np.dot(colour, (0.3, 0.59, 0.11)) > 128
        middle = (left + right) / 2, (top + bottom) / 2
        self._draw.text(middle, text, DARK if is_light else _WHITE, self._font_for(text), "mm")

    def _font_for(self, text: str) -> _Font | None:
        return _font(_font_name(text) or "", self._text_size)

    def _tag_width(self, text: str) -> int:
        return round(self._draw.textlength(text, self._font_for(text)) + self._text_size / 2)

    def _is_taken(self, place: Part) -> bool:
        left, top, right, bottom = place
        return any(left < tag[2] and tag[0] < right and top < tag[3] and tag[1] < bottom for tag in self._tags)

    def _inside(self, box: Sequence[float]) -> Part:
        corners = np.sort(np.nan_to_num(np.reshape(box, (2, 2))), axis=0).clip(0, np.subtract(self.image.size, 1))
        left, top, right, bottom = np.rint(corners).astype(int).ravel().tolist()
        return left, top, right, bottom

    def _is_near(self, point: Point) -> bool:
        return all(-side <= place <= 2 * side for place, side in zip(point, self.image.size))
