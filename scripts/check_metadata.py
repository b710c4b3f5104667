"""Writes metadata into published models, and checks that MediaPipe's tasks then answer as `tflite2tf run` does.

    python scripts/check_metadata.py ../shared/models/apps photo.jpg --python VENV/bin/python

The photo should show something that a COCO detector knows. VENV is an environment that has MediaPipe.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import tflite2tf
from tflite2tf.ir import Model

CLIENT = Path(__file__).with_name("mediapipe_answers.py")


class Case(NamedTuple):
    task: str
    title: str
    source: Path | Model
    options: dict[str, Any]


def numbered(count: int) -> list[str]:
    return [f"clâss {number}" for number in range(count)]


def without_metadata(path: Path) -> Model:
    model = tflite2tf.load(path)
    model.metadata = {}
    model.packed_files = {}
    return model


def cases(models: Path, scratch: Path) -> Iterator[Case]:
    task = "ImageClassifier"
    quantized = models / "mobilenet_v1_uint8.tflite"
    labels: dict[str, Any] = {"labels": numbered(1001)}
    yield Case(task, "float32, had none", models / "mobilenet_v1_f32.tflite", labels | {"mean": 127.5, "std": 127.5})
    yield Case(task, "uint8, had none", without_metadata(quantized), labels)
    yield Case(task, "had labels", quantized, labels)
    yield Case(task, "in floats", quantized, {"quantization": "float"})
    yield Case(task, "resized", quantized, {"input_shape": {"input": [1, 160, 160, 3]}})
    yield Case(task, "cut at its logits", quantized, labels | {"outputs": "MobilenetV1/Logits/SpatialSqueeze1"})

    task = "ObjectDetector"
    detector = models / "ssd_mobilenet_uint8.tflite"
    results = list(tflite2tf.load(detector).signatures["serving_default"].outputs)
    yield Case(task, "had none", without_metadata(detector), {"labels": numbered(91)})
    yield Case(task, "had labels", detector, {"labels": numbered(90)})
    yield Case(task, "in floats", detector, {"quantization": "float"})
    yield Case(task, "outputs in another order", detector, {"outputs": results[::-1]})

    task = "ImageSegmenter"
    selfie = models / "mediapipe_selfie_segmentation.tflite"
    yield Case(task, "one mask, had none", selfie, {"labels": ["person"], "std": 255})
    deeplab = tflite2tf.load(models / "deeplab_uint8.tflite")
    masks: dict[str, Any] = {"outputs": deeplab.graphs[0].nodes[-1].input(0).name, "labels": numbered(21)}
    yield Case(task, "21 masks in uint8, had none", deeplab, masks)
    labelled = tflite2tf.convert(deeplab, scratch / "masks.tflite", **masks).destination
    yield Case(task, "had labels, in floats", labelled, {"labels": numbered(21)[::-1], "quantization": "float"})

    task = "AudioClassifier"
    yamnet = models / "yamnet_with_metadata.tflite"
    yield Case(task, "had none", without_metadata(yamnet), {"labels": numbered(521)})
    yield Case(task, "had labels", yamnet, {"labels": numbered(521)})


def our_answer(model: Path, data: Path) -> str:
    sample = tflite2tf.run(model, data).samples[0]
    if sample.detections:
        return sample.detections[0].label
    return next(output.labels[0][0].label for output in sample.outputs.values() if output.labels)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--python", default=sys.executable, help="one that can import MediaPipe")
    arguments = parser.parse_args()
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        tone = scratch / "tone.npy"
        np.save(tone, np.sin(np.arange(15_600) * 0.2, dtype=np.float32) / 2)
        for number, case in enumerate(cases(arguments.models, scratch)):
            model = tflite2tf.convert(case.source, scratch / f"{number}.tflite", **case.options).destination
            data = tone if case.task == "AudioClassifier" else arguments.photo
            command = [arguments.python, CLIENT, case.task, model, data]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            theirs = done.stderr.splitlines()[-1:]
            if not done.returncode:
                theirs = [each["name"] for each in json.loads(done.stdout)[0][:1]]
            ours = our_answer(model, data)
            agrees = theirs == [ours]
            failures += not agrees
            print(f"{'ok' if agrees else 'FAILED':7}{case.task}, {case.title}: {theirs}, and ours {ours!r}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
