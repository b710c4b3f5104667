"""Runs in a child process, on the Keras back end that its environment names."""

import inspect
import runpy
import sys
from collections import Counter
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import keras
import numpy as np

from tflite2tf.backends.keras.architecture import first_difference, weights_by_path
from tflite2tf.backends.keras.converting import outputs_of, write_tflite
from tflite2tf.ir import Array

_loaded: dict[str, Any] = {}

# Whatever the user's keras.json says, since a source may leave these to it.
keras.config.set_floatx("float32")
keras.config.set_dtype_policy("float32")
keras.config.set_image_data_format("channels_last")
sys.setrecursionlimit(100_000)  # for a part of a deep model, which has no waypoints


def _build(source: str, **arguments: Any) -> Any:
    return runpy.run_path(source)["build_model"](**arguments)


def save(source: str, destination: str) -> None:
    keras.backend.clear_session(free_memory=False)  # operations are numbered from the start again
    _build(source).save(destination)
    keras.saving.load_model(destination)  # not all that Keras saves comes back


def _open(path: str) -> Any:
    if not path.endswith(".keras"):
        return _build(path)
    if keras.saving.get_registered_object("Custom>Weight") is None:  # a source's model may have been saved with it
        template = (files(__package__) / "templates" / "Weight.txt").read_text()
        exec(template, {"__name__": __name__, "keras": keras, "layers": keras.layers, "ops": keras.ops})
    return keras.saving.load_model(path, compile=False)


def tuned_weights(path: str, fresh_source: str) -> tuple[str | None, bool, dict[str, Array]]:
    """Returns how it differs from a fresh conversion, whether it has that one's ranges, and its weights by path."""
    fresh = _build(fresh_source, weights=None)  # first, as it registers the classes that a saved model may need
    try:
        tuned = _open(path)
    except ValueError:  # the weights do not fit a source whose layers have changed, and that says more
        if path.endswith(".keras") or not (difference := first_difference(fresh, _build(path, weights=None))):
            raise
        return difference, True, {}
    difference = first_difference(fresh, tuned)
    if difference and _is_without_ranges(tuned, fresh_source):
        return None, False, weights_by_path(tuned)
    return difference, True, weights_by_path(tuned)


def _is_without_ranges(model: Any, source: str) -> bool:
    """Tells whether the model is what this source builds with `ranges=False`."""
    build_model = runpy.run_path(source)["build_model"]
    has_ranges = "ranges" in inspect.signature(build_model).parameters
    return has_ranges and not first_difference(build_model(weights=None, ranges=False), model)


def to_tflite(path: str, fresh_source: str | None, shapes: list[Any], destination: Path) -> tuple[list[str], list[str]]:
    """Does what `write_tflite` does, and keeps the model for `call_converted`."""
    if fresh_source is not None:
        runpy.run_path(fresh_source)  # which registers the classes that a saved model may need
    model = _loaded["converted"] = _open(path)
    return write_tflite(model, shapes, destination)


def call_converted(feeds: list[Array]) -> list[Array]:
    return outputs_of(_loaded["converted"], feeds)


def weights(path: str) -> dict[str, Array]:
    return weights_by_path(_open(path))


def load(path: str) -> None:
    _loaded.update(model=_open(path), extended={})


def load_with_taps(path: str, tapped_source: str, before_activation: set[int]) -> list[int]:
    """Returns the taps that the model has. `tapped_source` builds a fresh conversion, which lists its tensors."""
    fresh = _build(tapped_source, weights=None)
    load(path)
    model = _loaded["model"]
    partners = dict(_corresponding(fresh, model)) if hasattr(model, "_nodes_by_depth") else {}
    taps: dict[tuple[int, bool], list[int]] = {}
    for tap, tensor in enumerate(getattr(fresh, "taps", ())):
        partner = partners.get(id(tensor))
        if partner is None:
            continue
        if tap not in before_activation or hasattr(partner._keras_history.operation, "activation"):
            taps.setdefault((id(partner), tap in before_activation), []).append(tap)
    _loaded["taps"] = taps
    return [tap for found in taps.values() for tap in found]


def tap_layers() -> list[str]:
    """Makes a tap of each layer that gives floats, and returns their names in the order of the taps."""
    model = _loaded["model"]
    by_depth = getattr(model, "_nodes_by_depth", {})
    nodes = [node for depth in sorted(by_depth, reverse=True) for node in by_depth[depth] if not node.is_input]
    calls = Counter(node.operation for node in nodes)
    layers = [node for node in nodes if isinstance(node.operation, keras.Layer) and calls[node.operation] == 1]
    tapped = [node for node in layers if "float" in node.outputs[0].dtype]
    _loaded["taps"] = {(id(node.outputs[0]), False): [tap] for tap, node in enumerate(tapped)}
    return [_with_activation(node.operation) for node in tapped]


