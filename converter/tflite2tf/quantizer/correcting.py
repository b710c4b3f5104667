"""Corrects each layer's bias for the mean error that the integer model really has there.

Rounding shifts a channel's mean in ways that no formula gives, as when noise meets a ReLU, and later layers build on
that shift. So a few calls of the calibration data go through the integer model, one layer at a time. Each bias is
corrected before the next layer is measured.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from tflite2tf.analyses.effects import has_effects
from tflite2tf.analyses.state_slots import read_slots
from tflite2tf.analyses.stored_values import stored_source
from tflite2tf.inputs import Sample
from tflite2tf.ir import Array, Constant, Graph, Model, Node, dims
from tflite2tf.ops import traits_of
from tflite2tf.quantization.codes import nearest_codes
from tflite2tf.quantization.statistics import EvenSample
from tflite2tf.quantizer.layers import Layer
from tflite2tf.quantizer.stepping import Stepper
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.text.quoting import printable

_MOST_CALLS = 64
_FEWEST_CALLS = 4
_MOST_ELEMENTS = 2**27  # in all tensors of all those calls, which bounds both time and memory
_LEAST_RESPONSE = 0.2  # a channel that is mostly clamped says little about its bias


class BiasCorrection:
    """Its methods are called in their order."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._calls: dict[Graph, EvenSample[list[Array]]] = {}
        self._wanted: dict[Node, Array] = {}

    def keeping_some(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        """Yields the samples, and keeps a few of their calls."""
        for sample in samples:
            signature = self._model.signatures[sample.signature]
            for call in sample.calls:
                feeds = {value: call[name] for name, value in signature.inputs.items()}
                arrays = [feeds[value] for value in signature.graph.inputs]
                if signature.graph not in self._calls:
                    self._calls[signature.graph] = EvenSample(_affordable_calls(signature.graph, arrays))
                self._calls[signature.graph].add(arrays)
            yield sample

    def watch_float_layers(self) -> None:
        """Learns what the layers give for those calls, before they are quantized."""
        for graph, calls in self._calls.items():
            layers = [node for node in graph.nodes if Layer.of(node)]
            if layers and len(calls.items) >= _FEWEST_CALLS and _can_be_stepped(graph):
                with self._noting_failure():
                    results = Stepper(self._model, graph, calls.items).look_ahead(layers)
                    self._wanted.update({layer: rows for layer, rows in zip(layers, results) if rows.size})

    def correct(self, factors: Mapping[Node, Array]) -> None:
        """`factors` are what the channels of each layer have since been multiplied by."""
        for graph, calls in self._calls.items():
            layers = [node for node in graph.nodes if node in self._wanted and _has_integer_bias(node)]
            if not layers:
                continue
            with self._noting_failure():
                stepper = Stepper(self._model, graph, calls.items)
                for layer in layers:
                    codes = stepper.go_to(layer)
                    _shift_bias(layer, -_mean_error(layer, codes, self._wanted[layer] * factors.get(layer, 1)))

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        """The model is sound without the correction, and the check of the whole file tells whether that runs."""
        try:
            yield
        except RuntimeFailure as failure:
            cause = printable(str(failure))
            self._model.notes.append(f"Some biases are not corrected, as LiteRT cannot run a layer by itself: {cause}")


def _affordable_calls(graph: Graph, inputs: list[Array]) -> int:
    """A tensor of unknown size is taken to be as large as the inputs."""
    fed = sum(array.size for array in inputs)
    sizes = [dims.product(value.shape or ()) for value in graph.values() if not stored_source(value)]
    elements = sum(size if isinstance(size, int) else fed for size in sizes)
    return min(_MOST_ELEMENTS // max(elements, 1), _MOST_CALLS)


def _can_be_stepped(graph: Graph) -> bool:
    """Tells whether a call stands alone, and its tensors are plain arrays."""
    if any(value.dtype is None or value.dtype.is_handle for value in graph.values()):
        return False
    effects: dict[Graph, bool] = {}
    return not read_slots([graph]) and not any(has_effects(node, effects) for node in graph.nodes)


def _bias_position(layer: Node) -> int:
    product = traits_of(layer).product
    assert product is not None and product.bias is not None
    return product.bias


def _has_integer_bias(layer: Node) -> bool:
    return layer.output.is_quantized and layer.optional_input(_bias_position(layer)) is not None


def _mean_error(layer: Node, codes: Array, wanted: Array) -> Array:
    """Returns by how much each channel's bias is too high. Both arrays are [calls, places, channels]."""
    scheme = layer.output.quantization
    assert scheme is not None
    least, most = scheme.dtype.limits
    errors = scheme.dequantize(codes) - wanted.clip(*scheme.dequantize(np.array([least, most])))
    by_call = errors.mean(axis=1, dtype=np.float64)
    mean = by_call.mean(axis=0)

    # Only what stands out from the scatter between the calls holds for other data too.
    scatter = by_call.var(axis=0, ddof=1) / len(by_call)
    trust = np.maximum(1 - scatter / np.maximum(mean**2, 1e-30), 0)
    response = np.mean((codes > least) & (codes < most), axis=(0, 1))
    return np.asarray(mean * trust / np.maximum(response, _LEAST_RESPONSE))


def _shift_bias(layer: Node, change: Array) -> None:
    bias = layer.input(_bias_position(layer))
    assert bias.producer is not None and bias.constant is not None and bias.quantization is not None
    scheme = bias.quantization
    reals = bias.constant.numpy() * scheme.scale.astype(np.float64) + change
    bias.producer.options = Constant.of(nearest_codes(reals, scheme.scale, limits=scheme.dtype.limits), scheme.dtype)
