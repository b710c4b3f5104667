"""Layers with a kernel: convolutions, dense layers, embeddings and attention."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tflite2tf.analyses.operands import unrounded
from tflite2tf.backends.keras.builder import Layer, ModelBuilder
from tflite2tf.backends.keras.forms.activations import activation_argument
from tflite2tf.backends.keras.forms.registry import form_of
from tflite2tf.backends.keras.vocabulary import indexed, ops
from tflite2tf.backends.keras.windows import convolved, stride_settings
from tflite2tf.backends.source.parameters import Weight
from tflite2tf.backends.source.windows import per_axis
from tflite2tf.codegen.expressions import Code, unless_default
from tflite2tf.ir import Array, Constant, Node, Value, dims
from tflite2tf.lowering.plain.fake_quantization import real_bounds
from tflite2tf.lowering.plain.windows import checked_windows
from tflite2tf.ops import traits_of
from tflite2tf.ops.windows import Window

_ROUNDED = "_rounded"  # what a `RoundedKernel` adds to the name of its layer
_TRANSPOSED = ("Conv1DTranspose", "Conv2DTranspose")


def _can_own(builder: ModelBuilder, node: Node, kernel: Value, bias: Value | None = None) -> bool:
    if unrounded(kernel) is not kernel and not _can_round(builder, node, kernel):
        return False
    return builder.parameters.can_own(node, unrounded(kernel), bias)


def _can_round(builder: ModelBuilder, node: Node, kernel: Value) -> bool:
    """Whether a `RoundedKernel` can do what a fake-quant node does. It has one range, or one along the last axis."""
    assert kernel.quantization is not None
    if not builder.allows_classes:
        return False
    if kernel.quantization.is_per_tensor:
        return True
    product = traits_of(node).product
    if product is None or node.op in _TRANSPOSED:  # a transposed convolution's kernel ends in its input's channels
        return False
    return kernel.quantization.axis == product.channel_axis_of(node)


def _kernel_layer(
    builder: ModelBuilder,
    node: Node,
    kind: str,
    *arguments: Any,
    kernel: Weight,
    bias: Value | None = None,
    **settings: Any,
) -> Layer:
    """Returns a stock layer, which is inside a `RoundedKernel` if the kernel comes through a fake-quant node."""
    stored = unrounded(kernel.value)
    weights = {"embeddings" if kind == "Embedding" else "kernel": kernel._replace(value=stored)}
    if bias is not None:
        weights["bias"] = Weight(bias, np.ravel)
    elif kind != "Embedding":
        settings["use_bias"] = False
    if stored is kernel.value:
        return builder.layer(node, f"layers.{kind}", *arguments, weights=weights, **settings)
    assert kernel.value.producer is not None
    layer = builder.layer(node, f"layers.{kind}", *arguments, weights=weights, wrapper=_ROUNDED, **settings)
    return _with_rounded_kernel(builder, layer, kernel.value.producer)


def _with_rounded_kernel(builder: ModelBuilder, layer: Layer, rounding: Node) -> Layer:
    quantization, narrow_range = rounding.options
    low, high = real_bounds(rounding)
    if quantization.is_per_tensor:
        low, high = low[0], high[0]
    bounds: list[Any] = []
    if not builder.is_flat:
        builder.arrays.add_range(layer.name, low, high, ".kernel_range")
    elif quantization.is_per_tensor:
        bounds = [low, high]
    else:
        bounds = [builder.arrays.table(Constant.of(bound), "bounds") for bound in (low, high)]
    settings = unless_default(num_bits=(quantization.dtype.bits, 8), narrow_range=(bool(narrow_range), False))
    return builder.wrapped(layer, "RoundedKernel", _ROUNDED, *bounds, **settings)


def _windows(node: Node, sizes: Sequence[int]) -> list[Window]:
    return [node.options.window(sizes[0])] if len(sizes) == 1 else checked_windows(node, sizes)


def _last_size(value: Value) -> int | None:
    size = value.shape[-1] if value.shape else None
    return size if isinstance(size, int) else None


@form_of("CONV_2D CONV_3D DEPTHWISE_CONV_2D Conv1D DepthwiseConv1D")
def _convolution(builder: ModelBuilder, node: Node) -> Code | None:
    x, filter = node.operands[:2]
    bias = node.optional_input(2)
    channels = _last_size(x)
    if not _can_own(builder, node, filter, bias) or channels is None or not dims.is_static(filter.shape):
        return None
    is_depthwise = node.op in ("DEPTHWISE_CONV_2D", "DepthwiseConv1D")
    if is_depthwise:
        _, *sizes, filters = filter.shape
        kernel = Weight(filter, lambda array: array.reshape(*sizes, channels, -1))
    elif node.op == "CONV_3D":
        *sizes, group_size, filters = filter.shape
        kernel = Weight(filter)
    else:
        filters, *sizes, group_size = filter.shape
        kernel = Weight(filter, lambda array: np.moveaxis(array, 0, -1))
    windows = _windows(node, sizes)
    if set(sizes) == {1} and not builder.is_flat:  # one pixel needs no margin, so blocks need not differ in that
        windows = [window._replace(padding="VALID") for window in windows]
    if is_depthwise:
        kind = f"DepthwiseConv{len(sizes)}D"
        arguments = [per_axis(sizes)]
        grouping = unless_default(depth_multiplier=(filters // channels, 1))
    else:
        kind = f"Conv{len(sizes)}D"
        arguments = [filters, per_axis(sizes)]
        grouping = unless_default(groups=(channels // group_size, 1))

    def convolve(image: Code, **settings: Any) -> Code:
        is_final = "strides" in settings or all(window.stride == 1 for window in windows)  # or else it is then sliced
        settings |= grouping | activation_argument(builder, node, may_take_next=is_final)
        layer = _kernel_layer(builder, node, kind, *arguments, kernel=kernel, bias=bias, **settings)
        return builder.apply(layer, image)

    return convolved(builder.body.assign, convolve, builder.read(x), x.shape, windows, is_depthwise)


@form_of(" ".join(_TRANSPOSED))
def _transposed_convolution(builder: ModelBuilder, node: Node) -> Code | None:
    x, filter = node.operands[:2]
    bias = node.optional_input(2)
    if not _can_own(builder, node, filter, bias) or _last_size(x) is None or not dims.is_static(filter.shape):
        return None
    filters, *sizes, _ = filter.shape
    kernel = Weight(filter, lambda array: np.moveaxis(array, 0, -2))
    settings = stride_settings(_windows(node, sizes)) | activation_argument(builder, node)
    layer = _kernel_layer(builder, node, node.op, filters, per_axis(sizes), kernel=kernel, bias=bias, **settings)
    return builder.apply(layer, builder.read(x))


@form_of("FULLY_CONNECTED")
def _dense(builder: ModelBuilder, node: Node) -> Code | None:
    x, weights = node.operands[:2]
    bias = node.optional_input(2)
    options = node.options
    if options.weights_format != "DEFAULT" or options.quant_spec or x.shape is None:
        return None
    if not _can_own(builder, node, weights, bias) or not dims.is_static(weights.shape):
        return None
    units, width = weights.shape
    rank = len(x.shape)
    rows = builder.read(x)
    is_vector = options.keep_num_dims and rank == 1  # a `Dense` needs a batch
    if options.keep_num_dims and not is_vector:
        if _last_size(x) != width:
            return None
    elif rank > 2 and dims.product(x.shape[1:]) == width:
        rows = builder.apply(builder.layer(node, "layers.Flatten", is_helper=True), rows)
    elif rank != 2 or _last_size(x) != width:
        rows = builder.body.assign(ops("reshape", rows, (-1, width)))
    settings = activation_argument(builder, node, may_take_next=not is_vector)
    layer = _kernel_layer(builder, node, "Dense", units, kernel=Weight(weights, np.transpose), bias=bias, **settings)
    result = builder.apply(layer, rows)
    return indexed(result, [0]) if is_vector else result


@form_of("EMBEDDING_LOOKUP GATHER")
def _embedding(builder: ModelBuilder, node: Node) -> Code | None:
    lookup = traits_of(node).lookup
    assert lookup is not None
    table = node.input(lookup.table)
    ids = node.input(lookup.indices)
    picks_rows = node.op != "GATHER" or (node.options.axis in (0, -2) and not node.options.batch_dims)
    if not picks_rows or table.shape is None or len(table.shape) != 2:
        return None
    if not builder.is_computed(ids) or not _can_own(builder, node, table):
        return None
    layer = _kernel_layer(builder, node, "Embedding", *table.shape, kernel=Weight(table))
    return builder.apply(layer, builder.read(ids))


@form_of("MultiHeadAttention")
def _attention(builder: ModelBuilder, node: Node) -> Code | None:
    query, value, key, *kernels = node.operands[:7]
    *biases, mask = map(node.optional_input, range(7, 12))
    if not builder.parameters.can_own(node, *kernels, *biases):
        return None
    weights = {}
    for part, kernel, bias in zip(("query", "key", "value", "attention_output"), kernels, biases):
        weights[f"{part}/kernel"] = Weight(kernel)
        if bias:
            weights[f"{part}/bias"] = Weight(bias)
        elif any(biases):  # Keras has all four or none. That of the keys raises all scores of a query alike.
            weights[f"{part}/bias"] = Weight(kernel, partial(_zero_bias, part), is_idle=part == "key")
    options = node.options
    settings = unless_default(
        value_dim=(options.value_dim, options.key_dim),
        use_bias=(any(biases), True),
        output_shape=((node.output.shape or [None])[-1], (query.shape or [None])[-1]),
    )
    layer = builder.layer(
        node, "layers.MultiHeadAttention", options.num_heads, options.key_dim, weights=weights, **settings
    )
    masks = {"attention_mask": builder.read(mask)} if mask else {}
    sources = [builder.read(query), builder.read(value)]
    if key is not value:
        sources.append(builder.read(key))
    return builder.apply(layer, *sources, **masks, **unless_default(use_causal_mask=(options.is_causal, False)))


def _zero_bias(part: str, kernel: Array) -> Array:
    return np.zeros(kernel.shape[2:] if part == "attention_output" else kernel.shape[1:], kernel.dtype)
