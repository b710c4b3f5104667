"""Recognizes an attention layer from its last product, by the indices that each of its products sums over."""

import math
from collections.abc import Set
from typing import NamedTuple

from tflite2tf.ir import Node, Value
from tflite2tf.passes.raising.attention_masks import Masking, masking_of
from tflite2tf.passes.raising.attention_projections import MATMULS, Projection, Walk, projection_of
from tflite2tf.passes.rewriting.declining import attempt, require
from tflite2tf.passes.rewriting.indices import Indices, flat
from tflite2tf.passes.rewriting.layouts import Indexed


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
    sources: Indices  # the positions that are attended to
    key_depth: Indices


class Roles(NamedTuple):
    """What the other indices of an attention layer run over."""

    batch: Indices
    targets: Indices  # the positions that attend
    heads: Indices
    value_depth: Indices
    width: Indices  # of the result


def attention_ending_in(node: Node, parameters: Set[Value]) -> Attention:
    """Reads the layer whose output projection the node is. Its scores may be either operand of the product before."""
    result = Indexed.of(node.output)
    output = projection_of(node, result)
    found = attempt(_attention, Walk(parameters), result, output, weights_come_first=True)
    return found or _attention(Walk(parameters), result, output, weights_come_first=False)


def _attention(walk: Walk, result: Indexed, output: Projection, *, weights_come_first: bool) -> Attention:
    attended = walk.back(output.input)
    require(attended.factor == 1)
    weights, values, sources = walk.contraction(attended.tensor)
    if not weights_come_first:
        weights, values = values, weights

    normalized, zeroing = walk.softmax(weights, sources)
    softmax = normalized.node
    scores = walk.back(normalized.tensor.operand(softmax.input(0)))
    scale = scores.factor * softmax.options.beta
    masking = None
    if scores.node.op not in (*MATMULS, "PACK"):
        require(scale == 1 and scores.node.op != "MUL")
        masking = masking_of(scores.node, scores.tensor)
        scores = walk.back(masking.tensor)
        scale = scores.factor
    require(zeroing is None or (masking and masking.has_condition_of(zeroing)))

    queries, keys, key_depth = walk.contraction(scores.tensor)
    if set(keys.indices).isdisjoint(flat(sources)):
        queries, keys = keys, queries
    query, key, value = map(walk.projection, (queries, keys, values))
    scale *= query.factor * key.factor
    require(value.factor == 1 and math.isfinite(scale))
    is_zeroed = zeroing is not None
    return Attention(walk, result, softmax, query, key, value, output, scale, masking, is_zeroed, sources, key_depth)


def roles_in(attention: Attention) -> Roles:
    """Returns the roles that the indices would have in Keras's layer. Laying out each operand shows whether they do."""
    merged = flat(attention.output.summed)
    heads = tuple(index for index in merged if index in attention.query.kernel.indices)
    value_depth = tuple(index for index in merged if index not in heads)
    width = tuple(index for index in attention.result.indices if index in attention.output.kernel.indices)
    rows = [index for index in attention.result.indices if index not in width]
    batch = tuple(index for index in rows if index in attention.key.input.indices)
    targets = tuple(index for index in rows if index not in batch)
    return Roles(batch, targets, heads, value_depth, width)
