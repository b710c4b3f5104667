"""The original, or a part of it, in LiteRT again: on other kernels, in floats, or with other weights."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tflite2tf.analyses.parameters import parameters
from tflite2tf.backends.tflite.session import session_of
from tflite2tf.containers.mapping import release_pages_of
from tflite2tf.ir import Array, Constant, DType, Model, Node, Signature, Value
from tflite2tf.ir.copying import copy_model
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.dequantization import dequantize
from tflite2tf.runtimes.session import Way
from tflite2tf.validator.pairing import in_type_of

_CHUNK = 2**20  # elements that are held as float64 at once

Edit = Callable[[Model], object]


class Variant:
    """An edited copy, which is fed and read by the original's tensor indices, whatever the edits have done to them."""

    def __init__(self, name: str, model: Model, kernels: str, *edits: Edit) -> None:
        model = copy_model(model)
        self._graphs = {key: signature.graph for key, signature in model.signatures.items()}
        self._inputs = {key: [value.tensor_index for value in graph.inputs] for key, graph in self._graphs.items()}
        self._outputs = {key: [value.tensor_index for value in graph.outputs] for key, graph in self._graphs.items()}
        for edit in edits:
            edit(model)
        self._session = session_of(name, model, kernels)

    def reset(self) -> None:
        self._session.reset()

    def make_room(self) -> None:
        self._session.make_room()

    def call(self, key: str, tensors: Mapping[int, Array], part: int) -> dict[int, Array]:
        """Returns the outputs of the signature's graph. It takes its inputs from among the tensors."""
        graph, taps = self._graphs[key], self._session.taps
        inputs = zip(self._inputs[key], graph.inputs)
        feeds = {taps[value].tensor: in_type_of(value, tensors[index]) for index, value in inputs}
        results = self._session.call(key, feeds, way=Way(part=part)).tensors
        outputs = {index: taps[value].tensor for index, value in zip(self._outputs[key], graph.outputs)}
        return {index: results[tensor] for index, tensor in outputs.items() if tensor in results}


def with_outputs(model: Model, tensors: Mapping[str, Collection[int]]) -> Model:
    """Returns a copy with only these signatures, whose outputs are these tensors."""
    model = copy_model(model)
    model.signatures = {key: model.signatures[key] for key in tensors}
    for key, signature in model.signatures.items():
        latest = {value.tensor_index: value for value in signature.graph.values() if value.origin}
        signature.outputs = {str(index): latest[index] for index in tensors[key]}
        signature.graph.outputs = list(signature.outputs.values())
    return remove_dead_nodes(model)


def cut_out(model: Model, key: str, nodes: Sequence[Node], outputs: Sequence[Value]) -> Model:
    """Returns a copy of the operators, with the constants that they need. Their other operands are the inputs."""
    whole = model.signatures[key].graph
    made = {value for node in nodes for value in node.outputs}
    operands = list(dict.fromkeys(value for node in nodes for value in node.operands if value not in made))
    graph = replace(
        whole,
        inputs=[value for value in operands if value.constant is None and value not in whole.variables],
        outputs=list(outputs),
        nodes=[*(value.producer for value in operands if value.producer and value.constant), *nodes],
        variables=[value for value in operands if value in whole.variables],
    )
    signature = Signature(key, graph, _numbered(graph.inputs), _numbered(graph.outputs))
    copied = copy_model(replace(model, graphs=graph.reachable(), signatures={key: signature}))
    for value in copied.graphs[0].inputs:
        value.producer = None
    return copied


def _numbered(values: Sequence[Value]) -> dict[str, Value]:
    return {str(position): value for position, value in enumerate(values)}


def in_floats(model: Model) -> None:
    remove_dead_nodes(dequantize(model))


def with_noisy_weights(size: float, seed: int) -> Edit:
    """Returns an edit that moves each parameter by up to `size` of itself."""

    def edit(model: Model) -> None:
        trained = parameters(model)
        for index, node in enumerate(model.nodes()):
            if node.op == "Const" and (node.output in trained or node.output.dtype is DType.FLOAT16):
                load = partial(_noisy_constant, node.options, size, (seed, index))
                node.options = Constant(node.options.dtype, node.options.shape, load)

    return edit


def _noisy_constant(constant: Constant, size: float, seed: tuple[int, int]) -> Array:
    return noisy(constant.numpy(), size, np.random.default_rng(seed))


def noisy(array: Array, size: float, rng: np.random.Generator) -> Array:
    """Returns a copy in which each float is off by up to `size` of itself."""
    if array.dtype.kind != "f" or not size:
        return array
    with np.errstate(over="ignore"):
        changed = array.flatten()
        for part in np.split(changed, range(_CHUNK, changed.size, _CHUNK)):
            moved = (part * (1 + rng.uniform(-size, size, part.shape))).astype(array.dtype)
            np.copyto(part, moved, where=np.isfinite(moved))
    release_pages_of(array)
    return changed.reshape(array.shape)
