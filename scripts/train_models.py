"""Trains each model's export for a few steps: python scripts/train_models.py [--savedmodel] FILE...

It fails unless every weight and loss stays finite, and the loss falls. The data is noise, of which the last part is
silent or black, and the target is a blurred and weaker copy of what the model gives at first.
"""

import argparse
import runpy
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import tflite2tf
from tflite2tf.ir import Array, Signature, Value
from tflite2tf.quantization.ranges import real_range

STEPS = 20
RATE = 1e-5
# These have no gradient, or none once noise has saturated them.
LAST_OPERATORS = ("ARG_MAX", "CUSTOM:TFLite_Detection_PostProcess", "SOFTMAX")


def trainable_outputs(signature: Signature) -> list[str]:
    """Returns the tensors to cut at if the model ends in one of the `LAST_OPERATORS`, and else none."""
    makers = {value.producer for value in signature.outputs.values()}
    last = makers.pop() if len(makers) == 1 else None
    while last and last.op in ("QUANTIZE", "DEQUANTIZE"):
        last = last.input(0).producer
    if last is None or last.kind not in LAST_OPERATORS:
        return []
    values = list(signature.graph.values())
    return [f"%{values.index(value)}" for value in last.operands if value.constant is None]


def example(shape: Any, dtype: str, original: Value | None, rng: np.random.Generator) -> Array:
    """`original` is the file's input, or None for state."""
    sizes = [size or (1 if axis == 0 else 64) for axis, size in enumerate(shape)]
    if original is None:
        return np.zeros(sizes, dtype)
    data: Array
    if dtype != "float32":
        data = rng.integers(0, 2 if dtype == "bool" else 100, sizes)
    elif original.is_quantized:
        data = rng.uniform(*real_range(original)[:2], sizes)
    else:
        data = rng.uniform(-1, 1, sizes)
    data.reshape(-1)[data.size * 2 // 3 :] = 0
    return data.astype(dtype)


def losses_of(call: Callable[[], Any], variables: list[Any]) -> list[float]:
    import keras
    import tensorflow as tf

    def floats() -> list[Any]:
        return [result for result in tf.nest.flatten(call()) if result.dtype == tf.float32]

    targets = [(result + tf.roll(result, 1, -1)) / 4 for result in floats()]
    optimizer = keras.optimizers.Adam(RATE)

    def step() -> Any:
        with tf.GradientTape() as tape:
            loss = sum(tf.reduce_mean((result - target) ** 2) for result, target in zip(floats(), targets))
        pairs = zip(tape.gradient(loss, variables), variables)
        optimizer.apply_gradients([pair for pair in pairs if pair[0] is not None])
        return loss

    compiled = tf.function(step)
    return [float(compiled()) for _ in range(STEPS + 1)]


def train(path: Path, as_saved_model: bool) -> tuple[bool, str]:
    import tensorflow as tf

    key, signature = next(iter(tflite2tf.load(path).signatures.items()))
    options: dict[str, Any] = {"signature": [key], "outputs": trainable_outputs(signature), "quantization": "float"}
    if as_saved_model:
        options |= {"trainable": True, "state": "reset"}
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        conversion = tflite2tf.convert(path, Path(folder, "model" if as_saved_model else "model.py"), **options)
        feeds = {
            name: tf.constant(example(info.shape, info.dtype, signature.inputs.get(name), rng))
            for name, info in conversion.signatures[key].inputs.items()
        }
        if as_saved_model:
            model = tf.saved_model.load(str(conversion.destination))
            losses = losses_of(lambda: model.signatures[key](**feeds), list(model.trainable_variables))
        else:
            model = runpy.run_path(str(conversion.destination))["build_model"]()
            inputs = tf.nest.pack_sequence_as(model.input, list(feeds.values()))
            losses = losses_of(lambda: model(inputs, training=True), model.trainable_variables)
    is_finite = np.isfinite(losses).all() and all(np.isfinite(v.numpy()).all() for v in model.trainable_variables)
    return bool(is_finite and losses[-1] < losses[0]), f"loss {losses[0]:.6g} to {losses[-1]:.6g}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument(
        "--savedmodel", action="store_true", help="train a --trainable SavedModel, and not Keras source"
    )
    arguments = parser.parse_args()
    failures = 0
    with ProcessPoolExecutor(1, max_tasks_per_child=4) as pool:  # TensorFlow keeps every graph in memory
        for path in arguments.files:
            try:
                has_trained, detail = pool.submit(train, path, arguments.savedmodel).result()
            except Exception as error:  # noqa: BLE001 - whatever TensorFlow raises is that model's failure
                has_trained, detail = False, f"{type(error).__name__}: {error}"
            failures += not has_trained
            print(f"{'ok' if has_trained else 'FAILED':6} {path.stem}: {detail}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
