"""Gives codes to the kernels that the quantizer would store in another way than the original does.

A kernel that training has not moved keeps the original's codes. Where the original has one scale for a whole kernel, as
uint8 models do, the new kernels have one too: the runtime in the app may know no other kind.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np

from tflite2tf.analyses.stored_values import stored_reals, stored_source
from tflite2tf.ir import Array, Constant, DType, Model, Node, Quantization, Value
from tflite2tf.ops import traits_of
from tflite2tf.passes.rewriting.nodes import NodeList
from tflite2tf.quantization.codes import nearest_codes
from tflite2tf.quantization.ranges import covering, per_tensor
from tflite2tf.quantization.rounding import codes_for_inputs
from tflite2tf.quantization.scales import widened
from tflite2tf.quantization.statistics import Moments
from tflite2tf.quantizer.calibration import Calibration
from tflite2tf.quantizer.layers import Layer
from tflite2tf.updating.changed.kernels import kernel_of

_UNMOVED = 1e-6  # of the largest weight; a converter's arithmetic may round that much


def store_kernels(
    model: Model,
    original: Model,
    ancestors: Mapping[Node, Node],
    calibration: Calibration,
    dtype: DType,
    keep_float: Collection[Node],
) -> None:
    """`dtype` is that of the weights. Each kernel that gets codes is read through a DEQUANTIZE."""
    with_one_scale = _kinds_with_one_scale(original)
    for graph in model.graphs:
        nodes = NodeList()
        for node in graph.nodes:
            layer = Layer.of(node) if node not in keep_float else None
            if layer is not None and np.isfinite(layer.matrix()).all():
                former = _former_codes(ancestors.get(node), layer, dtype)
                if former is not None and _is_unmoved(layer, former):
                    assert former.constant is not None and former.quantization is not None
                    _store(nodes, layer, former.constant.alias(), former.quantization)
                elif dtype is DType.UINT8 or node.op in with_one_scale:
                    _round(nodes, layer, _one_scale(layer, former, dtype), calibration.layers.get(node))
            nodes.append(node)
        graph.nodes = list(nodes)


def _kinds_with_one_scale(original: Model) -> set[str]:
    """Returns the operators whose kernels never have a scale for each channel. Without any, the convolutions tell."""
    counts = defaultdict[str, set[int]](set)
    for node in original.nodes():
        codes = (kernel := kernel_of(node)) and stored_source(kernel)
        if codes and codes.is_quantized and codes.quantization is not None:
            counts[node.op].add(codes.quantization.scale.size)
    # Dense layers got a scale for each channel years after convolutions, so an original without any shows nothing.
    counts.setdefault("FULLY_CONNECTED", {1})
    return {op for op, found in counts.items() if found == {1}}


def _former_codes(ancestor: Node | None, layer: Layer, dtype: DType) -> Value | None:
    kernel = kernel_of(ancestor) if ancestor is not None and ancestor.op == layer.node.op else None
    scheme = kernel.quantization if kernel is not None and kernel.constant is not None else None
    if kernel is None or scheme is None or kernel.dtype is not dtype or scheme.block_shape:
        return None
    is_usual = scheme.is_per_tensor if dtype is DType.UINT8 else not scheme.zero_point.any()
    return kernel if is_usual and (scheme.scale > 0).all() else None


def _is_unmoved(layer: Layer, former: Value) -> bool:
    before = stored_reals(former)
    return bool(np.abs(stored_reals(layer.weights) - before).max() <= _UNMOVED * np.abs(before).max())


def _one_scale(layer: Layer, former: Value | None, dtype: DType) -> Quantization:
    """A tuned kernel stays on the codes that it began on, unless it has outgrown them."""
    reals = stored_reals(layer.weights)
    if former is not None and former.quantization is not None and former.quantization.is_per_tensor:
        return widened(former.quantization, reals, _limits(dtype))
    if dtype is DType.UINT8:
        return covering(float(reals.min()), float(reals.max()), dtype)
    return per_tensor(dtype, float(np.abs(reals).max()) / dtype.limits[1] or 1.0, 0)


def _limits(dtype: DType) -> tuple[int, int]:
    least, most = dtype.limits
    return max(least, -most), most


def _round(nodes: NodeList, layer: Layer, scheme: Quantization, moments: Moments | None) -> None:
    """Rounds so that the layer's results stay close, and moves its bias by what is left on average."""
    weights = layer.matrix()
    step, zero_point = scheme.scale.reshape(1, 1, 1), int(scheme.zero_point[0])
    least, most = (limit - zero_point for limit in _limits(scheme.dtype))
    if moments is None or moments.products is None:
        codes = nearest_codes(weights, step)
    else:
        covariance = moments.products - moments.mean[:, :, None] * moments.mean[:, None, :]
        products = (covariance if layer.bias is not None else moments.products).astype(np.float32)
        codes = codes_for_inputs(weights, step, max(-least, most), products, moments.patches)
    codes = codes.clip(least, most)
    if moments is not None and layer.bias is not None:
        _shift_bias(nodes, layer, np.einsum("god,gd->go", weights - codes * step, moments.mean).ravel())
    _store(nodes, layer, layer.as_stored(codes + zero_point, scheme.dtype), scheme)


def _shift_bias(nodes: NodeList, layer: Layer, shift: Array) -> None:
    product = traits_of(layer.node).product
    assert product is not None and product.bias is not None and layer.bias is not None
    shifted = stored_reals(layer.bias).ravel() + shift
    layer.node.inputs[product.bias] = nodes.constant(shifted, DType.FLOAT32, layer.bias.name)


def _store(nodes: NodeList, layer: Layer, codes: Constant, scheme: Quantization) -> None:
    product = traits_of(layer.node).product
    assert product is not None
    stored = nodes.constant(codes, codes.dtype, layer.weights.name)
    stored.quantization = scheme._replace(dtype=codes.dtype, axis=layer.channel_axis)
    reals = Value(f"{stored.name}_dequantized", DType.FLOAT32, layer.shape)
    layer.node.inputs[product.weights] = nodes.op("DEQUANTIZE", stored, into=reals)
