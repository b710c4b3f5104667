"""Each command, as a process and as a call, beside the least that it could cost. All figures are CPU time."""

import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import psutil
from PIL import Image

import tflite2tf as api
from benchmarks import floors
from benchmarks.processes import Command, interleaved, tflite2tf
from benchmarks.running import smallest_and_largest
from benchmarks.tables import Target, print_table

_PHOTOS = 50  # of each class
_CLASSES = {"red": (1, 0.5, 0.5), "blue": (0.5, 0.5, 1)}
_UPDATED_MODEL = "mobilenet_v1_uint8"


class _Job(NamedTuple):
    command: Command
    call: Callable[[], object]
    floor: partial[None]  # of a function in `floors`

    def processes(self, runs: int) -> list[float]:
        """Returns the seconds of the command, and of a script that does what the floor does."""
        script = [sys.executable, floors.__file__, self.floor.func.__name__, *self.floor.args]
        return [usage.cpu for usage in interleaved([self.command, script], runs)]

    def calls(self, runs: int) -> list[float]:
        turns = [(_seconds(self.call), _seconds(self.floor)) for _ in range(runs)]
        return [median(side) for side in zip(*turns)]


def _seconds(job: Callable[[], object]) -> float:
    """Counts the processes of the runtimes too, which live on from call to call."""

    def clock() -> float:
        children = psutil.Process().children(recursive=True)
        ended = psutil.Process().cpu_times()
        living = sum(sum(child.cpu_times()[:2]) for child in children)
        return float(time.process_time() + living + ended.children_user + ended.children_system)

    start = clock()
    with redirect_stdout(None):
        job()
    return clock() - start


def _write_classes(folder: Path) -> Path:
    """Writes JPEGs of smooth noise, tinted by their class."""
    rng = np.random.default_rng(0)
    for name, tint in _CLASSES.items():
        (folder / name).mkdir(parents=True)
        for number in range(_PHOTOS):
            noise = Image.fromarray((rng.integers(0, 256, (48, 64, 3)) * tint).astype(np.uint8))
            noise.resize((500, 375), Image.Resampling.BICUBIC).save(folder / name / f"{number}.jpg", quality=90)
    return folder


def _update_job(model: Path, scratch: Path) -> _Job:
    """The tuned model is the Keras export, with every weight moved by about a hundredth."""
    import keras

    tuned, written = scratch / "tuned.keras", scratch / "updated.tflite"
    network = keras.saving.load_model(api.convert(model, scratch / "export.keras", force=True).destination)
    rng = np.random.default_rng(0)
    for weight in network.trainable_weights:
        weight.assign(weight.numpy() * rng.normal(1, 0.01, weight.shape).astype(np.float32))
    network.save(tuned)
    return _Job(
        tflite2tf("update", model, tuned, "-o", written, "--force"),
        partial(api.update, model, tuned, written, force=True),
        partial(floors.load_in_keras, tuned),
    )


def _jobs(model: Path, photos: Path, scratch: Path) -> dict[str, _Job]:
    saved = api.convert(model, scratch / "saved", force=True).destination
    floats = api.convert(model, scratch / "floats.tflite", quantization="float", force=True).destination
    small = api.quantize(floats, scratch / "int8.tflite", data=photos, mean=0, std=255, force=True).destination
    new = scratch / "new.tflite"
    fitted: Command = ["--data", photos, "--mean", "0", "--std", "255"]
    return {
        "inspect": _Job(tflite2tf("inspect", model), partial(api.inspect, model), partial(floors.parse, model)),
        "convert": _Job(
            tflite2tf("convert", model, "-o", saved, "--force"),
            partial(api.convert, model, saved, force=True),
            partial(floors.parse_and_copy, model, scratch / "copy"),
        ),
        "validate": _Job(
            tflite2tf("validate", model, saved),
            partial(api.validate, model, saved),
            partial(floors.call_both, model, saved),
        ),
        "run": _Job(
            tflite2tf("run", model, *fitted),
            partial(api.run, model, photos, mean=0, std=255),
            partial(floors.classify, photos, model),
        ),
        "compare": _Job(
            tflite2tf("compare", floats, small, *fitted),
            partial(api.compare, floats, small, data=photos, mean=0, std=255),
            partial(floors.classify, photos, floats, small),
        ),
        "quantize": _Job(
            tflite2tf("quantize", floats, "-o", small, "--force", *fitted),
            partial(api.quantize, floats, small, data=photos, mean=0, std=255, force=True),
            partial(floors.classify, photos, floats, small),
        ),
        "retrain": _Job(
            tflite2tf("retrain", model, "-o", new, "--force", *fitted),
            partial(api.retrain, model, photos, new, mean=0, std=255, force=True),
            partial(floors.classify, photos, model),
        ),
        "update": _update_job(model, scratch),
    }


def measure(models: list[Path], runs: int, scratch: Path) -> list[Target]:
    """On the smallest and the largest classifier of photos. A call is timed once its runtimes are loaded."""
    photos = _write_classes(scratch / "photos")
    rows = []
    for number, model in enumerate(smallest_and_largest(models)):
        folder = scratch / model.stem
        folder.mkdir()
        for name, job in _jobs(model, photos, folder).items():
            if number == 0:
                job.calls(1)
            cells = [name, model.stem]
            for ours, floor in (job.processes(runs), job.calls(runs)):
                cells += [f"{ours:.2f}", f"{floor:.2f}", f"{ours / floor:.1f}×"]
            rows.append(cells)
    print_table(("Command", "Model", "Process s", "Script s", "Ratio", "Call s", "Function s", "Ratio"), rows)
    return []


def measure_update(models: list[Path], runs: int, scratch: Path) -> list[Target]:
    targets = []
    for model in models:
        if model.stem == _UPDATED_MODEL:
            ours, floor = _update_job(model, scratch).processes(runs)
            title = f"`update` of {model.stem}, over {floor:.1f} s to import Keras and load the file"
            targets.append(Target.at_most(title, 1.3, ours / floor))
    return targets
