"""Reads `softmax(scale * query @ key.T + masks) @ value` from its last product, by the indices that each sums over."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tflite2tf.ir import Dim, Node
from tflite2tf.passes.raising.attention_masks import Masking, masking_of, without_fixed_terms
from tflite2tf.passes.raising.attention_projections import MATMULS, Scaled, Walk
from tflite2tf.passes.rewriting.constants import scaled_operand, uniform_number
from tflite2tf.passes.rewriting.declining import Declined, attempt, present, require
from tflite2tf.passes.rewriting.indices import Indices, flat, regrouped
from tflite2tf.passes.rewriting.layouts import Indexed
from tflite2tf.passes.rewriting.matching import activation_of, dims_of, either_order, made_by, static
from tflite2tf.passes.rewriting.walks import end_of_trail

_MOST_ADDENDS = 2  # a mask, and a bias by position


class Scores(NamedTuple):
    """`scale * query @ key.T + addends`, which may then be masked by a choice."""

    query: Indexed
    key: Indexed
    depth: Indices
    scale: float
    addends: tuple[Indexed, ...] = ()
    choice: Masking | None = None


class Reading(NamedTuple):
    nodes: set[Node]  # from the first product on
    softmax: Node
    scores: Scores
    value: Indexed
    sources: Indices  # the positions that are attended to
    zeroes_masked: bool  # it masks again after the softmax, so a target that may attend to nothing gets zeros


def attention_giving(result: Indexed) -> Reading:
    return attempt(_reading, result, weights_come_first=True) or _reading(result, weights_come_first=False)


def _reading(result: Indexed, *, weights_come_first: bool) -> Reading:
    walk = Walk(set())
    weights, values, sources = walk.contraction(result)
    if not weights_come_first:
        weights, values = values, weights
    normalized, zeroing = walk.softmax(weights, sources)
    softmax = normalized.node
    scores = _scores(walk, normalized.tensor.operand(softmax.input(0)), softmax.options.beta, sources)
    require(math.isfinite(scores.scale) and scores.scale > 0)
    require(zeroing is None or (scores.choice and scores.choice.has_condition_of(zeroing)))
    return Reading(walk.nodes, softmax, scores, unrepeated(values), sources, zeroing is not None)


def _scores(walk: Walk, tensor: Indexed, factor: float, sources: Indices, masks: int = 0) -> Scores:
    """Reads the scores, of which this many masks have been taken off already."""
    scaled = walk.back(tensor)
    node = scaled.node
    factor *= scaled.factor
    if node.op in (*MATMULS, "PACK"):
        return _product(walk, scaled.tensor, factor, sources)
    require(factor == 1 and masks <= _MOST_ADDENDS)
    if node.op != "ADD":
        choice = masking_of(node, scaled.tensor)
        require(node.op != "MUL" and not masks)
        scores = _scores(walk, choice.tensor, 1.0, sources, masks + 1)
        condition, _ = without_fixed_terms(choice.condition, (), takes_causal=False)
        return scores._replace(choice=choice._replace(condition=unrepeated(condition)))
    for earlier, addend in either_order(node):
        trial = Walk(set())
        if found := attempt(_scores, trial, scaled.tensor.operand(earlier), 1.0, sources, masks + 1):
            walk.nodes |= trial.nodes
            return found._replace(addends=(*found.addends, unrepeated(scaled.tensor.operand(addend))))
    raise Declined


def _product(walk: Walk, result: Indexed, factor: float, sources: Indices) -> Scores:
    queries, keys, depth = walk.contraction(result)
    if set(keys.indices).isdisjoint(flat(sources)):
        queries, keys = keys, queries
    query = end_of_trail(Scaled(queries, 1.0), _before_factor)
    key = end_of_trail(Scaled(unrepeated(keys), 1.0), _before_factor)
    return Scores(query.tensor, unrepeated(key.tensor), depth, factor * query.factor * key.factor)


def _before_factor(later: Scaled) -> Scaled:
    source = later.tensor.source()
    operand, factor = present(scaled_operand(present(made_by(source.value, "MUL", "DIV"))))
    return Scaled(source.operand(operand), later.factor * factor)


def unrepeated(tensor: Indexed) -> Indexed:
    """Returns the tensor of which this one holds copies. It lacks the indices that run over those."""
    return end_of_trail(tensor, _before_repeating)


def _before_repeating(later: Indexed) -> Indexed:
    result = later.source()
    node = present(result.value.producer)
    require(activation_of(node) == "NONE")
    if node.op == "BROADCAST_TO":
        return result.operand(node.input(0))
    if node.op == "MUL":  # older converters broadcast so
        spread = (x for x, ones in either_order(node) if uniform_number(ones, at_any_size=True) == 1)
        return result.operand(present(next(spread, None)))
    if node.op == "GATHER":
        return _before_gathering(result, node)
    require(node.op == "TILE" or (node.op in ("CONCATENATION", "PACK") and len(set(node.inputs)) == 1))
    x = node.input(0)
    if node.op == "PACK":
        axis = node.options.axis % len(result.layout)
        return Indexed(x, result.layout[:axis] + result.layout[axis + 1 :])
    return Indexed(x, tuple(map(_one_copy, result.layout, dims_of(result.value), dims_of(x))))


def _one_copy(indices: Indices, length: Dim, size: Dim) -> Indices:
    """Returns the indices within one of the copies that lie one after another along an axis."""
    if length == size:
        require(size is not None)
        return indices
    length, size = static((length, size))
    return regrouped((indices,), (length,), (length // size, size))[1]


def _before_gathering(result: Indexed, node: Node) -> Indexed:
    """Reads a GATHER that repeats each entry of an axis in place."""
    x, picks = node.operands
    require(picks.rank == 1 and not node.options.batch_dims)
    axis = node.options.axis % len(result.layout)
    size, length = static((dims_of(x)[axis], dims_of(picks)[0]))
    require(np.array_equal(present(picks.constant).numpy(), np.repeat(np.arange(size), length // size)))
    kept, _ = regrouped((result.layout[axis],), (length,), (size, length // size))
    return Indexed(x, (*result.layout[:axis], kept, *result.layout[axis + 1 :]))
