"""Weights that LiteRT's kernels do not read as their tensors describe them."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, DType, Model, Node, Quantization, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.quant_spec import quant_spec_of
from tflite2tf.text.quoting import quoted


def retype_hybrid_weights(model: Model) -> None:
    """Old converters labelled symmetric int8 weights as uint8, and hybrid kernels still read them as int8."""
    as_int8 = cache(_as_int8)  # a shared buffer stays shared
    for value in _operands_of(filter(_is_hybrid, model.nodes())):
        constant, quantization = value.constant, value.quantization
        if constant is None or constant.dtype is not DType.UINT8 or quantization is None:
            continue
        if quantization.is_per_tensor and all(map(_is_hybrid, value.readers)):
            assert value.producer is not None
            value.dtype = DType.INT8
            value.producer.options = as_int8(constant)
            _read_as(value, quantization._replace(dtype=DType.INT8, zero_point=np.zeros(1, np.int64)))


def _operands_of(nodes: Iterable[Node]) -> list[Value]:
    """Returns each operand once, without those that their graph also gives as outputs."""
    found = (value for node in nodes for value in node.operands if node.graph and value not in node.graph.outputs)
    return list(dict.fromkeys(found))


def _read_as(value: Value, quantization: Quantization) -> None:
    """Takes the tensor to have this quantization, so that the writer does not take it for an edit."""
    assert value.origin is not None
    value.quantization = quantization
    value.origin = value.origin._replace(quantization=quantization)


def _is_hybrid(node: Node) -> bool:
    return traits_of(node).reads_uint8_as_int8 and node.input(0).dtype is DType.FLOAT32


def _as_int8(constant: Constant) -> Constant:
    retyped = Constant(DType.INT8, constant.shape, lambda: constant.numpy().view(np.int8))
    retyped.file_table = constant.file_table
    return retyped


def center_spec_weights(model: Model) -> None:
    """Gives weights the zero point that a `quant_spec` implies, if all of their readers agree on it."""
    for value in _operands_of(filter(_implied_zero_point, model.nodes())):
        quantization = value.quantization
        if value.constant is None or quantization is None or quantization.zero_point.any():
            continue
        implied = {_implied_zero_point(node) if node.optional_input(1) is value else 0 for node in value.readers}
        if len(implied) == 1 and (zero_point := implied.pop()):
            _read_as(value, quantization._replace(zero_point=np.full_like(quantization.scale, zero_point)))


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
