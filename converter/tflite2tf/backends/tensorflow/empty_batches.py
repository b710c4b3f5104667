"""Lets an empty batch give an empty result. Many of TensorFlow's kernels fail on one, or return a wrong shape.

An empty input is padded to one row of zeros, and the results are cut back to none. Any other batch passes through
the Pad and the Slice without being copied.
"""

from collections.abc import Mapping

from tflite2tf.analyses.batch_axes import batch_axes
from tflite2tf.analyses.state_slots import written_slots
from tflite2tf.ir import Graph, Value
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor, current

_MOST_PADDED_AXES = 6


class EmptyBatch:
    def __init__(self, graph: Graph, is_wanted: bool) -> None:
        self._axes = batch_axes(graph) if is_wanted and _may_run_on_zeros(graph) else {}
        if any(value.rank is None or value.rank > _MOST_PADDED_AXES for value in self._axes):
            self._axes = {}
        self._kept_length: emit.Size | None = None  # -1 for all rows, and 0 for none

    def padded(self, fed: Mapping[Value, Tensor]) -> dict[Value, Tensor]:
        tensors = dict(fed)
        for value, axis in self._axes.items():
            if (tensor := fed.get(value)) is not None:
                current().label = f"{tensor.node.label}/empty_batch"
                has_rows = emit.minimum(emit.size(tensor, axis), 1)
                margins = [(0, 1 - has_rows if other == axis else 0) for other in range(tensor.rank)]
                tensors[value] = emit.shaped(emit.pad(tensor, margins), tensor.shape)
                if self._kept_length is None:
                    self._kept_length = 0 - has_rows
        return tensors

    def cut(self, value: Value, tensor: Tensor, inner: dict[Value, Tensor]) -> Tensor:
        """The result without the row of zeros. It takes over the output's name."""
        if self._kept_length is None or value not in self._axes:
            return tensor
        current().label = value.name
        lengths = [self._kept_length if axis == self._axes[value] else -1 for axis in range(tensor.rank)]
        is_read = any(tensor in reader.inputs for reader in current().nodes)
        result = emit.shaped(emit.slice_(tensor, [0] * tensor.rank, lengths), tensor.shape)
        if value.producer is not None and tensor.node.label == value.name:
            tensor.node.set_label(f"{value.name}/empty_batch")
        result.node.set_label(value.name)
        if not is_read:
            inner[value] = result
        return result


def _may_run_on_zeros(graph: Graph) -> bool:
    """Not if it would store what it makes of them, nor if a row's data decides when a loop ends."""
    row_loops = (node for node in graph.nodes if node.op == "WHILE" and node.position is None)
    per_row = (inner for loop in row_loops for callee in loop.graphs[1].reachable() for inner in callee.nodes)
    return not written_slots([graph]) and all(node.op != "WHILE" for node in per_row)
