"""Fine-tunes a .tflite classifier with Keras, and writes the tuned weights into a copy of the file.

    python examples/fine_tune.py [example.tflite [tuned.tflite]]

The model takes one input and gives class probabilities. Put your own data in `training_data`.
"""

import argparse
import tempfile
from pathlib import Path

import keras
import numpy as np

import tflite2tf


def training_data(shape, classes):
    """A stand-in for a data set: each class is a pattern of its own, under noise."""
    rng = np.random.default_rng(0)
    patterns, labels = rng.uniform(-1, 1, (classes, *shape)), np.arange(64) % classes
    return (patterns[labels] + rng.normal(0, 0.2, (len(labels), *shape))).astype("float32"), labels


def fine_tune(source: Path, destination: Path, scratch: Path) -> None:
    model = keras.saving.load_model(tflite2tf.convert(source, scratch / "model.keras").destination)
    model.compile(keras.optimizers.Adam(1e-4), "sparse_categorical_crossentropy")

    examples, labels = training_data(model.input.shape[1:], model.output.shape[-1])
    print(f"Loss before: {model.evaluate(examples, labels, verbose=0):.4f}")
    model.fit(examples, labels, batch_size=4, epochs=40, verbose=0)
    print(f"Loss after: {model.evaluate(examples, labels, verbose=0):.4f}")

    model.save(scratch / "tuned.keras")
    result = tflite2tf.update(source, scratch / "tuned.keras", destination)
    print(f"Wrote {destination}, which is {result.outputs[0].difference} from the tuned model", *result.warnings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Fine-tunes a .tflite classifier.")
    parser.add_argument("source", nargs="?", type=Path, help="by default, the model of make_model.py")
    parser.add_argument("destination", nargs="?", type=Path, default=Path("tuned.tflite"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        source = arguments.source or Path(scratch, "example.tflite")
        if arguments.source is None:
            from make_model import make_model

            source.write_bytes(make_model())
        fine_tune(source, arguments.destination, Path(scratch))
