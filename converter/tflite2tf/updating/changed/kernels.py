"""Which of the original's layers a tuned layer began as, going by its weights."""

from collections.abc import Callable, Iterable

import numpy as np

from tflite2tf.analyses.stored_values import stored_reals, stored_source
from tflite2tf.ir import Node, Value
from tflite2tf.ops import traits_of

_FARTHEST = 0.3  # as a share of the kernel's norm; unrelated kernels are about 1.4 apart
_LEAST_ELEMENTS = 8  # fewer may be close by chance


def kernel_of(node: Node) -> Value | None:
    """Returns the stored weights of a convolution or a matrix product."""
    product = traits_of(node).product
    weights = node.input(product.weights) if product else None
    return weights if weights is not None and stored_source(weights) else None


def ancestor(kernel: Value, layers: Iterable[Node]) -> Node | None:
    """Returns the layer whose kernel is closest, if training can have made this one of it."""
    reals = stored_reals(kernel)
    if reals.size < _LEAST_ELEMENTS:
        return None
    alike = {node: other for node in layers if (other := kernel_of(node)) and other.shape == kernel.shape}
    gaps = {node: float(np.linalg.norm(reals - stored_reals(other))) for node, other in alike.items()}
    closest = min(gaps, key=gaps.__getitem__, default=None)
    return closest if closest is not None and gaps[closest] < _FARTHEST * np.linalg.norm(reals) else None


def last_layers(output: Value) -> list[Node]:
    """Returns the layers that give the value with no other layer between."""
    return _nearest(output, lambda value: [value.producer] if value.producer else [], lambda node: node.operands)


def first_layers(source: Value) -> list[Node]:
    """Returns the layers that the value reaches with no other layer between."""
    return _nearest(source, lambda value: value.readers, lambda node: node.outputs)


def _nearest(
    start: Value, nodes_at: Callable[[Value], list[Node]], beyond: Callable[[Node], list[Value]]
) -> list[Node]:
    found: dict[Node, None] = {}
    seen = {start}
    pending = [start]
    for value in pending:
        for node in nodes_at(value):
            if kernel_of(node):
                found[node] = None
            elif not traits_of(node).reads_only_shape:
                pending += [each for each in beyond(node) if each not in seen]
                seen.update(beyond(node))
    return list(found)
