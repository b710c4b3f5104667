"""Makes a float .tflite of any Keras model, with TFLiteConverter. This runs in the worker, on TensorFlow."""

from pathlib import Path
from typing import Any, TypeAlias

import keras
import numpy as np

from tflite2tf.ir import Array, dims

_Shape: TypeAlias = tuple[int | None, ...]


def write_tflite(model: Any, shapes: list[_Shape], destination: Path) -> tuple[list[str], list[str]]:
    """Returns the names of the model's inputs and outputs. The file's signature has their positions for names.

    A size that the model leaves free is taken from one of the `shapes` that fits.
    """
    import tensorflow as tf

    def serve(*inputs: Any) -> dict[str, Any]:
        return {str(position): output for position, output in enumerate(_results(model, list(inputs)))}

    specs = [
        tf.TensorSpec(_concrete(tuple(tensor.shape), shapes), tensor.dtype, f"input_{position}")
        for position, tensor in enumerate(model.inputs)
    ]
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serving_default", serve, specs)
    folder = str(destination.with_suffix(".saved_model"))
    archive.write_out(folder, verbose=False)
    converter = tf.lite.TFLiteConverter.from_saved_model(folder)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    destination.write_bytes(converter.convert())
    graph = _functional(model)
    return _names(graph._inputs_struct), _names(graph._outputs_struct)


def outputs_of(model: Any, feeds: list[Array]) -> list[Array]:
    """Returns the outputs in the order of `write_tflite`."""
    return [np.asarray(keras.ops.convert_to_numpy(tensor)) for tensor in _results(model, feeds)]


def _functional(model: Any) -> Any:
    return model._functional if isinstance(model, keras.Sequential) else model


def _results(model: Any, inputs: list[Any]) -> list[Any]:
    packed = keras.tree.pack_sequence_as(_functional(model)._inputs_struct, inputs)
    return list(keras.tree.flatten(model(packed, training=False)))


def _concrete(own: _Shape, shapes: list[_Shape]) -> _Shape:
    """A free batch becomes 1, since the converter would spell it with operators that compute shapes."""
    fitting = next((shape for shape in shapes if dims.compatible(own, shape)), own)
    sizes = [size or other for size, other in zip(own, fitting)]
    return (sizes[0] or 1, *sizes[1:]) if sizes else ()


def _names(tensors: Any) -> list[str]:
    """Returns each tensor's key in a dict, or else the name of the layer that gives it."""
    found = keras.tree.flatten_with_path(tensors)
    return [path[-1] if path and isinstance(path[-1], str) else _layer_name(tensor) for path, tensor in found]


def _layer_name(tensor: Any) -> str:
    operation, _, position = tensor._keras_history
    if isinstance(operation, keras.Model) and getattr(operation, "outputs", None):
        return _layer_name(operation.outputs[position])
    return str(operation.name)
