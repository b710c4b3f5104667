"""Recognizes an attention layer from its last product, by the indices that each of its products sums over."""

import math
from collections.abc import Set
from typing import NamedTuple

from tflite2tf.ir import Node, Value
from tflite2tf.passes.raising.attention_masks import Masking, masking_of
from tflite2tf.passes.raising.attention_projections import (
    PRODUCTS,
    Product,
    Projection,
    Walk,
    projection_of,
)
from tflite2tf.passes.raising.chains import NoMatch, require
from tflite2tf.passes.raising.indexed_values import Indexed
from tflite2tf.passes.raising.indices import Indices, dims_of, flat, new_layout


class Attention(NamedTuple):
    walk: Walk
    result: Indexed
    softmax: Node
    query: Projection
    key: Projection
    value: Projection
    output: Projection
    scale: float  # of the scores, from all of the factors on the way to them
    masking: Masking | None
    zeroes_masked: bool  # it masks again after the softmax, so a target that may attend to nothing gets zeros
    sources: Indices
    key_depth: Indices


class Roles(NamedTuple):
    """What the other indices of an attention layer run over."""

    batch: Indices
    targets: Indices
    heads: Indices
    value_depth: Indices
    width: Indices  # of the result


def attention_ending_in(node: Node, trained: Set[Value]) -> Attention:
    result = Indexed(node.output, new_layout(dims_of(node.output)))
    output = projection_of(node, result)
    for weights_come_first in (True, False):
        walk = Walk(trained)
        mixing, attended, factor = walk.back(output.input)
        require(factor == 1)
        product = walk.product(mixing, attended)
        try:
            product = product if weights_come_first else Product(product.right, product.left, product.summed)
            return _attention(walk, product, result, output)
        except NoMatch:
            continue
    raise NoMatch


def _attention(walk: Walk, mixing: Product, result: Indexed, output: Projection) -> Attention:
    weights, values, sources = mixing
    zeroing = masking = None
    softmax, weights, factor = walk.back(weights)
    if softmax.op != "SOFTMAX":
        zeroing = masking_of(softmax, weights)
        require(factor == 1 and zeroing.fill == 0 and softmax.op != "ADD")
        softmax, weights, factor = walk.back(zeroing.tensor)
    require(softmax.op == "SOFTMAX" and factor == 1 and sources and set(flat(weights.layout[-1])) == set(flat(sources)))
    scoring, scores, scale = walk.back(weights.operand(softmax.input(0)))
    scale *= softmax.options.beta
    if scoring.op not in (*PRODUCTS, "PACK"):
        require(scale == 1 and scoring.op != "MUL")
        masking = masking_of(scoring, scores)
        scoring, scores, scale = walk.back(masking.tensor)
    require(zeroing is None or (masking and masking.has_condition_of(zeroing)))
    queries, keys, key_depth = walk.product(scoring, scores)
    if set(keys.indices).isdisjoint(flat(sources)):
        queries, keys = keys, queries
    query, key, value = map(walk.to_projection, (queries, keys, values))
    scale *= query.factor * key.factor
    require(value.factor == 1 and math.isfinite(scale))
    is_zeroed = zeroing is not None
    return Attention(walk, result, softmax, query, key, value, output, scale, masking, is_zeroed, sources, key_depth)


def roles_in(attention: Attention) -> Roles:
    """As they would be in Keras's layer. Laying out each operand in them then shows whether they are."""
    merged, in_query_kernel = flat(attention.output.summed), set(attention.query.kernel.indices)
    heads = tuple(index for index in merged if index in in_query_kernel)
    width = tuple(index for index in attention.result.indices if index in attention.output.kernel.indices)
    rows = [index for index in attention.result.indices if index not in width]
    batch = tuple(index for index in rows if index in attention.key.input.indices)
    targets = tuple(index for index in rows if index not in batch)
    return Roles(batch, targets, heads, tuple(index for index in merged if index not in heads), width)
