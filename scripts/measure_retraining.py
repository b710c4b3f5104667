"""Measures `retrain` on published models: its accuracy on new files, and its time beside a plain LiteRT loop.

python scripts/measure_retraining.py ../shared/models/apps ../shared/data/ants_bees [--seeds 10]
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import tflite2tf
from benchmarks import processes
from benchmarks.tables import print_table
from clients.sounds import write_sounds
from tflite2tf.comparing.file_accuracy import file_accuracy
from tflite2tf.containers import open_source
from tflite2tf.inputs import Fitting

_FITTINGS: dict[str, dict[str, Any]] = {
    "mobilenet_v1_uint8": {},
    "mobilenet_v1_f32": {"mean": 127.5, "std": 127.5},
    "mobilenet_v2_int8_from_torch": {"mean": [123.7, 116.3, 103.5], "std": [58.4, 57.1, 57.4]},
    "visual_wake_words_int8": {},
    "person_detect_int8": {},
    "yamnet_with_metadata": {},
}
_PLAIN_LOOP = """
import pathlib, sys, numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image
model = Interpreter(sys.argv[1])
model.allocate_tensors()
(image,), (scores,) = model.get_input_details(), model.get_output_details()
for path in pathlib.Path(sys.argv[2]).glob("*/*"):
    photo = Image.open(path).convert("RGB").resize(tuple(image["shape"][1:3]), Image.Resampling.BILINEAR)
    model.set_tensor(image["index"], np.asarray(photo)[None])
    model.invoke()
    model.get_tensor(scores["index"])
"""


def accuracy_row(model: Path, data: Path, seeds: int, destination: Path) -> list[str]:
    fitting = _FITTINGS[model.stem]
    held_back, new = [], []
    for seed in range(seeds):
        result = tflite2tf.retrain(model, data / "train", destination, force=True, seed=seed, **fitting)
        accuracy, _ = file_accuracy(open_source(destination.read_bytes()), data / "val", Fitting.checked(**fitting))
        assert accuracy is not None
        held_back.append(result.accuracy)
        new.append(accuracy)
    shares = [each.share for each in new]
    spread = f"{sum(shares) / seeds:.1%}, from {min(shares):.1%} to {max(shares):.1%}"
    return [f"`{model.stem}`", str(held_back[0]), str(new[0]), spread]


def measure_accuracy(models: Path, photos: Path, seeds: int, scratch: Path) -> None:
    sounds = scratch / "sounds"
    write_sounds(sounds / "train", (20, 8, 14, 20), 22_050, seed=0)
    write_sounds(sounds / "val", (25, 25, 25, 25), 44_100, seed=1)
    rows = [
        accuracy_row(models / f"{name}.tflite", sounds if "yamnet" in name else photos, seeds, scratch / "new.tflite")
        for name in _FITTINGS
    ]
    print_table(("Model", "Held back", "New files", f"New files, over {seeds} seeds"), rows)


def measure_time(model: Path, photos: Path, scratch: Path) -> None:
    retrain = processes.tflite2tf("retrain", model, "--data", photos, "-o", scratch / "new.tflite", "--force")
    ours, plain = processes.interleaved([retrain, [sys.executable, "-c", _PLAIN_LOOP, model, photos]], runs=7)
    print_table(("", *processes.COLUMNS), [("retrain", *ours.cells()), ("plain loop", *plain.cells())])
    print(f"{ours.wall / plain.wall:.2f} times; {os.cpu_count()} CPUs, load average {os.getloadavg()[0]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path)
    parser.add_argument("photos", type=Path, help="with class folders in `train` and `val`")
    parser.add_argument("--seeds", type=int, default=1, help="choices of held-back files; 0 measures only the time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tflite2tf-") as scratch:
        if arguments.seeds:
            measure_accuracy(arguments.models, arguments.photos, arguments.seeds, Path(scratch))
        measure_time(arguments.models / "mobilenet_v1_uint8.tflite", arguments.photos / "train", Path(scratch))


if __name__ == "__main__":
    main()
