"""`run` on a folder of photos, beside a plain LiteRT loop that reads the same files."""

import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

import tflite2tf as api
from benchmarks import plain_loop
from benchmarks.processes import Command, interleaved, tflite2tf
from benchmarks.tables import Target, print_table

_PHOTOS = 500
_PHOTO_SIZE = (500, 375)  # ImageNet's most common
_LIMIT = 1.3


def write_photos(folder: Path) -> Path:
    """Writes JPEGs of smooth noise, which take about as many bytes as photos do."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    for number in range(_PHOTOS):
        noise = Image.fromarray(rng.integers(0, 256, (48, 64, 3), np.uint8))
        noise.resize(_PHOTO_SIZE, Image.Resampling.BICUBIC).save(folder / f"{number}.jpg", quality=90)
    return folder


def smallest_and_largest(models: list[Path]) -> list[Path]:
    """Returns those two of the classifiers of colour photos, by the pixels that they take and then by their size."""
    costs = {}
    for path in models:
        signature, *others = api.load(path).signatures.values()
        shapes = [value.shape or () for value in (*signature.inputs.values(), *signature.outputs.values())]
        if not others and list(map(len, shapes)) == [4, 2] and 3 in (shapes[0][1], shapes[0][3]):
            costs[path] = shapes[0][2], path.stat().st_size
    ordered = sorted(costs, key=costs.__getitem__)
    return list(dict.fromkeys(ordered[:1] + ordered[-1:]))


def _seconds(jobs: list[Callable[[], object]], runs: int) -> list[float]:
    """Returns each job's median. They take turns, so that a change in the machine's load falls on all alike."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(runs):
        for job, each in zip(jobs, times):
            start = time.perf_counter()
            with redirect_stdout(None):
                job()
            each.append(time.perf_counter() - start)
    return list(map(median, times))


def measure(models: list[Path], runs: int, scratch: Path) -> list[Target]:
    photos = write_photos(scratch / "photos")
    rows, targets = [], []
    for model in smallest_and_largest(models):
        loop: Command = [sys.executable, plain_loop.__file__, model, photos]
        command, script = interleaved([tflite2tf("run", model, "--data", photos), loop], runs)
        call, function = _seconds([partial(api.run, model, photos), partial(plain_loop.classify, model, photos)], runs)
        seconds = command.wall, script.wall, command.cpu, script.cpu, call, function
        rows.append((model.stem, *(f"{each:.2f}" for each in seconds)))
        title = f"`run` on {_PHOTOS} photos over a plain loop, {model.stem}"
        targets.append(Target.at_most(f"{title}, command", _LIMIT, command.wall / script.wall))
        targets.append(Target.at_most(f"{title}, Python", _LIMIT, call / function))
    print_table(("Model", "`run` s", "Script s", "`run` CPU s", "Script CPU s", "`run()` s", "Function s"), rows)
    return targets
