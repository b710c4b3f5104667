"""What the kernels require of the weights' scales: which biases go with them, and which cannot change at all."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from tflite2tf.ir import Constant, DType, Graph, Model, Node, Quantization, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Codes, Parameters, Product
from tflite2tf.passes.slots import Slot
from tflite2tf.quantization.scales import bias_quantization

_SUMS = (DType.INT32, DType.INT64)
_NORMALIZED_STEP = 2.0**-10  # of an integer LSTM's values, between its layer normalization and their weights


class Scales:
    def __init__(self, model: Model, slots: Mapping[Constant, Slot]) -> None:
        """Gives each integer bias the scale that its kernel takes it to have, whatever the file says."""
        self.fixed: set[Slot] = set()
        self.leaders: dict[Slot, Slot] = {}  # for a bias, the weights to whose scale its own is proportional
        # The other tensors that hold a slot's codes, such as looked-up rows.
        self.carriers: dict[Slot, list[Value]] = defaultdict(list)
        self._slots = slots
        for graph in model.graphs:
            for node in graph.nodes:
                if node.op == "Const" and node.options in slots and node.output.is_quantized:
                    self._follow(slots[node.options], node.output, graph)
                elif product := traits_of(node).product:
                    self._link_bias(node, product)
                elif traits_of(node).parameters is Parameters.WEIGHTS:
                    self._link_by_ratio(node)

    def _follow(self, slot: Slot, value: Value, graph: Graph) -> None:
        if value in graph.outputs:
            self.fixed.add(slot)
        for node in value.readers:
            traits, others = traits_of(node), [v for v in node.operands if v is not value and v.is_quantized]
            if traits.codes is Codes.AS_THEY_ARE and not others and node.op != "CAST" and not node.graphs:
                for result in (result for result in node.outputs if result.is_quantized):
                    self.carriers[slot].append(result)
                    self._follow(slot, result, graph)
            elif traits.codes is not Codes.AS_REALS or node.graphs or traits.writes_resource:
                self.fixed.add(slot)
            elif traits.parameters is Parameters.WEIGHTS and _is_activation(node, value):
                self.fixed.add(slot)  # biases have its scale as a factor

    def _slot_of(self, value: Value | None) -> Slot | None:
        if value is not None and value.constant is not None:
            return self._slots.get(value.constant)
        return next((slot for slot, carriers in self.carriers.items() if value in carriers), None)

    def _link(self, bias: Slot, weights: Slot | None) -> None:
        if weights is None or self.leaders.setdefault(bias, weights) is not weights:
            self.fixed.update(filter(None, (weights, self.leaders.get(bias))))
        self.fixed.add(bias)

    def _link_bias(self, node: Node, product: Product) -> None:
        source, weights = (node.input(index).quantization for index in (product.input, product.weights))
        tensor = node.optional_input(product.bias) if product.bias else None
        bias = self._slot_of(tensor)
        if bias is None or bias.stored.dtype not in _SUMS or source is None or weights is None or weights.has_nd_blocks:
            return
        bias.quantization = bias_quantization(source, weights, bias.stored.dtype, len(bias.stored.shape) - 1)
        if tensor is not None and tensor.quantization is None:
            tensor.quantization = bias.quantization
        self._link(bias, self._slot_of(node.input(product.weights)))

    def _link_by_ratio(self, node: Node) -> None:
        """In a recurrent layer, a bias goes with the weights whose scale, times an activation's, is its own."""
        stored = {
            slot: _scale(slot.quantization) for slot in map(self._slot_of, node.operands) if slot and slot.quantization
        }
        steps = [*_activation_steps(node), _NORMALIZED_STEP]
        for bias in (slot for slot in stored if slot.stored.dtype in _SUMS):
            fitting = [
                weights
                for weights, scale in stored.items()
                if weights.stored.dtype not in _SUMS
                and np.isclose(np.multiply(steps, scale), stored[bias], 1e-4, 0).any()
            ]
            for weights in fitting:
                self._link(bias, weights)


def _is_activation(node: Node, value: Value) -> bool:
    product = traits_of(node).product
    return node.input(product.input) is value if product else value.constant is None


def _scale(quantization: Quantization | None) -> float:
    return float(quantization.scale.flat[0]) if quantization else 0.0


def _activation_steps(node: Node) -> Iterator[float]:
    return (_scale(value.quantization) for value in (*node.operands, *node.intermediates) if value.constant is None)
