"""The speed of exports: float ones against Keras, and exact ones against LiteRT's reference kernels."""

import time
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import tflite2tf
from benchmarks.tables import Target, print_table
from tflite2tf.ir import Array

_WARM_UP_CALLS = 3
_CALLS_IN_A_TURN = 5
_LEAST_TURNS = 3


def load_signature(export: Path) -> Callable[[Mapping[str, Array]], Callable[[], Any]]:
    """Gives a function that binds the export's first signature to its inputs."""
    loaded = tf.saved_model.load(str(export))

    def bind(feeds: Mapping[str, Array]) -> Callable[[], Any]:
        key = next(
            key for key, f in loaded.signatures.items() if f.structured_input_signature[1].keys() == feeds.keys()
        )
        tensors = {name: tf.constant(data) for name, data in feeds.items()}
        return lambda: loaded.signatures[key](**tensors)

    return bind


def side_by_side(calls: list[Callable[[], Any]], seconds: float) -> list[float]:
    """The median milliseconds of each call, from short turns."""
    for call in calls * _WARM_UP_CALLS:
        call()
    times: list[list[float]] = [[] for _ in calls]
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(times[0]) < _LEAST_TURNS * _CALLS_IN_A_TURN:
        for call, taken in zip(calls, times):
            for _ in range(_CALLS_IN_A_TURN):
                start = time.perf_counter()
                call()
                taken.append(time.perf_counter() - start)
    return [1000 * median(taken) for taken in times]


def _row(name: str, ours: float, theirs: float) -> tuple[str, ...]:
    return name, f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.2f}"


def _transformer_block() -> Any:
    layers, width = keras.layers, 256
    x = keras.Input((128, width), batch_size=1)
    attended = layers.LayerNormalization()(x + layers.MultiHeadAttention(8, width // 8)(x, x))
    hidden = layers.Dense(4 * width, activation="gelu")(attended)
    return keras.Model(x, layers.LayerNormalization()(attended + layers.Dense(width)(hidden)))


def measure_float(scratch: Path) -> list[Target]:
    keras.utils.set_random_seed(0)
    models = {
        "MobileNetV2": keras.applications.MobileNetV2(
            weights=None, input_tensor=keras.Input((224, 224, 3), batch_size=1)
        ),
        "transformer block": _transformer_block(),
    }
    times = {name: _against_keras(tf, model, scratch / name) for name, model in models.items()}
    rows = ((*_row(name, ours, theirs), f"{saved:.3f}") for name, (ours, theirs, saved) in times.items())
    print_table(("Model", "Export ms", "Keras ms", "Ratio", "Keras's own SavedModel ms"), rows)
    return [Target.at_most(f"Float inference over Keras, {name}", 1.05, a / b) for name, (a, b, _) in times.items()]


def _against_keras(tf: Any, model: Any, export: Path) -> list[float]:
    rng = np.random.default_rng(0)
    for weight in model.weights:  # the converter would drop the biases and scales that start as zeros and ones
        weight.assign(weight + rng.uniform(0, 0.02, weight.shape).astype(np.float32))
    own_export = export.with_suffix(".keras_export")
    with redirect_stdout(None):
        model.export(own_export, verbose=False)
        result = tflite2tf.convert(tf.lite.TFLiteConverter.from_keras_model(model).convert(), export)
    [name] = result.signatures["serving_default"].inputs
    x = rng.standard_normal(model.input_shape, np.float32)
    original = tf.function(lambda x: model(x, training=False)).get_concrete_function(tf.constant(x))
    saved = tf.saved_model.load(str(own_export)).signatures["serving_default"]  # has the same cost for each call
    ours, tensor = load_signature(export)({name: x}), tf.constant(x)
    return side_by_side([ours, partial(original, tensor), partial(saved, tensor)], seconds=20)


def measure_exact(models: list[Path], scratch: Path) -> list[Target]:
    times = {}
    for model in filter(_is_integer, models):
        try:
            interpreter = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
            interpreter.allocate_tensors()
        except (ValueError, RuntimeError):
            print(f"LiteRT cannot load {model.name}, which is left out.\n")
        else:
            times[model.stem] = _against_litert(interpreter, model, scratch / model.stem)
    if not times:
        return []
    print_table(("Model", "Export ms", "Reference ms", "Ratio"), (_row(name, *pair) for name, pair in times.items()))
    measure = f"Exact inference over the reference kernels, median of {len(times)} integer models"
    return [Target.at_most(measure, 0.7, median(ours / theirs for ours, theirs in times.values()))]


def _is_integer(model: Path) -> bool:
    nodes = (node for node in tflite2tf.load(model).nodes() if node.op != "Const")
    return any(value.is_quantized for node in nodes for value in node.outputs)


def _against_litert(interpreter: Any, model: Path, export: Path) -> list[float]:
    rng = np.random.default_rng(0)
    inputs = {
        detail["index"]: rng.integers(0, 256, detail["shape"]).astype(detail["dtype"])
        for detail in interpreter.get_input_details()
    }

    def reference() -> None:
        for index, data in inputs.items():
            interpreter.set_tensor(index, data)
        interpreter.invoke()

    tflite2tf.convert(model, export)
    signature = next(iter(tflite2tf.load(model).signatures.values()))
    feeds = {name: inputs[value.origin.tensor] for name, value in signature.inputs.items() if value.origin}
    return side_by_side([load_signature(export)(feeds), reference], seconds=1.5)
