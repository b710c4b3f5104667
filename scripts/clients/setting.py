"""What the cases share: the models, the data, and the way to the clients."""

import json
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import tflite2tf
from tflite2tf.ir import Array

_SCRIPTS = Path(__file__).parents[1]


class Failure(Exception):
    """A client refuses a file, or its results are wrong."""


def require(condition: object, finding: str) -> str:
    if not condition:
        raise Failure(finding)
    return finding


def output_of(*command: str | Path) -> bytes:
    done = subprocess.run(command, capture_output=True, check=False)
    last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    require(not done.returncode, f"{Path(command[0]).name} ended with status {done.returncode}: {last_words}")
    return done.stdout


def accuracy(names: Sequence[str | None], files: Sequence[Path], least: float) -> str:
    """Requires that so many of the names are those of the files' folders."""
    share = np.mean([name == file.parent.name for name, file in zip(names, files, strict=True)])
    return require(share >= least, f"{share:.1%} of {len(files)} files get their folder's label")


class Setting(NamedTuple):
    models: Path
    data: Path
    scratch: Path
    mediapipe_python: str
    micro_python: str

    @property
    def training(self) -> Path:
        return self.data / "ants_bees/train"

    @property
    def new_photos(self) -> list[Path]:
        return sorted((self.data / "ants_bees/val").glob("*/*.jpg"))

    @property
    def other_photos(self) -> list[Path]:
        return sorted((self.data / "imagenet").glob("*.jpg"))

    def model(self, name: str) -> Path:
        found = sorted(self.models.rglob(name))
        require(found, f"{self.models} has no {name}")
        return found[0]

    def retrained_floats(self) -> Path:
        """Returns a float32 classifier of ants and bees."""
        model, destination = self.model("mobilenet_v1_f32.tflite"), self.scratch / "floats.tflite"
        return tflite2tf.retrain(model, self.training, destination, mean=127.5, std=127.5).destination

    def tuned(self, source: Path, tune: Callable[[dict[str, Array]], None], member: str | None = None) -> Path:
        """Returns what `update` writes, in the source's container, after `tune` has edited the weights."""
        exported = tflite2tf.convert(source, self.scratch / "weights.npz", member=member).destination
        with np.load(exported) as stored:
            weights = dict(stored)
        tune(weights)
        np.savez(self.scratch / "tuned.npz", **weights)
        destination = self.scratch / f"tuned{source.suffix}"
        return tflite2tf.update(source, self.scratch / "tuned.npz", destination, member=member).destination

    def in_mediapipe(self, task: str, model: Path, files: Sequence[Path]) -> list[list[dict[str, Any]]]:
        """Returns what the task finds in each file."""
        return list(
            json.loads(output_of(self.mediapipe_python, _SCRIPTS / "mediapipe_answers.py", task, model, *files))
        )

    def in_micro(self, model: Path, calls: Array) -> Array:
        """Returns the output of each call, as a row."""
        np.save(self.scratch / "calls.npy", calls)
        printed = output_of(self.micro_python, _SCRIPTS / "micro_answers.py", model, self.scratch / "calls.npy")
        return np.array(json.loads(printed))
