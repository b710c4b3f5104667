"""Weights that LiteRT's kernels do not read as their tensors describe them."""

from contextlib import suppress
from functools import cache

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, DType, Model, Node
from tflite2tf.ops import traits_of
from tflite2tf.ops.quant_spec import quant_spec_of
from tflite2tf.text.quoting import quoted


def retype_hybrid_weights(model: Model) -> None:
    """Old converters labelled symmetric int8 weights as uint8, and hybrid kernels still read them as int8."""
    as_int8 = cache(_as_int8)  # a shared buffer stays shared
    for graph in model.graphs:
        if not any(map(_is_hybrid, graph.nodes)):
            continue
        for value, readers in graph.consumers().items():
            constant, quantization = value.constant, value.quantization
            if constant is None or constant.dtype is not DType.UINT8 or not quantization or value in graph.outputs:
                continue
            if quantization.is_per_tensor and all(map(_is_hybrid, readers)):
                assert value.producer is not None
                value.dtype, value.producer.options = DType.INT8, as_int8(constant)
                value.quantization = quantization._replace(dtype=DType.INT8, zero_point=np.zeros(1, np.int64))


def _is_hybrid(node: Node) -> bool:
    return traits_of(node).reads_uint8_as_int8 and node.input(0).dtype is DType.FLOAT32


def _as_int8(constant: Constant) -> Constant:
    retyped = Constant(DType.INT8, constant.shape, lambda: constant.numpy().view(np.int8))
    retyped.file_table = constant.file_table
    return retyped


def center_spec_weights(model: Model) -> None:
    """Gives weights the zero point that a `quant_spec` implies, if all of their readers agree on it."""
    for graph in model.graphs:
        if not any(map(_implied_zero_point, graph.nodes)):
            continue
        for value, readers in graph.consumers().items():
            quantization = value.quantization
            if value.constant is None or quantization is None or quantization.zero_point.any():
                continue
            implied = {_implied_zero_point(node) if node.optional_input(1) is value else 0 for node in readers}
            if len(implied) == 1 and (zero_point := implied.pop()) and value not in graph.outputs:
                value.quantization = quantization._replace(zero_point=np.full_like(quantization.scale, zero_point))


def _implied_zero_point(node: Node) -> float:
    with suppress(UnsupportedError):  # the model still loads, and the conversion refuses the node
        if spec := quant_spec_of(node):
            return spec.zero_point
    return 0


def warn_of_ignored_scales(model: Model) -> None:
    for node in model.nodes():
        if node.op == "BATCH_MATMUL" and node.input(0).is_quantized and node.output.dtype is not DType.INT32:
            weights = node.input(1)
            if weights.quantization is not None and weights.quantization.scale.size > 1 and not weights.has_nd_blocks:
                model.warn(
                    f"{node.place}: LiteRT ignores the per-channel scales of {quoted(weights.name)} and gives only"
                    " zeros, as an exact export does; --quantization float applies them"
                )
