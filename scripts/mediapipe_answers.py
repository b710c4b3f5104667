"""Runs MediaPipe's tasks, in an environment that has MediaPipe and need not have tflite2tf.

    python scripts/mediapipe_answers.py TASK MODEL FILE...

Prints as JSON a list for each photo, or .npy of sound at 16 kHz. It has what the task finds, the best one first: a
`name`, and for a detection its `score` and `box`, for a face its `points`.
"""

import json
import sys
from importlib import import_module
from typing import Any

import numpy as np

_SETTINGS: dict[str, dict[str, Any]] = {
    "ObjectDetector": {"score_threshold": 0.3},
    "FaceLandmarker": {"output_face_blendshapes": True},
}

mediapipe: Any = import_module("mediapipe")
tasks = mediapipe.tasks


def answers(task: str, model: str, *files: str) -> list[list[dict[str, Any]]]:
    family = tasks.audio if task == "AudioClassifier" else tasks.vision
    options = getattr(family, f"{task}Options")(tasks.BaseOptions(model_asset_path=model), **_SETTINGS.get(task, {}))
    with getattr(family, task).create_from_options(options) as client:
        return [_findings(task, client, file) for file in files]


def _findings(task: str, client: Any, file: str) -> list[dict[str, Any]]:
    if task == "AudioClassifier":
        sound = tasks.components.containers.AudioData.create_from_array(np.load(file), 16_000)
        return [{"name": client.classify(sound)[0].classifications[0].categories[0].category_name}]
    image = mediapipe.Image.create_from_file(file)
    if task == "ImageClassifier":
        return [{"name": client.classify(image).classifications[0].categories[0].category_name}]
    if task == "ObjectDetector":
        found = [(each.categories[0], each.bounding_box) for each in client.detect(image).detections]
        return [{"name": best.category_name, "score": best.score, "box": vars(box)} for best, box in found]
    if task == "FaceLandmarker":
        result = client.detect(image)
        return [
            {"name": max(shapes, key=lambda each: each.score).category_name, "points": [(p.x, p.y) for p in points]}
            for points, shapes in zip(result.face_landmarks, result.face_blendshapes)
        ]
    shares = [mask.numpy_view().mean() for mask in client.segment(image).confidence_masks]
    return [{"name": client.labels[index]} for index in np.argsort(shares)[::-1]]


if __name__ == "__main__":
    print(json.dumps(answers(*sys.argv[1:])))
