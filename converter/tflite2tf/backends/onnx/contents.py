"""The weights and the float tensors of any ONNX model, by their names."""

from collections import Counter
from pathlib import Path

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper, shape_inference

from tflite2tf.backends.onnx.files import read_model
from tflite2tf.ir import Array, DType, Quantization
from tflite2tf.ir.constant import SMALL


def named_weights(path: Path) -> dict[str, Array]:
    """Returns the initializers but for shapes and scales. Codes that a DequantizeLinear reads come as real numbers."""
    model = read_model(path)
    assert model is not None
    arrays = {tensor.name: numpy_helper.to_array(tensor, str(path.parent)) for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Cast" and node.input[0] in arrays and node.input[0].startswith(f"{node.output[0]}/"):
            wide = helper.tensor_dtype_to_np_dtype(node.attribute[0].i)
            arrays[node.output[0]] = arrays.pop(node.input[0]).astype(wide)  # it is only stored in a narrower type
    scales: set[str] = set()
    reals = {}
    for node in model.graph.node:
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            scales.update(node.input[1:])
        if node.op_type == "DequantizeLinear" and all(name in arrays for name in node.input):
            reals[node.input[0]] = _dequantized(node, *(arrays[name] for name in node.input))
    return {
        name.removesuffix("/uint8"): array  # as a QDQ export calls the codes that it has made unsigned
        for name, array in (arrays | reals).items()
        if name not in scales and (array.dtype.kind == "f" or array.size > SMALL)
    }


def _dequantized(node: NodeProto, codes: Array, scale: Array, zero_point: Array | None = None) -> Array:
    attributes = {attribute.name: attribute.i for attribute in node.attribute}
    axis = attributes.get("axis", 1) % max(codes.ndim, 1)
    block_shape = None
    if size := attributes.get("block_size"):
        block_shape = tuple(size if each == axis else 1 for each in range(codes.ndim))
    points = np.zeros_like(scale) if zero_point is None else zero_point
    return Quantization(DType.INT32, scale, points, axis, block_shape).dequantize(codes)


def float_tensors(path: Path) -> dict[str, str]:
    """Returns those that depend on the inputs, in the order of execution. Codes give their name to their floats."""
    model = read_model(path)
    assert model is not None
    graph = shape_inference.infer_shapes(model).graph
    infos = (*graph.value_info, *graph.output)
    floats = {info.name for info in infos if info.type.tensor_type.elem_type == TensorProto.FLOAT}
    computed = dict.fromkeys(info.name for info in graph.input)
    for node in graph.node:
        if any(name in computed for name in node.input):
            computed.update(dict.fromkeys(node.output))
    dequantizers = [node for node in graph.node if node.op_type == "DequantizeLinear"]
    readers = Counter(node.input[0] for node in dequantizers)
    codes = {node.output[0]: node.input[0] for node in dequantizers if readers[node.input[0]] == 1}
    return {codes.get(name, name): name for name in computed if name in floats}
