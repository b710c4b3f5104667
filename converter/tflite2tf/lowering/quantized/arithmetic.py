"""Elementwise arithmetic and comparisons of two quantized operands."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tflite2tf.ir import Array, DType, Node, Value, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.arithmetic import binary, broadcastable
from tflite2tf.lowering.quantized.codes import CODES, mapped, offset_free, operand_scale, scale, tabulated, to_codes
from tflite2tf.lowering.quantized.fixed_point import (
    Int64,
    Multiplier,
    bit_length,
    doubling_high_multiply,
    exponent_of_two,
    rescale,
    rounding_shift,
    unchecked_shift,
)
from tflite2tf.lowering.quantized.linear_form import as_linear_form
from tflite2tf.lowering.quantized.transcendental import reciprocal
from tflite2tf.lowering.registry import PLAIN, lowers_quantized, no_exact_lowering

_Function = Callable[..., Any]


def combined(
    node: Node, x: Tensor, y: Tensor, function: _Function, each: tuple[_Function, _Function] | None = None
) -> Tensor:
    """`function` of the operands' distances from their zero points, which first go through `each`.

    With a single number on one side, the whole operator is one table.
    """
    first, second = each or (None, None)

    def prepared(codes: Any, index: int, step: _Function | None) -> Any:
        if step and isinstance(codes, Tensor):
            return mapped(codes, lambda wide: step(offset_free(wide, node.input(index))))
        wide = emit.cast(codes, DType.INT64) if isinstance(codes, Tensor) else codes.astype(np.int64).ravel()
        steps = offset_free(wide, node.input(index))
        return step(steps) if step else steps

    def whole(a: Any, b: Any) -> Any:
        return function(prepared(a, 0, first), prepared(b, 1, second))

    if _is_lone_code(y, beside=x):
        return tabulated(x, lambda codes: whole(codes, y.known()))
    if _is_lone_code(x, beside=y):
        return tabulated(y, lambda codes: whole(x.known(), codes))
    return whole(*broadcastable(x, y))  # type: ignore[no-any-return]


def _is_lone_code(x: Tensor, beside: Tensor) -> bool:
    fits = x.constant is not None and x.constant.size == 1 and x.rank <= len(beside.shape or ())
    return fits and beside.dtype.bits == 8


def _to_common_scale(node: Node, headroom: int) -> tuple[tuple[_Function, _Function], float]:
    """The steps that bring both operands to one finer scale, and that scale before `headroom` bits divide it."""
    common = 2 * float(max(scale(node.input(0)), scale(node.input(1))))

    def step(value: Value) -> _Function:
        multiplier = Multiplier.of(float(scale(value)) / common)
        if multiplier.fraction == 2**30 and multiplier.shift == 0:
            return lambda steps: steps * (1 << headroom - 1)
        return lambda steps: rescale(steps * (1 << headroom), multiplier)

    return (step(node.input(0)), step(node.input(1))), common


def _below_one(real: float) -> Multiplier:
    multiplier = Multiplier.of(real)
    if multiplier.shift > 0:
        raise no_exact_lowering("an output scale so much finer than the inputs' that LiteRT's result is undefined")
    return multiplier


@lowers_quantized("ADD SUB", CODES)
def _add(node: Node, x: Tensor, y: Tensor) -> Tensor:
    def total(a: Int64, b: Int64) -> Int64:
        return a + b if node.op == "ADD" else a - b

    if x.dtype is DType.INT16 and node.options.pot_scale_int16:
        first, second, result = (exponent_of_two(scale(value)) for value in (*node.operands, node.output))
        if first is not None and second is not None and result is not None:
            if max(first, second) != result or result - min(first, second) > 15 or _add_broadcasts(node, x, y):
                raise no_exact_lowering("power-of-two scales or shapes that LiteRT's int16 kernel does not take")
            shifts = (lambda a: rounding_shift(a, result - first), lambda b: rounding_shift(b, result - second))
            return combined(node, x, y, lambda a, b: to_codes(total(a, b), node), shifts)
    headroom = 15 if x.dtype is DType.INT16 else 20
    each, common = _to_common_scale(node, headroom)
    multiplier = _below_one(common / (2**headroom * float(scale(node.output))))

    def finish(a: Int64, b: Int64) -> Int64:
        return to_codes(rescale(total(a, b), multiplier), node)

    def exact(*codes: Array) -> Any:
        return finish(*(step(offset_free(wide, value)) for step, wide, value in zip(each, codes, node.operands)))

    if x.dtype.bits == y.dtype.bits == 8 and not _is_lone_code(x, beside=y) and not _is_lone_code(y, beside=x):
        left, right = (float(scale(value)) / float(scale(node.output)) for value in node.operands)
        x, y = broadcastable(x, y)
        if linear := as_linear_form(node, x, y, (left, right if node.op == "ADD" else -right), exact):
            return linear
    return combined(node, x, y, finish, each)


def _add_broadcasts(node: Node, x: Tensor, y: Tensor) -> bool:
    if node.op != "ADD" or not dims.is_static(node.output.shape):
        return False
    return not dims.product(x.dims) == dims.product(y.dims) == dims.product(node.output.shape)


@lowers_quantized("SQUARED_DIFFERENCE", {DType.INT8})
def _squared_difference(node: Node, x: Tensor, y: Tensor) -> Tensor:
    each, common = _to_common_scale(node, 7)
    multiplier = _below_one(common * common / (2**14 * float(scale(node.output))))

    def square(a: Int64, b: Int64) -> Int64:
        difference = a - b
        return to_codes(rescale(difference * difference, multiplier), node)  # type: ignore[no-any-return]

    return combined(node, x, y, square, each)


@lowers_quantized("MUL", CODES)
def _mul(node: Node, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype is DType.INT16 and node.output.dtype is not DType.INT16:
        return _narrowing_product(node, x, y)
    first, second = (float(operand_scale(value)) for value in node.operands)
    multiplier = Multiplier.wrapping(first * second / float(scale(node.output)))
    return combined(node, x, y, lambda a, b: to_codes(rescale(a * b, multiplier), node))


def _narrowing_product(node: Node, x: Tensor, y: Tensor) -> Tensor:
    """From int16 to 8 bits, LiteRT takes all three tensors for fractions, whatever their scales say."""
    a, b = (emit.cast(operand, DType.INT64) for operand in broadcastable(x, y))
    return to_codes(rounding_shift(doubling_high_multiply(a, b, DType.INT16), 8), node)


@lowers_quantized("DIV", CODES)
def _div(node: Node, x: Tensor, y: Tensor) -> Tensor:
    multiplier = Multiplier.of(float(scale(node.input(0))) / (float(scale(node.input(1))) * float(scale(node.output))))

    def divide(a: Int64, b: Int64) -> Int64:
        a = emit.where(b < 0, -a, a)
        inverse, bits = reciprocal(emit.maximum(emit.maximum(b, -b), 1), 31)
        headroom = 31 - bit_length(emit.maximum(a, -1 - a))
        quotient = doubling_high_multiply(doubling_high_multiply(a << headroom, inverse), multiplier.fraction)
        return to_codes(unchecked_shift(quotient, bits + headroom - multiplier.shift), node)  # type: ignore[no-any-return]

    return combined(node, x, y, divide)


_COMPARISONS = {
    name: name.title().replace("_", "")
    for name in ["EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"]
}


@lowers_quantized(" ".join(_COMPARISONS))
def _compare(node: Node, x: Tensor, y: Tensor) -> Tensor:
    def in_256ths(codes: Tensor, value: Value) -> Tensor:
        if scale(value) == 1:
            raise no_exact_lowering("comparing at the scale 1, on which LiteRT aborts")
        fraction, shift = Multiplier.of(scale(value))
        return mapped(
            codes, lambda c: unchecked_shift(doubling_high_multiply(offset_free(c, value) * 256, fraction), -shift)
        )

    if x.dtype.bits == 8 or (
        x.dtype is DType.INT16 and node.op in ("EQUAL", "NOT_EQUAL")
    ):  # the other kernels compare codes
        x, y = in_256ths(x, node.input(0)), in_256ths(y, node.input(1))
    return binary(_COMPARISONS[node.op], x, y)


# LiteRT runs these on the codes as plain integers.
for _name in ("NEG", "FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR", "RIGHT_SHIFT"):
    lowers_quantized(_name, PLAIN[_name].types)(PLAIN[_name].function)
