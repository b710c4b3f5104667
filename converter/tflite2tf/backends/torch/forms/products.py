"""Linear layers, embeddings and attention."""

import math
from typing import Any

import numpy as np

from tflite2tf.backends.source.parameters import Weight
from tflite2tf.backends.torch.builder import ModuleBuilder
from tflite2tf.backends.torch.forms.images import bias_argument, kernel_and_bias
from tflite2tf.backends.torch.forms.registry import Result, form_of
from tflite2tf.backends.torch.primitives.shapes import in_shape
from tflite2tf.backends.torch.vocabulary import functional, method, torch
from tflite2tf.codegen.expressions import Code, call, operation, unless_default
from tflite2tf.ir import DType, Node, Value, dims
from tflite2tf.ops import traits_of

_MASKED_SCORE = -1e38  # not an infinity, so a target that may attend to no source attends to all


@form_of("FULLY_CONNECTED")
def _linear(builder: ModuleBuilder, node: Node) -> Result | None:
    x, weights = node.operands[:2]
    options = node.options
    if options.weights_format != "DEFAULT" or options.quant_spec or not dims.is_static(weights.shape):
        return None
    if not x.shape or any(value.dtype is not DType.FLOAT32 for value in node.operands) or len(weights.shape) != 2:
        return None
    units, width = weights.shape
    if options.keep_num_dims and x.shape[-1] != width:
        return None
    rows = builder.read(x) if options.keep_num_dims else _as_rows(builder, x, width)
    if rows is None:
        return None
    if not builder.can_own(node, weights, node.optional_input(2)):
        return builder.activated(node, functional("linear", rows, builder.read(weights), *bias_argument(builder, node)))
    owned, settings = kernel_and_bias(node)
    layer = builder.layer(node, "nn.Linear", width, units, role="linear", weights=owned, **settings)
    return builder.activated(node, call(layer, rows))


def _as_rows(builder: ModuleBuilder, x: Value, width: int) -> Code | None:
    tensor = builder.values.tensor(x)
    rows = in_shape(builder.translator, tensor, (dims.divide(dims.product(tensor.dims), width), width))
    return rows and builder.translator.in_own_order(rows)


@form_of("EMBEDDING_LOOKUP GATHER")
def _embedding(builder: ModuleBuilder, node: Node) -> Result | None:
    lookup = traits_of(node).lookup
    assert lookup is not None
    table = node.input(lookup.table)
    ids = node.input(lookup.indices)
    picks_rows = node.op != "GATHER" or (node.options.axis in (0, -2) and not node.options.batch_dims)
    if not picks_rows or table.shape is None or len(table.shape) != 2 or not builder.can_own(node, table):
        return None
    layer = builder.layer(node, "nn.Embedding", *table.shape, role="embedding", weights={"weight": Weight(table)})
    return call(layer, builder.translator.indices(builder.values.tensor(ids)))


def _projection(builder: ModuleBuilder, node: Node, role: str, kernel: Value, bias: Value | None) -> Code:
    """Returns one of attention's four layers. The output's kernel has the heads first, and the others' second."""
    assert dims.is_static(kernel.shape)
    width = math.prod(kernel.shape[: 2 if role == "output" else 1])
    weights = {"weight": Weight(kernel, lambda array: array.reshape(width, -1).T)}
    if bias:
        weights["bias"] = Weight(bias, np.ravel)
    units = math.prod(kernel.shape) // width
    settings = unless_default(bias=(bias is not None, True))
    return builder.layer(node, "nn.Linear", width, units, role=role, is_part=True, weights=weights, **settings)


@form_of("MultiHeadAttention")
def _multi_head_attention(builder: ModuleBuilder, node: Node) -> Result | None:
    query, value, key, *kernels = node.operands[:7]
    *biases, mask = map(node.optional_input, range(7, 12))
    if not builder.can_own(node, *kernels, *biases):
        return None
    heads = []
    for role, x, kernel, bias in zip(("query", "key", "value"), (query, key, value), kernels, biases):
        projected = builder.let(call(_projection(builder, node, role, kernel, bias), builder.read(x)))
        split = method(projected, "unflatten", -1, (node.options.num_heads, -1))
        heads.append(builder.body.assign(method(split, "transpose", 1, 2), role, keeps_name=True))
    settings: dict[str, Any] = unless_default(is_causal=(node.options.is_causal, False))
    if mask:
        settings = {"attn_mask": _additive_mask(builder, node, mask, *heads[:2])}
    attended = builder.body.assign(functional("scaled_dot_product_attention", *heads, **settings), "attended")
    merged = builder.let(method(method(attended, "transpose", 1, 2), "flatten", 2))
    return call(_projection(builder, node, "output", kernels[3], biases[3]), merged)


def _additive_mask(builder: ModuleBuilder, node: Node, mask: Value, query: Code, key: Code) -> Code:
    is_open = builder.read(mask)
    if mask.rank == 3:
        is_open = builder.let(method(is_open, "unsqueeze", 1))
    if node.options.is_causal:
        lengths = tuple(method(x, "size", 2) for x in (query, key))
        ones = builder.let(method(is_open, "new_ones", lengths))
        is_open = builder.let(operation("{} & {}", is_open, method(ones, "tril")))
    scores = builder.let(torch("where", is_open, 0.0, _MASKED_SCORE))
    return builder.body.assign(method(scores, "type_as", query), "mask")
