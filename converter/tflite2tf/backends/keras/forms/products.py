"""Layers with a kernel: convolutions, dense layers, embeddings and attention."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite2tf.backends.keras.code import Code, call, indexed, ops, unless_default
from tflite2tf.backends.keras.forms import form_of
from tflite2tf.backends.keras.forms.activations import activation_argument
from tflite2tf.backends.keras.parameters import Weight, unrounded
from tflite2tf.backends.keras.primitives.windows import per_axis, slid
from tflite2tf.ir import Array, Constant, Node, Value, dims
from tflite2tf.lowering.plain.fake_quantization import real_bounds
from tflite2tf.lowering.plain.windows import checked_windows
from tflite2tf.ops import traits_of
from tflite2tf.ops.windows import Window

if TYPE_CHECKING:
    from tflite2tf.backends.keras.network import Network


def _can_own(network: Network, node: Node, kernel: Value, bias: Value | None = None) -> bool:
    """A kernel behind a fake-quant node takes a class, which rounds it along its last axis."""
    if unrounded(kernel) is not kernel:
        assert kernel.quantization is not None
        product = traits_of(node).product
        is_by_output = (
            product and kernel.quantization.axis == product.channel_axis_of(node) and "Transpose" not in node.op
        )
        if not network.allows_classes or not (kernel.quantization.is_per_tensor or is_by_output):
            return False
    return network.parameters.can_own(node, unrounded(kernel), bias)


def _layer(
    network: Network, node: Node, kind: str, *arguments: Any, kernel: Weight, bias: Value | None = None, **settings: Any
) -> Code:
    weights = {"embeddings" if kind == "Embedding" else "kernel": kernel._replace(value=unrounded(kernel.value))}
    if bias is not None:
        weights["bias"] = Weight(bias, np.ravel)
    elif kind != "Embedding":
        settings["use_bias"] = False
    rounding = kernel.value.producer
    if rounding is None or rounding.op != "FakeQuantize":
        return network.layer(node, f"layers.{kind}", *arguments, weights=weights, **settings)
    layer = network.layer(node, f"layers.{kind}", *arguments, weights=weights, wrapper="_rounded", **settings)
    (quantization, narrow_range), bounds = rounding.options, real_bounds(rounding)
    ranges = [
        float(bound[0])
        if quantization.is_per_tensor
        else network.arrays.table(Constant.of(bound), f"{layer.layer_name}_{end}")
        for bound, end in zip(bounds, ("low", "high"))
    ]
    precision = unless_default(num_bits=(quantization.dtype.bits, 8), narrow_range=(bool(narrow_range), False))
    wrapped = call("RoundedKernel", layer, *ranges, **precision)
    wrapped.layer_name = f"{layer.layer_name}_rounded"
    return wrapped


def _windows(node: Node, sizes: Sequence[int]) -> list[Window]:
    return [node.options.window(sizes[0])] if len(sizes) == 1 else checked_windows(node, sizes)


@form_of("CONV_2D CONV_3D DEPTHWISE_CONV_2D Conv1D DepthwiseConv1D")
def _convolution(network: Network, node: Node) -> Code | None:
    x, filter, bias = node.input(0), node.input(1), node.optional_input(2)
    channels = x.shape[-1] if x.shape else None
    if not _can_own(network, node, filter, bias) or not isinstance(channels, int) or not dims.is_static(filter.shape):
        return None
    is_depthwise, is_volume = "depthwise" in node.op.lower(), node.op == "CONV_3D"
    first, *sizes, last = (filter.shape[-1], *filter.shape[:-1]) if is_volume else filter.shape
    axes = _windows(node, sizes)
    if is_depthwise:
        counts, kernel = [], Weight(filter, lambda array: array.reshape(*sizes, channels, -1))
        grouping = unless_default(depth_multiplier=(last // channels, 1))
    else:
        counts, kernel = (
            [first],
            Weight(filter) if is_volume else Weight(filter, lambda array: np.moveaxis(array, 0, -1)),
        )
        grouping = unless_default(groups=(channels // last, 1))

    def convolve(image: Code, **stepping: Any) -> Code:
        is_whole = max(axis.stride for axis in axes) == 1 or "strides" in stepping  # or else its result is then thinned
        settings = stepping | grouping | activation_argument(network, node, may_take_next=is_whole)
        kind = f"{'Depthwise' * is_depthwise}Conv{len(sizes)}D"
        return network.apply(
            _layer(network, node, kind, *counts, per_axis(sizes), kernel=kernel, bias=bias, **settings), image
        )

    return slid(network.body.assign, convolve, network.read(x), x.shape, axes, is_depthwise)


@form_of("Conv1DTranspose Conv2DTranspose")
def _transposed_convolution(network: Network, node: Node) -> Code | None:
    filter, bias = node.input(1), node.optional_input(2)
    channels = (node.input(0).shape or [None])[-1]
    if not _can_own(network, node, filter, bias) or not isinstance(channels, int) or not dims.is_static(filter.shape):
        return None
    count, *sizes, _ = filter.shape
    axes, kernel = _windows(node, sizes), Weight(filter, lambda array: np.moveaxis(array, 0, -2))
    settings = unless_default(
        strides=(per_axis([axis.stride for axis in axes]), 1), padding=(axes[0].padding.lower(), "valid")
    )
    settings |= activation_argument(network, node)
    layer = _layer(network, node, node.op, count, per_axis(sizes), kernel=kernel, bias=bias, **settings)
    return network.apply(layer, network.read(node.input(0)))


@form_of("FULLY_CONNECTED")
def _dense(network: Network, node: Node) -> Code | None:
    x, weights, bias, options = node.input(0), node.input(1), node.optional_input(2), node.options
    is_plain = options.weights_format == "DEFAULT" and not options.quant_spec and x.shape is not None
    if not is_plain or not _can_own(network, node, weights, bias) or not dims.is_static(weights.shape):
        return None
    (units, width), rows, rank = weights.shape, network.read(x), x.rank or 0
    is_vector = options.keep_num_dims and rank == 1
    if not x.shape or x.shape[-1] != width or is_vector or (rank != 2 and not options.keep_num_dims):
        if options.keep_num_dims and not is_vector:
            return None
        is_flattening = x.shape and rank > 2 and dims.product(x.shape[1:]) == width
        flatten = (
            partial(network.apply, network.layer(node, "layers.Flatten", is_helper=True)) if is_flattening else None
        )
        rows = flatten(rows) if flatten else network.body.assign(ops("reshape", rows, (-1, width)))
    settings = activation_argument(network, node, may_take_next=not is_vector)
    layer = _layer(network, node, "Dense", units, kernel=Weight(weights, np.transpose), bias=bias, **settings)
    result = network.apply(layer, rows)
    return indexed(result, [0]) if is_vector else result


@form_of("EMBEDDING_LOOKUP GATHER")
def _embedding(network: Network, node: Node) -> Code | None:
    lookup = traits_of(node).lookup
    assert lookup is not None
    table, ids = node.input(lookup.table), node.input(lookup.indices)
    picks_rows = node.op != "GATHER" or (node.options.axis in (0, -2) and not node.options.batch_dims)
    if not picks_rows or table.rank != 2 or not network.is_computed(ids) or not _can_own(network, node, table):
        return None
    return network.apply(
        _layer(network, node, "Embedding", *table.shape or (), kernel=Weight(table)), network.read(ids)
    )


def _zero_bias(part: str, kernel: Array) -> Array:
    return np.zeros(kernel.shape[2:] if part == "attention_output" else kernel.shape[1:], kernel.dtype)


@form_of("MultiHeadAttention")
def _attention(network: Network, node: Node) -> Code | None:
    query, value, key, *kernels = node.operands[:7]
    *biases, mask = map(node.optional_input, range(7, 12))
    if not network.parameters.can_own(node, *kernels, *biases):
        return None
    options, width, weights = node.options, (node.output.shape or [None])[-1], {}
    for part, kernel, bias in zip(("query", "key", "value", "attention_output"), kernels, biases):
        weights[f"{part}/kernel"] = Weight(kernel)
        if any(biases):  # Keras has all four or none
            weights[f"{part}/bias"] = Weight(bias) if bias else Weight(kernel, partial(_zero_bias, part))
    settings = unless_default(
        value_dim=(options.value_dim, options.key_dim),
        use_bias=(any(biases), True),
        output_shape=(width, (query.shape or [None])[-1]),
    )
    layer = network.layer(
        node, "layers.MultiHeadAttention", options.num_heads, options.key_dim, weights=weights, **settings
    )
    if any(biases) and not biases[1]:  # it would raise all scores of a query alike
        network.arrays.idle.add(f"{layer.layer_name}/key/bias")
    masks = {"attention_mask": network.read(mask)} if mask else {}
    sources = [network.read(source) for source in (query, value, *[key] * (key is not value))]
    return network.apply(layer, *sources, **masks, **unless_default(use_causal_mask=(options.is_causal, False)))
