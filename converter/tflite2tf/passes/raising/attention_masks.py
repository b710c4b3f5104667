"""Reads the ways in which attention scores are masked, as one boolean tensor."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tflite2tf.ir import Array, Constant, DType, Node, Value
from tflite2tf.passes.rewriting.constants import lone_number, scaled_operand, uniform_number
from tflite2tf.passes.rewriting.declining import Declined, attempt, present, require
from tflite2tf.passes.rewriting.indices import Indices, flat
from tflite2tf.passes.rewriting.layouts import Indexed
from tflite2tf.passes.rewriting.matching import either_order, made_by
from tflite2tf.passes.rewriting.walks import end_of_trail

_SELECTS = ("SELECT", "SELECT_V2")
_NEUTRAL = {"ADD": 0, "MUL": 1}  # the operand with which each changes nothing


class Masking(NamedTuple):
    """An operator that keeps `tensor` where the condition holds, and elsewhere replaces it by `fill` or adds that."""

    tensor: Indexed
    condition: Indexed
    is_negated: bool
    fill: float
    is_added: bool = False

    def has_condition_of(self, other: Masking) -> bool:
        mine = self.condition.source()
        theirs = other.condition.source()
        if self.is_negated != other.is_negated or mine.indices != theirs.indices:
            return False
        if mine.value.constant and theirs.value.constant:
            return np.array_equal(mine.value.constant.numpy().ravel(), theirs.value.constant.numpy().ravel())
        return mine.value is theirs.value


class _Choice(NamedTuple):
    """A tensor that holds one number where a condition is true, and another where it is false."""

    condition: Indexed
    if_true: float
    if_false: float


class _Linear(NamedTuple):
    """`tensor * slope + shift`"""

    tensor: Indexed
    slope: float = 1.0
    shift: float = 0.0


def masking_of(node: Node, result: Indexed) -> Masking:
    if node.op in _SELECTS:
        condition = _select_condition(node, result)
        _, if_true, if_false = node.operands
        if (fill := _uniform(if_false)) is not None:
            return Masking(result.operand(if_true), condition, False, fill)
        return Masking(result.operand(if_false), condition, True, present(_uniform(if_true)))
    neutral = present(_NEUTRAL.get(node.op))
    for tensor, other in either_order(node):
        choice = attempt(_choice, result.operand(other))
        if choice and neutral in (choice.if_true, choice.if_false):
            is_negated = choice.if_true != neutral
            fill = choice.if_true if is_negated else choice.if_false
            require(node.op == "ADD" or fill == 0)
            return Masking(result.operand(tensor), choice.condition, is_negated, fill, is_added=node.op == "ADD")
    raise Declined


def _select_condition(node: Node, result: Indexed) -> Indexed:
    require(node.op == "SELECT_V2" or node.input(0).rank == result.value.rank)  # SELECT takes a vector for the rows
    return result.operand(node.input(0))


def _uniform(value: Value) -> float | None:
    return uniform_number(value, at_any_size=True)  # a fill may be as large as the scores


def _choice(tensor: Indexed) -> _Choice:
    """Reads a tensor of two numbers, also through arithmetic with numbers, as in `(1 - cast(mask)) * -1e9`."""
    tensor, slope, shift = end_of_trail(_Linear(tensor.source()), _before_arithmetic)
    condition, if_true, if_false = _plain_choice(tensor)
    return _Choice(condition, if_true * slope + shift, if_false * slope + shift)


def _before_arithmetic(later: _Linear) -> _Linear:
    node = present(made_by(later.tensor.value, "MUL", "DIV", "ADD", "SUB", "BROADCAST_TO"))
    x, slope, shift = _as_linear(node)
    return _Linear(later.tensor.operand(x).source(), later.slope * slope, later.shift + later.slope * shift)


def _as_linear(node: Node) -> tuple[Value, float, float]:
    """Reads the node as `x * slope + shift`, and returns those three."""
    if node.op == "BROADCAST_TO":
        return node.input(0), 1, 0
    if node.op in ("ADD", "SUB"):
        sign = 1 if node.op == "ADD" else -1
        if (number := lone_number(node.input(1))) is not None:
            return node.input(0), 1, sign * number
        return node.input(1), sign, present(lone_number(node.input(0)))
    x, factor = present(scaled_operand(node))
    require(math.isfinite(factor))
    return x, factor, 0


def _plain_choice(tensor: Indexed) -> _Choice:
    if cast := made_by(tensor.value, "CAST"):
        require(cast.input(0).dtype is DType.BOOL)
        return _Choice(tensor.operand(cast.input(0)), 1, 0)
    if select := made_by(tensor.value, *_SELECTS):
        if_true, if_false = (present(_uniform(value)) for value in select.operands[1:])
        return _Choice(_select_condition(select, tensor), if_true, if_false)
    data = present(tensor.value.constant).numpy()
    high = data.max()
    low = data.min()
    require(((data == high) | (data == low)).all())
    condition = Node.const(Constant.of(data == high), Value(tensor.value.name)).output
    return _Choice(Indexed(condition, tensor.layout), float(high), float(low))


def as_array(constant: Indexed, *axes: Indices) -> Array:
    """Returns the constant's data with these axes, which have size 1 where it does not vary along one."""
    return constant.as_weight(spanned(constant, *axes)).constant().numpy()


def spanned(mask: Indexed, *axes: Indices) -> tuple[Indices, ...]:
    """Returns the axes, with no indices in place of each that the mask does not vary along."""
    return tuple(() if set(mask.indices).isdisjoint(flat(axis)) else axis for axis in axes)


def is_causal(allowed: Array) -> bool:
    return allowed.shape[-2] == allowed.shape[-1] > 1 and bool((allowed == np.tri(allowed.shape[-1], dtype=bool)).all())


def without_fixed_terms(condition: Indexed, axes: tuple[Indices, ...], takes_causal: bool) -> tuple[Indexed, bool]:
    """Takes `true &` off a condition, and `causal &` if asked to. Also tells whether there was a causal term."""

    def step(state: tuple[Indexed, bool]) -> tuple[Indexed, bool] | None:
        later, has_causal_term = state
        source = later.source()
        node = present(made_by(source.value, "BROADCAST_TO", "LOGICAL_AND"))
        if node.op == "BROADCAST_TO":
            return source.operand(node.input(0)), has_causal_term
        for rest, term in either_order(node):
            if _uniform(term) == 1:
                return source.operand(rest), has_causal_term
        for rest, term in either_order(node):
            fixed = source.operand(term).source()
            if takes_causal and fixed.value.constant and is_causal(as_array(fixed, *axes)):
                return source.operand(rest), True
        return None

    return end_of_trail((condition, False), step)
