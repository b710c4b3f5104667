"""Gives activations wider ranges in the op graph of a file, as far as its kernels allow."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tflite2tf.analyses.meanings import DETECTOR
from tflite2tf.analyses.ranges import natural_range
from tflite2tf.analyses.stored_values import stored_source
from tflite2tf.ir import Constant, Graph, Node, Quantization, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Axes, Scaling
from tflite2tf.passes.rewriting.nodes import uncompared
from tflite2tf.quantization.ranges import covering, real_range


class Range(NamedTuple):
    low: float
    high: float


def widen(graph: Graph, needed: Mapping[Value, Range]) -> list[Value]:
    """Has these activations, and those that share their scales, span that much too. Returns those that have changed."""
    changed = []
    for group in _groups(graph):
        wanted = [needed[value] for value in group if value in needed]
        if not wanted or not all(_is_free(value) for value in group):
            continue
        low, high, _ = real_range(group[0])
        new = Range(min(low, *(each.low for each in wanted)), max(high, *(each.high for each in wanted)))
        if any(_loses_an_activation(value, new) for value in group):
            continue
        for value in group:
            assert value.dtype is not None
            _rescale(value, covering(*new, value.dtype))
        changed += group
    return changed


def _groups(graph: Graph) -> list[list[Value]]:
    """Returns the quantized tensors, with those together that an operator needs on one scale."""
    groups = {value: [value] for value in graph.values() if value.is_quantized}
    for node in graph.nodes:
        kernel = traits_of(node).integer_kernel
        if kernel is None or kernel.scaling is not Scaling.SHARED:
            continue
        tensors = [value for value in (*node.outputs, *node.operands) if value in groups]
        for value in tensors[1:]:
            # Old uint8 files join tensors of several scales, and that kernel rescales them.
            if str(value.quantization) == str(tensors[0].quantization):
                merged = list(dict.fromkeys(groups[tensors[0]] + groups[value]))
                groups.update(dict.fromkeys(merged, merged))
    return list({id(group): group for group in groups.values()}.values())


def _is_free(value: Value) -> bool:
    """An input's scale is the app's, and a constant's codes, a state and a fixed result would all change meaning."""
    node = value.producer
    if node is None or stored_source(value) or value.referent is not None or not real_range(value)[2]:
        return False
    kernel = traits_of(node).integer_kernel
    if kernel is not None and kernel.scaling is Scaling.FIXED:
        return False
    return all(_takes_any_scale(each) for each in (node, *value.readers))


def _takes_any_scale(node: Node) -> bool:
    traits = traits_of(node)
    if node.op in ("QUANTIZE", "DEQUANTIZE") or node.custom_code == DETECTOR:
        return True
    if traits.integer_kernel is None or traits.axes is Axes.RECURRENT:
        return False
    bias = _bias(node)
    return bias is None or bias.constant is not None


def _loses_an_activation(value: Value, new: Range) -> bool:
    """Old converters wrote a ReLU or a ReLU6 as a range, and nowhere else."""
    assert value.producer is not None
    traits = traits_of(value.producer)
    if not traits.fuses_clamp:
        return False
    low, high, step = real_range(value)
    own_low, own_high = natural_range(value.producer)
    is_six = low == 0 and abs(high - 6) <= step / 2
    return (low == 0 and max(new.low, own_low) < 0) or (is_six and min(new.high, own_high) > high + step)


def _bias(node: Node) -> Value | None:
    product = traits_of(node).product
    return node.optional_input(product.bias) if product and product.bias is not None else None


def _rescale(value: Value, scheme: Quantization) -> None:
    """A kernel takes a bias to have the scale of its input times that of its weights, so those follow."""
    assert value.quantization is not None
    growth = float(scheme.scale[0]) / float(value.quantization.scale.flat[0])
    value.quantization = scheme
    for node in value.readers:
        product, bias = traits_of(node).product, _bias(node)
        if product is None or product.bias is None or bias is None or node.input(product.input) is not value:
            continue
        stored = bias.producer
        assert bias.constant is not None and stored is not None and node.graph is not None
        codes = Constant.of(np.rint(bias.constant.numpy() / growth), bias.dtype)
        if bias.only_reader is None:
            bias = replace(bias, name=f"{node.output.name}/bias", origin=uncompared(bias.origin))
            node.inputs[product.bias] = bias
            node.graph.nodes.insert(0, Node.const(codes, bias))
        else:
            stored.options = codes
        if bias.quantization is not None:
            bias.quantization = bias.quantization._replace(scale=(bias.quantization.scale * growth).astype(np.float32))
