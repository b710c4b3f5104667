"""Pictures for a notebook's page."""

import base64
import io
from typing import Literal

from tflite2tf.errors import Tflite2tfError
from tflite2tf.running.answers import SampleResult
from tflite2tf.text.markup import escaped

_LONGEST_SIDE = 800


def small_picture(sample: SampleResult, format: Literal["png", "jpeg"]) -> bytes | None:
    """Returns the file of a picture that fits a page; or None if there is nothing to draw, or the photo is gone."""
    try:
        image = sample.picture()
    except Tflite2tfError:
        return None
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    stream = io.BytesIO()
    image.save(stream, format, quality=90)
    return stream.getvalue()


def picture_html(sample: SampleResult) -> str:
    data = small_picture(sample, "jpeg")
    if data is None:
        return ""
    source = f"data:image/jpeg;base64,{base64.b64encode(data).decode()}"
    return f'<img src="{source}" alt="{escaped(sample.title)}" style="max-width:100%">'
