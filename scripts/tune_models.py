"""Follows the recipe of docs/update.md on a classifier of photos, and scores the tuned model and the updated file.

    python scripts/tune_models.py MODEL PHOTOS --classes 311,310 [--rates 1e-5,1e-4] [--quantization fake-quant]
    python scripts/tune_models.py MODEL PHOTOS --new-head

PHOTOS has the folders `train` and `val`, each with a subfolder for each class. `--classes` gives the model's output for
each of those, in sorted order. `--new-head` replaces the last layer by one for those classes, trains that alone, and
then the whole model at each rate but 0. It fails if a file scores over 3 points less than its tuned model.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

import tflite2tf
from tflite2tf.inputs import Fitting, read_calls
from tflite2tf.ir import Array, Model

MOST_POINTS_LOST = 3


def examples(model: Model, folder: Path, classes: list[int], fitting: Fitting) -> tuple[Array, Array]:
    """Returns the photos as the real numbers that the model takes, and their labels."""
    [(key, signature)] = model.signatures.items()
    [(name, fed)] = signature.inputs.items()
    photos, labels = [], []
    for label, subfolder in zip(classes, sorted(folder.iterdir()), strict=True):
        calls = read_calls(subfolder, model, fitting).calls[key]
        photos += [call[name] for call in calls]
        labels += [label] * len(calls)
    stacked = np.concatenate(photos)
    return fed.quantization.dequantize(stacked) if fed.quantization else stacked, np.array(labels)


def tune(model: Any, photos: Array, labels: Array, rate: float, epochs: int) -> None:
    softmax = [layer for layer in model.layers if isinstance(layer, keras.layers.Softmax)]
    trainee = keras.Model(model.input, softmax[-1].input) if softmax else model
    trainee.compile(keras.optimizers.Adam(rate), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    trainee.fit(photos, labels, batch_size=16, epochs=epochs, verbose=0)


def with_new_head(model: Any, photos: Array, labels: Array) -> Any:
    """Returns the model with a last layer for these labels, which is fitted to the frozen features."""
    last = [layer for layer in model.layers if layer.weights][-1]
    backbone = keras.Model(model.input, keras.layers.Flatten(name="new_features")(last.input))
    head = keras.layers.Dense(int(labels.max()) + 1, name="new_head")
    trainee = keras.Sequential([head])
    trainee.compile(keras.optimizers.Adam(1e-3), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    trainee.fit(backbone.predict(photos, verbose=0), labels, batch_size=16, epochs=30, verbose=0)
    return keras.Model(model.input, keras.layers.Softmax(name="new_scores")(head(backbone.output)))


def accuracy(scores: Array, labels: Array) -> float:
    return float(100 * np.mean(scores.reshape(len(labels), -1).argmax(axis=1) == labels))


def list_of(kind: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda text: [kind(part) for part in text.split(",")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("photos", type=Path)
    classes = parser.add_mutually_exclusive_group(required=True)
    classes.add_argument("--classes", type=list_of(int))
    classes.add_argument("--new-head", action="store_true")
    parser.add_argument("--rates", type=list_of(float), default=[1e-5, 3e-5, 1e-4])
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--quantization", default="float")
    parser.add_argument("--mean", type=list_of(float))
    parser.add_argument("--std", type=list_of(float))
    arguments = parser.parse_args()
    original, fitting = tflite2tf.load(arguments.model), Fitting.checked(arguments.mean, arguments.std)
    names = sorted(folder.name for folder in (arguments.photos / "train").iterdir())
    numbers = arguments.classes or list(range(len(names)))
    training, (photos, labels) = (
        examples(original, arguments.photos / part, numbers, fitting) for part in ("train", "val")
    )
    request: dict[str, Any] = {"data": training[0], "labels": names} if arguments.new_head else {}
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        export, tuned = Path(folder, "model.keras"), Path(folder, "tuned.keras")
        tflite2tf.convert(arguments.model, export, quantization=arguments.quantization)
        for rate in arguments.rates:
            keras.utils.set_random_seed(0)
            model = keras.saving.load_model(export)
            if arguments.new_head:
                model = with_new_head(model, *training)
            if rate:
                tune(model, *training, rate, arguments.epochs)
            model.save(tuned)
            new = tflite2tf.update(
                arguments.model, tuned, Path(folder, "new.tflite"), force=True, **request
            ).destination
            [scores] = tflite2tf.run(new, photos).outputs.values()
            in_keras, in_litert = accuracy(model.predict(photos, verbose=0), labels), accuracy(scores, labels)
            failures += in_litert < in_keras - MOST_POINTS_LOST
            print(
                f"{arguments.model.stem} at {rate:g}: {in_keras:.1f}% in Keras, {in_litert:.1f}% in LiteRT", flush=True
            )
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
