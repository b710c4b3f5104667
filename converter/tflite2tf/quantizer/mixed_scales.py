"""Keeps the small numbers of an input or output that also has large ones, such as scores beside boxes in pixels.

One scale cannot serve both. Parts are joined in floats, after each has been dequantized. A layer's channels are evened
out, and a float MUL at the end of the model takes that back.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tflite2tf.analyses.stored_values import stored_source
from tflite2tf.ir import Array, DType, Graph, Model, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.activation import fused_bounds
from tflite2tf.ops.traits import Axes, Scaling, Values
from tflite2tf.passes.rewriting.nodes import NodeList, entry_graphs, uncompared
from tflite2tf.quantizer.calibration import Calibration
from tflite2tf.quantizer.layers import Layer

_LIVELY_SHARE = 0.5  # of a channel's numbers that are not zero; a channel that is small for being idle has fewer


class Mixed(NamedTuple):
    operators: list[Node]  # that must stay float
    rescalers: list[Node]  # those among them that multiply by ones so far, for `even_out` to fill in


def protect_small_numbers(model: Model, calibration: Calibration, output_ratio: float, input_ratio: float) -> Mixed:
    """A tensor mixes scales if its largest part is more than the ratio times its smallest."""
    found = Mixed([], [])
    for graph in entry_graphs(model):
        mixed = _mixed_values(graph, calibration, output_ratio)
        pending = [value for value in dict.fromkeys(graph.outputs) if value in mixed]
        for value in pending:
            node = value.producer
            if node is None:
                continue
            layer = Layer.of(node)
            if layer and not layer.stored_codes and fused_bounds(node)[1] == math.inf:
                found.rescalers.append(_rescaler_after(value, graph, calibration))
                continue
            found.operators.append(node)
            if layer is None:
                pending += [each for each in node.operands if each in mixed and each not in pending]
        for value in graph.inputs:
            is_for_layers = bool(value.readers) and all(map(Layer.of, value.readers))
            if is_for_layers and _has_mixed_channels(value, calibration, input_ratio):
                found.rescalers.append(_rescaler_before_readers(value, graph, calibration))
    return Mixed(found.operators + found.rescalers, found.rescalers)


def _mixed_values(graph: Graph, calibration: Calibration, ratio: float) -> set[Value]:
    mixed: set[Value] = set()
    for node in graph.nodes:
        traits = traits_of(node)
        if traits.integer_kernel and traits.integer_kernel.scaling is Scaling.FIXED:
            continue
        parts = [calibration.tensors[value].peaks.max() for value in node.operands if value in calibration.tensors]
        if traits.values is Values.COPIED:
            is_joining = traits.axes is Axes.JOINING or node.op == "PACK"
            if not mixed.isdisjoint(node.operands) or (is_joining and _spans(np.array(parts), ratio)):
                mixed.update(value for value in node.outputs if value in calibration.tensors)
        elif traits.product or not mixed.isdisjoint(node.operands) or any(map(stored_source, node.operands)):
            mixed.update(value for value in node.outputs if _has_mixed_channels(value, calibration, ratio))
    return mixed


def _has_mixed_channels(value: Value, calibration: Calibration, ratio: float) -> bool:
    seen = calibration.tensors.get(value)
    if seen is None:
        return False
    is_lively = np.mean(seen.rows != 0, axis=0) > _LIVELY_SHARE
    return _spans(np.append(seen.peaks[is_lively], seen.peaks.max()), ratio)


def _spans(peaks: Array, ratio: float) -> bool:
    peaks = peaks[peaks > 0]
    return bool(peaks.size) and bool(np.isfinite(peaks).all() and peaks.max() > ratio * peaks.min())


def _rescaler_after(value: Value, graph: Graph, calibration: Calibration) -> Node:
    layer = value.producer
    assert layer is not None
    inner = layer.outputs[0] = _twin(value, calibration)
    return _multiply_by_ones(inner, value, graph, graph.nodes.index(layer) + 1)


def _rescaler_before_readers(value: Value, graph: Graph, calibration: Calibration) -> Node:
    inner = _twin(value, calibration)
    for reader in value.readers:
        reader.inputs = [inner if operand is value else operand for operand in reader.inputs]
    return _multiply_by_ones(value, inner, graph, 0)


def _twin(value: Value, calibration: Calibration) -> Value:
    twin = replace(value, origin=uncompared(value.origin))
    calibration.tensors[twin] = calibration.tensors[value]
    return twin


def _multiply_by_ones(source: Value, result: Value, graph: Graph, position: int) -> Node:
    assert source.shape is not None
    nodes = NodeList()
    ones = nodes.constant(np.ones(source.shape[-1]), DType.FLOAT32, f"{result.name}/factors")
    nodes.op("MUL", source, ones, into=result)
    graph.nodes[position:position] = nodes
    return nodes[-1]
