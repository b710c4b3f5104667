"""Models that give chosen answers for any photo, and photos to draw those on."""

import json

import numpy as np
from PIL import ExifTags, Image

from tests.support.files import with_packed_files
from tests.support.metadata import AXIS_LABELS, described, tensor
from tests.support.models import build, constant, feed, op

GREY = (100, 100, 100)


def answering(*answers, image=(1, 32, 32, 3)):
    mean = op("MEAN", feed(*image, name="image"), [0, 1, 2, 3], keep_dims=False)
    nothing = op("MUL", mean, constant(np.float32(0)))
    return [op("ADD", constant(np.float32(answer)), nothing) for answer in answers]


def write_photo(path, size=(400, 200), is_turned=False):
    """Writes a grey photo that has this size once it is upright."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6 if is_turned else 1
    Image.new("RGB", size[::-1] if is_turned else size, GREY).save(path, exif=exif)


def changed_part(picture):
    """Returns the left, top, right and bottom of what is no longer grey."""
    return Image.fromarray((np.asarray(picture) != GREY).any(axis=2)).getbbox()


def yolo(*answers, task="detect", names=("cat", "dog"), image=(1, 32, 32, 3), **facts):
    facts = {"task": task, "imgsz": [32, 32], "names": dict(enumerate(names)), **facts}
    return with_packed_files(build(answering(*answers, image=image)).data, {"metadata.json": json.dumps(facts)})


def anchored(offsets, scores, anchors, *, keypoints=0, is_exponential=True, has_logits=False, threshold=None):
    """Returns a detector with DETECTOR_METADATA, whose scales are 10 for x, 20 for y, 5 for width and 4 for height."""
    counts = np.int32([len(scores[0]), len(anchors), len(offsets[0]), 4, keypoints, 2])
    decoding = [*counts, *np.float32([10, 20, 5, 4]), *np.uint8([is_exponential, has_logits])]
    options = {1: {0: {0: [dict(enumerate(anchor)) for anchor in np.float32(anchors)]}}, 2: dict(enumerate(decoding))}
    said = [
        tensor("score", labels=("labels.txt", AXIS_LABELS), threshold=threshold),
        tensor("location", box=([1, 0, 3, 2], 1, 0)),
    ]
    files = {"labels.txt": "cat\ndog"}
    return described(answering([scores], [offsets]), [tensor()], said, files, custom={"DETECTOR_METADATA": options})
