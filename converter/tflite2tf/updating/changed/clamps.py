"""Takes out the clamps that an export has for the original's ranges, wherever the new ranges do their work."""

import numpy as np

from tflite2tf.analyses.ranges import natural_range
from tflite2tf.ir import Model, Node
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.quantization.ranges import real_range
from tflite2tf.quantizer.calibration import Calibration
from tflite2tf.updating.float_forms import bypass, drop_bypassed

_SAME_BOUND = 1e-4  # a source prints its numbers shortened


def with_activations_first(model: Model) -> Model:
    """Moves each ReLU before the clamps that it follows, so that the layer before those can take it.

    Keras spells a bounded ReLU as a ReLU and a clip, so that layer may have one already.
    """
    for graph in model.graphs:
        for relu in [node for node in graph.nodes if node.op == "RELU"]:
            while (before := relu.input(0).producer) is not None and _is_inner(relu) and _commutes_with_relu(before):
                op, (source, bound), options = before.op, before.operands, before.options
                before.become("RELU", [source])
                relu.become(op, [before.output, bound], options)
                relu = before
            if before is not None and _is_inner(relu) and natural_range(before)[0] >= 0:
                bypass(relu)
        drop_bypassed(graph)
    return model


def _commutes_with_relu(node: Node) -> bool:
    bound = _bound(node)
    return bound is not None and (node.op == "MAXIMUM" or bound > 0)


def narrow_to_clamps(model: Model, calibration: Calibration, original: Model) -> None:
    """Drops the original's bounds that the data never reaches. Before any other clamp, a range need not pass it."""
    ranges = (real_range(value) for graph in original.graphs for value in graph.values() if value.constant is None)
    marks = np.array([end for low, high, step in ranges if step for end in (low, high) if end])
    for graph in model.graphs:
        for node in reversed(list(graph.nodes)):
            bound = _bound(node)
            if bound is None or not _is_inner(node) or node.output not in calibration.tensors:
                continue
            seen = calibration.tensors[node.input(0)] = calibration.tensors[node.output]
            is_reached = seen.high >= bound if node.op == "MINIMUM" else seen.low <= bound
            if not is_reached and np.isclose(marks, bound, _SAME_BOUND, 0).any():
                bypass(node)
        drop_bypassed(graph)
    remove_dead_nodes(model)


def drop_idle_clamps(model: Model) -> Model:
    """Drops each integer clamp whose bound is within a step of the last code."""
    for graph in model.graphs:
        for node in reversed(list(graph.nodes)):
            bound = _bound(node)
            if bound is None or not node.output.is_quantized or node.output.dtype is None or not _is_inner(node):
                continue
            last_code = node.output.dtype.limits[node.op == "MINIMUM"]
            if abs(bound - last_code) <= 1 and str(node.input(0).quantization) == str(node.output.quantization):
                bypass(node)
        drop_bypassed(graph)
    return remove_dead_nodes(model)


def _bound(node: Node) -> float | None:
    """Returns the one number, or code, at which the operator clamps."""
    constant = node.input(1).constant if node.op in ("MINIMUM", "MAXIMUM") else None
    if constant is None or constant.size != 1 or node.output.shape != node.input(0).shape:
        return None
    return float(constant.numpy().item())


def _is_inner(node: Node) -> bool:
    """Tells whether nothing else sees its operand."""
    source = node.input(0)
    is_computed = source.producer is not None and source.constant is None and source.referent is None
    return is_computed and source.only_reader is node and node.graph is not None and source not in node.graph.outputs