def _with_activation(layer: Any) -> str:
    """Returns its name, and any activation that is fused into it. Another model may have that as a layer of its own."""
    activation = getattr(getattr(layer, "activation", None), "__name__", "linear")
    is_fused = activation != "linear" and not isinstance(layer, keras.layers.Activation)
    return f"{layer.name}/{activation}" if is_fused else str(layer.name)


def _node(tensor: Any) -> Any:
    operation, index, _ = tensor._keras_history
    return operation._inbound_nodes[index]


def _corresponding(fresh: Any, model: Any) -> Iterator[tuple[int, Any]]:
    """Pairs tensors: from the outputs and from layers of one name, back through operations that are alike."""
    pending = list(zip(fresh.outputs, model.outputs))
    layers = {layer.name: layer for layer in model.layers}
    for layer in (layer for layer in fresh.layers if layer.name in layers):
        for ours, theirs in zip(layer._inbound_nodes, layers[layer.name]._inbound_nodes):
            pending += zip(ours.outputs, theirs.outputs)
    seen = set()
    for ours, theirs in pending:
        if id(ours) not in seen and ours.shape == theirs.shape:
            seen.add(id(ours))
            yield id(ours), theirs
            our_node, their_node = _node(ours), _node(theirs)
            if type(our_node.operation).__name__ == type(their_node.operation).__name__:
                pending += zip(our_node.outputs, their_node.outputs)
                pending += zip(our_node.input_tensors, their_node.input_tensors)


def _arrays(tensors: Any) -> list[Array]:
    return [np.asarray(keras.ops.convert_to_numpy(tensor)) for tensor in keras.tree.flatten(tensors)]


def _called(model: Any, feeds: list[Array]) -> list[Array]:
    return _arrays(model(feeds if len(feeds) > 1 else feeds[0]))


def call(feeds: list[Array]) -> list[Array]:
    return _called(_loaded["model"], feeds)


def call_with_taps(
    feeds: list[Array], wanted: set[int], pins: dict[int, Array]
) -> tuple[dict[int, Array], list[Array]]:
    """Runs the model's operations one by one. Readers of a pinned tensor get the pin."""
    model, taps = _loaded["model"], _loaded["taps"]
    found = {}

    def tapped(symbol: Any, tensor: Any, is_before_activation: bool = False) -> Any:
        for tap in taps.get((id(symbol), is_before_activation), ()):
            if tap in wanted:
                [found[tap]] = _arrays(tensor)
            if tap in pins and pins[tap].shape == tuple(tensor.shape):
                tensor = keras.ops.convert_to_tensor(pins[tap].astype(symbol.dtype))
        return tensor

    tensors = {id(x): tapped(x, keras.ops.convert_to_tensor(feed, x.dtype)) for x, feed in zip(model.inputs, feeds)}
    for depth in sorted(model._nodes_by_depth, reverse=True):
        for node in (node for node in model._nodes_by_depth[depth] if not node.is_input):
            arguments, keywords = node.arguments.fill_in(tensors)
            operation, symbol = node.operation, node.outputs[0]
            activation = operation.activation if (id(symbol), True) in taps else None
            if activation:
                operation.activation = lambda x, f=activation, symbol=symbol: f(tapped(symbol, x, True))
            try:
                results = keras.tree.flatten(operation(*arguments, **keywords))
            finally:
                if activation:
                    operation.activation = activation
            tensors.update((id(symbol), tapped(symbol, result)) for symbol, result in zip(node.outputs, results))
    return found, _arrays([tensors[id(symbol)] for symbol in model.outputs])


def describe() -> tuple[Any, Any, list[str]]:
    """Returns the name, type and shape of each input and of each output, and the layers for `call_with_layers`."""
    model = _loaded["model"]
    inputs = [(x.name, x.dtype, tuple(x.shape)) for x in model.inputs]
    outputs = [
        (f"{x._keras_history.operation.name}:{position}", x.dtype, tuple(x.shape))
        for position, x in enumerate(model.outputs)
    ]
    return inputs, outputs, [layer.name for layer in model.layers if len(layer._inbound_nodes) == 1]


def call_with_layers(feeds: list[Array], names: tuple[str, ...]) -> tuple[dict[str, Array], list[Array]]:
    """Returns the first result of each of these layers, and the outputs."""
    model, extended = _loaded["model"], _loaded["extended"]
    if names not in extended:
        wanted = [keras.tree.flatten(model.get_layer(name).output)[0] for name in names]
        extended[names] = keras.Model(model.input, [*wanted, *model.outputs])
    results = _called(extended[names], feeds)
    return dict(zip(names, results)), results[len(names) :]


def unload() -> None:
    _loaded.clear()
