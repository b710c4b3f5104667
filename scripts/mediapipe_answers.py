"""Runs MediaPipe's tasks, in an environment that has MediaPipe and need not have tflite2tf.

    python scripts/mediapipe_answers.py TASK MODEL FILE

Prints as JSON the names that the task gives to a photo, or to a .npy of sound at 16 kHz: the best one first.
"""

import json
import sys
from importlib import import_module
from typing import Any

import numpy as np

_LEAST_DETECTION_SCORE = 0.3


def answers(task: str, model: str, file: str) -> list[str | None]:
    mediapipe: Any = import_module("mediapipe")
    tasks = mediapipe.tasks
    family = tasks.audio if task == "AudioClassifier" else tasks.vision
    settings = {"score_threshold": _LEAST_DETECTION_SCORE} if task == "ObjectDetector" else {}
    options = getattr(family, f"{task}Options")(tasks.BaseOptions(model_asset_path=model), **settings)
    with getattr(family, task).create_from_options(options) as client:
        if task == "AudioClassifier":
            sound = tasks.components.containers.AudioData.create_from_array(np.load(file), 16_000)
            return [client.classify(sound)[0].classifications[0].categories[0].category_name]
        image = mediapipe.Image.create_from_file(file)
        if task == "ImageClassifier":
            return [client.classify(image).classifications[0].categories[0].category_name]
        if task == "ObjectDetector":
            return [each.categories[0].category_name for each in client.detect(image).detections]
        shares = [mask.numpy_view().mean() for mask in client.segment(image).confidence_masks]
        return [client.labels[index] for index in np.argsort(shares)[::-1]]


if __name__ == "__main__":
    print(json.dumps(answers(*sys.argv[1:])))
