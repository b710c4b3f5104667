"""Reads the ways in which attention scores are masked, as one boolean tensor."""

import math
from typing import NamedTuple

import numpy as np

from tflite2tf.ir import Array, Constant, DType, Node, Value
from tflite2tf.passes.raising.attention_projections import scaled_operand
from tflite2tf.passes.raising.chains import NoMatch, require
from tflite2tf.passes.raising.indexed_values import MOST_STEPS, Indexed, Rearrangement
from tflite2tf.passes.raising.indices import Indices, flat
from tflite2tf.passes.raising.matching import either_order, lone_number, made_by

_SELECTS = ("SELECT", "SELECT_V2")


class Choice(NamedTuple):
    """A tensor that holds one number where a condition is true, and another where it is false."""

    condition: Indexed
    if_true: float
    if_false: float


class Masking(NamedTuple):
    """An operator that keeps `tensor` where the condition holds, and elsewhere replaces it by `fill` or adds that."""

    tensor: Indexed
    condition: Indexed
    is_negated: bool
    fill: float
    is_added: bool = False

    def has_condition_of(self, other: "Masking") -> bool:
        mine, theirs = self.condition.source(), other.condition.source()
        if self.is_negated != other.is_negated or mine.indices != theirs.indices:
            return False
        a, b = mine.value.constant, theirs.value.constant
        return np.array_equal(a.numpy().ravel(), b.numpy().ravel()) if a and b else mine.value is theirs.value


def masking_of(node: Node, result: Indexed) -> Masking:
    if node.op in _SELECTS:
        condition = _select_condition(node, result)
        for is_negated, kept, filler in ((False, 1, 2), (True, 2, 1)):
            if (fill := _uniform(result.operand(node.input(filler)))) is not None:
                return Masking(result.operand(node.input(kept)), condition, is_negated, fill)
    neutral = {"ADD": 0, "MUL": 1}.get(node.op)
    for tensor, other in () if neutral is None else either_order(node):
        choice = _choice(result.operand(other))
        if choice and neutral in (choice.if_true, choice.if_false):
            is_negated = choice.if_true != neutral
            fill = choice.if_true if is_negated else choice.if_false
            require(node.op == "ADD" or fill == 0)
            return Masking(result.operand(tensor), choice.condition, is_negated, fill, is_added=node.op == "ADD")
    raise NoMatch


def _select_condition(node: Node, result: Indexed) -> Indexed:
    require(node.op == "SELECT_V2" or node.input(0).rank == result.value.rank)  # SELECT takes a vector for the rows
    return result.operand(node.input(0))


def _uniform(tensor: Indexed) -> float | None:
    """The number that fills it."""
    value = tensor.source().value
    if spread := made_by(value, "FILL", "BROADCAST_TO"):
        return lone_number(spread.input(1 if spread.op == "FILL" else 0))
    data = value.constant.numpy() if value.constant else None
    return float(data.flat[0]) if data is not None and (data == data.flat[0]).all() else None


def _choice(tensor: Indexed) -> Choice | None:
    """Looks through arithmetic with numbers, as in `(1 - cast(mask)) * -1e9`."""
    slope, shift = 1.0, 0.0
    for _ in range(MOST_STEPS):
        tensor = tensor.source()
        node = made_by(tensor.value, "Const", "CAST", "MUL", "DIV", "ADD", "SUB", "BROADCAST_TO", *_SELECTS)
        if node is None:
            return None
        if step := _linear_step(node):
            tensor, slope, shift = tensor.operand(step[0]), slope * step[1], shift + slope * step[2]
            continue
        found = _plain_choice(node, tensor)
        return found and Choice(found.condition, found.if_true * slope + shift, found.if_false * slope + shift)
    return None


def _linear_step(node: Node) -> tuple[Value, float, float] | None:
    """The node as `x * slope + shift`."""
    if node.op == "BROADCAST_TO":
        return node.input(0), 1, 0
    if node.op in ("ADD", "SUB"):
        sign = 1 if node.op == "ADD" else -1
        if (number := lone_number(node.input(1))) is not None:
            return node.input(0), 1, sign * number
        if (number := lone_number(node.input(0))) is not None:
            return node.input(1), sign, number
    scaling = scaled_operand(node)
    return (*scaling, 0) if scaling and math.isfinite(scaling[1]) else None


def _plain_choice(node: Node, tensor: Indexed) -> Choice | None:
    if node.op == "CAST" and node.input(0).dtype is DType.BOOL:
        return Choice(tensor.operand(node.input(0)), 1, 0)
    if node.op in _SELECTS:
        if_true, if_false = (_uniform(tensor.operand(value)) for value in node.operands[1:])
        return (
            None if if_true is None or if_false is None else Choice(_select_condition(node, tensor), if_true, if_false)
        )
    if node.op != "Const":
        return None
    data = node.options.numpy()
    high, low = data.max(), data.min()
    if not ((data == high) | (data == low)).all():
        return None
    condition = Node.const(Constant.of(data == high), Value(tensor.value.name)).output
    return Choice(Indexed(condition, tensor.layout), float(high), float(low))


def as_array(constant: Indexed, *axes: Indices) -> Array:
    """With these axes, of size 1 where the constant does not vary along one."""
    return Rearrangement.of(constant, spanned(constant, *axes)).constant().numpy()


def spanned(mask: Indexed, *axes: Indices) -> tuple[Indices, ...]:
    return tuple(() if set(mask.indices).isdisjoint(flat(axis)) else axis for axis in axes)


def is_causal(allowed: Array) -> bool:
    return allowed.shape[-2] == allowed.shape[-1] > 1 and bool((allowed == np.tri(allowed.shape[-1], dtype=bool)).all())


def without_fixed_terms(condition: Indexed, axes: tuple[Indices, ...], takes_causal: bool) -> tuple[Indexed, bool]:
    """Takes `true &` off a condition, and `causal &` if asked to. Also tells whether there was a causal term."""
    has_causal_term = False
    for _ in range(MOST_STEPS):
        source = condition.source()
        if stretch := made_by(source.value, "BROADCAST_TO"):
            condition = source.operand(stretch.input(0))
            continue
        conjunction = made_by(source.value, "LOGICAL_AND")
        pairs = [(source.operand(a), source.operand(b)) for a, b in either_order(conjunction)] if conjunction else []
        rest = next((rest for rest, term in pairs if _uniform(term) == 1), None)
        if rest is None and takes_causal:
            constants = ((rest, term.source()) for rest, term in pairs if term.source().value.constant)
            rest = next((rest for rest, term in constants if is_causal(as_array(term, *axes))), None)
            has_causal_term |= rest is not None
        if rest is None:
            break
        condition = rest
    return condition, has_causal_term
