"""Gives a quantized model integer inputs and outputs, for --io-type."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from tflite2tf.analyses.stored_values import stored_source
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Array, DType, Graph, Model, Node, Quantization, Value
from tflite2tf.ops.conversion import QuantizeTarget
from tflite2tf.passes.rewriting.nodes import NodeList, entry_graphs, uncompared
from tflite2tf.quantization.ranges import covering, per_tensor
from tflite2tf.quantizer.calibration import Calibration
from tflite2tf.text.quoting import quoted

_MOST_CODES_OFF = 1.5  # between a pixel and the code that stands for it


def give_integer_ends(model: Model, dtype: DType, calibration: Calibration, mixed: Collection[Node]) -> None:
    """Leaves an end float, with a warning, if one scale would lose its small numbers."""
    for graph in entry_graphs(model):
        for value in [*graph.inputs, *dict.fromkeys(graph.outputs)]:
            is_input = value in graph.inputs
            if not value.holds_reals or value.dtype is dtype:
                continue
            neighbours = value.readers if is_input else [value.producer]
            scheme = _scheme(value, is_input, dtype, calibration)
            if scheme is None or any(node in mixed for node in neighbours):
                cause = "no one scale can hold both its large and its small numbers"
                model.warn(f"{quoted(value.name)} stays {value.dtype}, since {cause}")
                continue
            if is_input and dtype is DType.UINT8 and value in calibration.photos:
                _require_pixels(value, scheme, calibration.photos[value])
            end = replace(value, dtype=dtype, quantization=scheme, producer=None, contents=None)
            value.name = f"{value.name}_{value.dtype}"
            value.origin = uncompared(value.origin)
            (_feed if is_input else give_output)(graph, value, end)


def _codes_beside(value: Value, is_input: bool) -> Value | None:
    """Returns the codes that an input becomes, or that an output is made of."""
    if value.is_quantized:
        return value
    if is_input:
        return next((node.output for node in value.readers if node.op == "QUANTIZE"), None)
    node = value.producer
    is_dequantized = node is not None and node.op == "DEQUANTIZE" and not stored_source(value)
    return node.input(0) if node and is_dequantized and node.input(0).is_quantized else None


def _scheme(value: Value, is_input: bool, dtype: DType, calibration: Calibration) -> Quantization | None:
    codes = _codes_beside(value, is_input)
    inner = codes.quantization if codes is not None else None
    if inner is not None and inner.is_per_tensor and inner.dtype.bits == dtype.bits:
        shift = dtype.limits[0] - inner.dtype.limits[0]
        return per_tensor(dtype, float(inner.scale[0]), int(inner.zero_point[0]) + shift)
    if (ends := calibration.photos.get(value)) is not None and not value.is_quantized:
        return covering(float(ends.min()), float(ends.max()), dtype)
    if (
        inner is not None
        and inner.is_per_tensor
        and (inner.dtype.bits < dtype.bits or value not in calibration.tensors)
    ):
        low, high = inner.dequantize(np.array(inner.dtype.limits)).tolist()
        return covering(low, high, dtype)
    seen = calibration.tensors.get(value)
    return covering(seen.low, seen.high, dtype) if seen and np.isfinite(seen.peaks).all() else None


def _require_pixels(value: Value, scheme: Quantization, black_and_white: Array) -> None:
    """An app feeds a uint8 input the pixels as they are, so its scale must do the normalizing."""
    if value.is_quantized:
        return
    codes = black_and_white / scheme.scale[0] + scheme.zero_point[0]
    if np.abs(codes - [[0], [255]]).max() > _MOST_CODES_OFF:
        raise UnsupportedError(
            f"{quoted(value.name)} cannot be uint8: such an input gets the pixels as they are, and its one scale cannot"
            " stand for this mean and deviation; use --io-type int8, or keep the input float"
        )


def _feed(graph: Graph, old: Value, end: Value) -> None:
    graph.replace_input(old, end)
    for reader in old.readers:
        if reader.op != "QUANTIZE" or not _can_requantize(end, reader.output):
            continue
        reader.inputs = [end]
        if _is_alike(end, reader.output) and reader.output not in graph.outputs:
            graph.replace(reader.output, end)
    graph.nodes[:0] = _conversion(end, old)


def give_output(graph: Graph, old: Value, end: Value) -> None:
    """Has the graph give the codes `end` in place of an output."""
    codes = _codes_beside(old, is_input=False) or old
    graph.replace_output(old, end)
    node = codes.producer
    if node is not None and _is_alike(codes, end) and codes not in graph.outputs and codes.constant is None:
        node.outputs[node.outputs.index(codes)] = end
        graph.replace(codes, end)
    else:
        graph.nodes += _conversion(codes, end)


def _is_alike(one: Value, other: Value) -> bool:
    return one.dtype is other.dtype and str(one.quantization) == str(other.quantization)


def _can_requantize(one: Value, other: Value) -> bool:
    return {one.dtype, other.dtype} != {DType.UINT8, DType.INT16}


def _conversion(source: Value, result: Value) -> NodeList:
    nodes = NodeList()
    if not result.is_quantized:
        nodes.op("DEQUANTIZE", source, into=result)
        return nodes
    if not _can_requantize(source, result):
        source = nodes.op("DEQUANTIZE", source, into=Value(f"{source.name}_float32", DType.FLOAT32, source.shape))
    assert result.dtype is not None
    nodes.op("QUANTIZE", source, options=QuantizeTarget(result.dtype), into=result)
    return nodes
