"""The original, or a part of it, in LiteRT again: on other kernels, in floats, or with other weights."""

from collections.abc import Callable, Collection, Mapping
from functools import partial

import numpy as np

from tflite2tf.analyses.parameters import parameters
from tflite2tf.backends.tflite.writer import TfliteWriter
from tflite2tf.containers.mapping import release_pages_of
from tflite2tf.ir import Array, Constant, DType, Model, Value
from tflite2tf.ir.copying import copy_model
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.dequantization import dequantize
from tflite2tf.validator.interpreters import Interpreters

_CHUNK = 2**20  # elements that are held as float64 at once

Edit = Callable[[Model], object]


class Variant:
    """It is fed and read by the original's tensor indices, whatever the edits have done to them."""

    def __init__(self, name: str, model: Model, resolver: str, *edits: Edit) -> None:
        """It gives the outputs of the signatures' graphs."""
        model = copy_model(model)
        graphs = {key: signature.graph for key, signature in model.signatures.items()}
        self._indices = {
            key: ([value.tensor_index for value in graph.inputs], [value.tensor_index for value in graph.outputs])
            for key, graph in graphs.items()
        }
        for edit in edits:
            edit(model)
        writer = TfliteWriter(model)
        self._graphs, self._places = graphs, writer.indices()
        self._subgraphs = {key: model.graphs.index(graph) for key, graph in graphs.items()}
        self.interpreters = Interpreters(name, writer.loadable(), resolver)

    def reset(self) -> None:
        self.interpreters.reset()

    def call(self, key: str, tensors: Mapping[int, Array], part: int) -> dict[int, Array]:
        graph, (inputs, outputs) = self._graphs[key], self._indices[key]
        fed = {self._places[value][1]: real_values(value, tensors[i]) for value, i in zip(graph.inputs, inputs)}
        wanted = [self._places[value][1] for value in graph.outputs]
        results = self.interpreters.invoke(self._subgraphs[key], fed, wanted, part)
        return {index: results[place] for index, place in zip(outputs, wanted) if place in results}


def real_values(value: Value, array: Array) -> Array:
    """LiteRT's tensor, dequantized if the value has been, or made unsigned."""
    if value.is_quantized and value.dtype is DType.UINT8 and array.dtype == np.int8:
        return np.asarray(array.view(np.uint8) ^ 128)
    if value.quantization is not None and value.dtype is DType.FLOAT32 and array.dtype.kind in "iu":
        return value.quantization.dequantize(array)
    return array


def giving(model: Model, tensors: Mapping[str, Collection[int]]) -> Model:
    """A copy with only these signatures, whose outputs are these tensors."""
    model = copy_model(model)
    model.signatures = {key: model.signatures[key] for key in tensors}
    for key, signature in model.signatures.items():
        latest = {value.tensor_index: value for value in signature.graph.values() if value.origin}
        signature.outputs = {str(index): latest[index] for index in tensors[key]}
        signature.graph.outputs = list(signature.outputs.values())
    return remove_dead_nodes(model)


def in_floats(model: Model) -> None:
    remove_dead_nodes(dequantize(model))


def with_noisy_weights(size: float, seed: int) -> Edit:
    """Each parameter is off by up to `size` of itself."""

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
    if array.dtype.kind != "f" or not size:
        return array
    with np.errstate(over="ignore"):
        changed = array.flatten()
        for part in np.split(changed, range(_CHUNK, changed.size, _CHUNK)):
            moved = (part * (1 + rng.uniform(-size, size, part.shape))).astype(array.dtype)
            np.copyto(part, moved, where=np.isfinite(moved))
    release_pages_of(array)
    return changed.reshape(array.shape)
