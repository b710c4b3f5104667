"""Converts and validates the models in some folders, and fails on anything but a pass or a listed exception.

    python scripts/validate_models.py FOLDER... [--all-formats FOLDER [--part N/PARTS]]

Each model is validated as a SavedModel. Those in the folder of `--all-formats` are validated in every other format too;
with `--part`, only in a share of those, which rotates as N grows.
"""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import tflite2tf
from tflite2tf.backends import DEFAULT_FORMAT, FORMATS, backend_of

# LiteRT's Python package lacks their Flex or custom ops.
WITHOUT_REFERENCE = {"litert_multi_add_flex", "litert_softplus_flex", "mediapipe_face_landmark_attention"}
# The models that a format refuses, with the reason that it must give.
REFUSED = {("ssd_mobilenet_uint8", "keras"): "a layer class of its own"}
# Published models that are validated again, with these options.
FURTHER_OPTIONS: dict[str, list[dict[str, Any]]] = {
    "conformer_from_torch": [{"batch": "dynamic"}],
    "dtln_lstm_int8": [{"quantization": "float"}],
    "keyword_spotting_dynamic_range": [{"quantization": "float"}],
    "mediapipe_face_detection_f16": [{"batch": "dynamic"}],
    "mnist_lstm_f32": [{"batch": 3}],
    "mobilenet_v1_uint8": [{"quantization": "float"}, {"batch": 2}],
    "resnet8_int8": [{"quantization": "float", "batch": "dynamic"}, {"quantization": "fake-quant"}],
    "yamnet_with_metadata": [{"batch": "dynamic"}],
}


class Job(NamedTuple):
    model: Path
    format: str
    options: dict[str, Any]


def check(job: Job) -> tuple[str, str]:
    """Returns the verdict, or "refused", and its reason."""
    with tempfile.TemporaryDirectory() as folder:
        export = Path(folder, "model" + FORMATS[job.format].suffix)
        try:
            tflite2tf.convert(job.model, export, format=job.format, **job.options)
            result = tflite2tf.validate(job.model, export)
        except tflite2tf.Tflite2tfError as error:
            return "refused", str(error)
    return result.verdict, result.reason


def is_expected(job: Job, verdict: str, reason: str) -> bool:
    if refusal := REFUSED.get((job.model.stem, job.format)):
        return verdict == "refused" and refusal in reason
    if job.model.stem in WITHOUT_REFERENCE and verdict == "not validated":
        return "there is no reference" in reason
    return verdict in ("match", "drift")


def models_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.tflite"))


def jobs_in_other_formats(folder: Path) -> list[Job]:
    """Returns a job for each model in each format that can be run, with a model's signatures apart where need be."""
    formats = [each for each in FORMATS.values() if each is not DEFAULT_FORMAT and backend_of(each).session_class()]
    jobs = []
    for model in models_in(folder):
        keys = list(tflite2tf.load(model).signatures)
        for format in formats:
            choices = [{"signature": key} for key in keys] if format.has_one_signature and len(keys) > 1 else [{}]
            jobs += [Job(model, format.name, options) for options in choices]
    return jobs


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    parser.add_argument("--all-formats", type=Path, metavar="FOLDER")
    parser.add_argument("--part", default="0/1", metavar="N/PARTS")
    arguments = parser.parse_args(argv)
    jobs = [
        Job(model, DEFAULT_FORMAT.name, options)
        for folder in arguments.folders
        for model in models_in(folder)
        for options in [{}, *FURTHER_OPTIONS.get(model.stem, [])]
    ]
    if arguments.all_formats:
        turn, parts = map(int, arguments.part.split("/"))
        jobs += jobs_in_other_formats(arguments.all_formats)[turn % parts :: parts]
    verdicts: Counter[str] = Counter()
    failures = 0
    with ProcessPoolExecutor(2) as pool:
        for job, (verdict, reason) in zip(jobs, pool.map(check, jobs)):
            verdicts[verdict] += 1
            mark = "" if is_expected(job, verdict, reason) else "UNEXPECTED "
            failures += bool(mark)
            if mark or verdict != "match":
                print(f"{mark}{job.model.name} as {job.format} {job.options or ''}: {verdict}: {reason}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()) + f"; {failures} unexpected")
    return int(not verdicts["match"] or bool(failures))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
