"""Reads a tuned Keras model's weights, and compares the rest with another model. This runs in the worker."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import keras
import numpy as np

from tflite2tf.ir import Array
from tflite2tf.text.quoting import quoted

_IDLE_SETTING = re.compile(
    r".*_(initializer|regularizer|constraint)|.*dropout|seed|trainable|training|dtype|name|build_config|shared_object_id"
)
_NOISE = (keras.layers.Dropout, keras.layers.GaussianDropout, keras.layers.GaussianNoise, keras.layers.AlphaDropout)


class _Negated(NamedTuple):
    tensor: Hashable


def weights_by_path(model: Any) -> dict[str, Array]:
    """Returns the weights under the paths that they have in a newly built model. Loading changes some paths."""
    arrays = {}
    pending = [(layer.name, layer) for layer in model.layers]
    for path, layer in pending:
        pending += [(f"{path}/{inner.name}", inner) for inner in layer._layers]
        for weight in (*layer._trainable_variables, *layer._non_trainable_variables):
            arrays[f"{path}/{weight.name}"] = np.asarray(keras.ops.convert_to_numpy(weight))
    return arrays


def first_difference(fresh: Any, tuned: Any) -> str | None:
    """Describes the first difference in anything but the weights, and the settings that only matter in training."""
    if not getattr(tuned, "_nodes_by_depth", None):
        return "it is not a functional model"
    numbers: dict[Hashable, int] = {}
    (ours, our_outputs), (theirs, their_outputs) = (_numbered(model, numbers) for model in (fresh, tuned))
    for number, operation in theirs.items():
        if number not in ours:
            return _describe(operation, {layer.name: layer for layer in fresh.layers}.get(operation.name))
    if missing := [operation for number, operation in ours.items() if number not in theirs]:
        return f"it lacks {_label(missing[0])}"
    return None if our_outputs == their_outputs else "it has other outputs"


def _numbered(model: Any, numbers: dict[Hashable, int]) -> tuple[dict[int, Any], list[Hashable]]:
    """Numbers the model's calls. Two get one number if they do the same to tensors that were computed alike."""
    tensors: dict[int, Hashable] = {}
    operations = {}
    for node in _calls(model):
        operation = node.operation
        if isinstance(operation, (*_NOISE, keras.layers.Identity)):
            tensors.update((id(y), tensors[id(x)]) for x, y in zip(node.input_tensors, node.outputs))
        elif type(operation).__name__ == "Negative":
            tensors[id(node.outputs[0])] = _Negated(tensors[id(node.input_tensors[0])])
        else:
            for step in _steps(model, node, tensors, numbers):
                number = numbers.setdefault(step, len(numbers))
                operations[number] = operation
            tensors.update((id(tensor), (number, index)) for index, tensor in enumerate(node.outputs))
    return operations, [tensors[id(tensor)] for tensor in model.outputs]


def _steps(model: Any, node: Any, tensors: dict[int, Hashable], numbers: dict[Hashable, int]) -> Iterator[Hashable]:
    """Yields what a call does, in one form for the several ways in which an export may say a clamp or a sum."""
    operation = node.operation
    kind = type(operation).__name__
    operands = [_plain(operand, tensors) for operand in _operands(node)]
    if kind == "Clip":
        raised = ("Maximum", operands[0], _plain(operation.x_min, tensors))
        yield raised
        yield "Minimum", (numbers[raised], 0), _plain(operation.x_max, tensors)
    elif kind in ("Maximum", "Minimum"):
        yield kind, *operands
    elif kind == "Subtract" and isinstance(operands[-1], _Negated):
        yield "Add", frozenset(Counter([operands[0], operands[-1].tensor]).items())
    elif kind == "Add":
        yield "Add", frozenset(Counter(operands).items())
    else:
        place = [id(x) for x in model.inputs].index(id(node.outputs[0])) if node.is_input else None
        name = operation.name if getattr(operation, "weights", None) else ""  # Keras numbers the others anew
        yield kind, name, place, _settings(operation), _plain([node.arguments.args, node.arguments.kwargs], tensors)


def _operands(node: Any) -> list[Any]:
    """Lists a call's arguments, which a layer that merges tensors gets as one list."""
    arguments = [*node.arguments.args, *node.arguments.kwargs.values()]
    if len(arguments) == 1 and isinstance(arguments[0], list | tuple):
        return list(arguments[0])
    return arguments


def _calls(model: Any) -> Iterator[Any]:
    for depth in sorted(model._nodes_by_depth, reverse=True):
        yield from model._nodes_by_depth[depth]


def _settings(operation: Any) -> Any:
    config = operation.get_config()
    if isinstance(operation, keras.layers.InputLayer):
        config = {"shape": config["batch_shape"][1:], "type": config["dtype"]}
    elif not isinstance(operation, keras.Layer):
        config["type"] = config.get("dtype")  # such as that of a cast
    return _plain(config, {})


def _plain(value: Any, tensors: dict[int, Hashable]) -> Hashable:
    """Returns a form of the value that saving and loading do not change."""
    if isinstance(value, keras.KerasTensor):
        return tensors[id(value)]
    if isinstance(value, dict):
        kept = (key for key in sorted(value) if value[key] is not None and not _IDLE_SETTING.fullmatch(key))
        return tuple((key, _plain(value[key], tensors)) for key in kept)
    if isinstance(value, list | tuple):
        return tuple(_plain(item, tensors) for item in value)
    if isinstance(value, float | np.generic | np.ndarray) or keras.ops.is_tensor(value):
        array = np.asarray(keras.ops.convert_to_numpy(value) if keras.ops.is_tensor(value) else value)
        if array.shape:
            return array.shape, array.astype(float).tobytes()
        return repr(array.astype("float32").item() if array.dtype.kind == "f" else array.item())
    return repr(value)


def _label(operation: Any) -> str:
    kind = "layer" if isinstance(operation, keras.Layer) else "operation"
    return f"the {kind} {quoted(operation.name)} ({type(operation).__name__})"


def _describe(operation: Any, namesake: Any) -> str:
    if namesake is None or type(namesake).__name__ != type(operation).__name__:
        return f"the original does not have {_label(operation)} at that place"
    ours, theirs = dict(_settings(namesake)), dict(_settings(operation))
    changed = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
    if not changed:
        return f"{_label(operation)} has other inputs"
    key = changed[0]
    now, before = (layer.get_config().get(key) for layer in (operation, namesake))
    if max(len(repr(now)), len(repr(before))) < 40 and now != before:
        return f"{_label(operation)} has {key}={now!r}, not {before!r}"
    return f"{_label(operation)} has another {key}"
