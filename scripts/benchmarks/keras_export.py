"""Keras models sent through TFLiteConverter and back: their layers, their TFLite operators and their speed."""

import runpy
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import tflite2tf
from benchmarks.inference import side_by_side
from benchmarks.tables import Target, print_table

_APPLICATIONS = ("MobileNetV2", "MobileNetV3Small", "EfficientNetB0", "ResNet50", "ConvNeXtTiny")
_WITH_KERNELS = ("Conv1D", "Conv2D", "DepthwiseConv1D", "DepthwiseConv2D", "Dense")


class _Counts(NamedTuple):
    kernels: int  # convolution and dense layers
    operations: int
    operators: int  # of its .tflite
    milliseconds: float


def _sequence_model(keras: Any, is_bidirectional: bool) -> Any:
    layers, steps = keras.layers, keras.Input((64, 32))
    if is_bidirectional:
        x = layers.Bidirectional(layers.LSTM(64))(steps)
    else:
        x = layers.GRU(64)(layers.MaxPooling1D()(layers.Conv1D(64, 5, padding="same", activation="relu")(steps)))
    return keras.Model(steps, layers.Dense(10, "softmax")(x))


def models(keras: Any) -> dict[str, Callable[[], Any]]:
    builders = {name: partial(getattr(keras.applications, name), weights=None) for name in _APPLICATIONS}
    sequences = {"Conv1D and GRU": False, "Bidirectional LSTM": True}
    return {**builders, **{name: partial(_sequence_model, keras, kind) for name, kind in sequences.items()}}


def _operations(model: Any) -> Iterator[Any]:
    for operation in model.operations if hasattr(model, "operations") else model.layers:
        is_nested = hasattr(operation, "layers") and hasattr(operation, "inputs")
        yield from (
            (op for op in _operations(operation) if "Input" not in type(op).__name__) if is_nested else [operation]
        )


def to_tflite(tf: Any, model: Any, folder: Path) -> bytes:
    """With a batch of one, without which recurrent layers need Flex ops."""
    model.export(str(folder), verbose=False, input_signature=[tf.TensorSpec((1, *model.input.shape[1:]))])
    return bytes(tf.lite.TFLiteConverter.from_saved_model(str(folder)).convert())


def _round_trip(tf: Any, original: Any, scratch: Path) -> list[_Counts]:
    rng = np.random.default_rng(0)  # as if trained: a converter drops scales of one and offsets of zero
    original.set_weights([w + rng.uniform(0, 0.01, w.shape).astype(w.dtype) for w in original.get_weights()])
    first = to_tflite(tf, original, scratch / "original")
    tflite2tf.convert(first, scratch / "model.py")
    recovered = runpy.run_path(str(scratch / "model.py"))["build_model"]()
    files = (first, to_tflite(tf, recovered, scratch / "recovered"))
    x = tf.constant(rng.uniform(0, 1, (1, *(size or 224 for size in original.input.shape[1:]))), "float32")
    times = side_by_side([partial(tf.function(model), x) for model in (original, recovered)], 10)
    return [
        _Counts(
            sum(type(operation).__name__ in _WITH_KERNELS for operation in _operations(model)),
            len(list(_operations(model))),
            sum(node.op != "Const" for node in tflite2tf.load(file).nodes()),
            milliseconds,
        )
        for model, file, milliseconds in zip((original, recovered), files, times)
    ]


def measure(scratch: Path) -> list[Target]:
    import keras
    import tensorflow as tf

    found = {name: _round_trip(tf, build(), scratch / name) for name, build in models(keras).items()}
    header = ("Before, after", "Convolution and dense layers", "Operations", "TFLite operators", "Milliseconds")
    print_table(header, ((name, *(f"{a:.4g}, {b:.4g}" for a, b in zip(*pair))) for name, pair in found.items()))
    ratios = _Counts(*np.max([np.divide(after, before) for before, after in found.values()], axis=0))
    unequal = sum(before.kernels != after.kernels for before, after in found.values())
    return [
        Target.at_most("Recovered Keras models with another number of convolution and dense layers", 0, unequal, ""),
        Target.at_most("Their operations, against the original's, worst", 1, ratios.operations),
        Target.at_most("Their TFLite operators, against the original's, worst", 1.05, ratios.operators),
        Target.at_most("Their time, against the original's, worst", 1.05, ratios.milliseconds),
    ]
