"""Checks that `run` finds what MediaPipe's ObjectDetector finds.

    python scripts/check_detections.py --mediapipe PYTHON --photos FOLDER MODEL...

Both get the photos at the model's own size, since they resize in different ways. MediaPipe gives whole pixels, and
clips a box's corner and its size to the photo's. Of overlapping boxes with equal scores, it may keep another one.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import tflite2tf
from tflite2tf.inputs.data_files import files_in
from tflite2tf.inputs.images import read_photo
from tflite2tf.showing.findings import Detection

_THRESHOLD = 0.3  # as in mediapipe_answers.py
_MOST_PIXELS_OFF = 1.01
_MOST_SCORE_OFF = 0.005


def is_same(ours: Detection, theirs: dict[str, Any], size: tuple[int, int]) -> bool:
    left, top, right, bottom = ours.box
    box = [theirs["box"][name] for name in ("origin_x", "origin_y", "width", "height")]
    held = np.clip([left, top, right - left, bottom - top], 0, size * 2)
    is_there = np.allclose(held, box, rtol=0, atol=_MOST_PIXELS_OFF)
    return is_there and ours.label == (theirs["name"] or "") and abs(ours.score - theirs["score"]) <= _MOST_SCORE_OFF


def agrees(model: Path, photos: list[Path], python: str, scratch: Path) -> bool:
    [signature] = tflite2tf.inspect(model).signatures.values()
    [image] = signature.inputs.values()
    _, height, width, _ = (size or 1 for size in image.shape or ())
    files = [scratch / f"{number}.png" for number in range(len(photos))]
    for photo, file in zip(photos, files):
        read_photo(photo).resize((width, height)).save(file, compress_level=0)
    command = [python, Path(__file__).with_name("mediapipe_answers.py"), "ObjectDetector", model, *files]
    theirs = json.loads(subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout)
    ours = [sample.detections or [] for sample in tflite2tf.run(model, files, threshold=_THRESHOLD).samples]
    same = 0
    for photo, mine, others in zip(photos, ours, theirs):
        matches = sum(any(is_same(each, other, (width, height)) for each in mine) for other in others)
        same += matches
        if not matches == len(mine) == len(others):
            print(f"{photo} differs:\n  run {mine}\n  MediaPipe {others}")
    counts = sum(map(len, ours)), sum(map(len, theirs))
    print(f"{model.name}: run finds {counts[0]}, MediaPipe {counts[1]}, and {same} are the same")
    return counts == (same, same)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--mediapipe", required=True, metavar="PYTHON", help="of an environment that has MediaPipe")
    parser.add_argument("--photos", required=True, type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    photos, _ = files_in(arguments.photos)
    with tempfile.TemporaryDirectory() as scratch:
        verdicts = [agrees(model, photos, arguments.mediapipe, Path(scratch)) for model in arguments.models]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
