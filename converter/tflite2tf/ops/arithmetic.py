"""Elementwise arithmetic, comparisons and selection."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Array, Dim, DType, Node, Shape, Value, dims
from tflite2tf.ops.activation import define_unary, fused_bounds
from tflite2tf.ops.registry import FoldRule, define, define_integer_kernel
from tflite2tf.ops.rules import (
    alike,
    always,
    broadcast_shape,
    describe,
    equal_shapes,
    like,
    requantized,
    same_shape,
    traced,
)
from tflite2tf.ops.traits import (
    Axes,
    Codes,
    NonFinite,
    Parameters,
    Scaling,
    computing,
    moving,
    stepping,
)


class AddOptions(NamedTuple):
    fused_activation_function: str = "NONE"
    pot_scale_int16: bool = False


class SubOptions(NamedTuple):
    fused_activation_function: str = "NONE"
    pot_scale_int16: bool = False


class MulOptions(NamedTuple):
    fused_activation_function: str = "NONE"


class DivOptions(NamedTuple):
    fused_activation_function: str = "NONE"


def _is_unfused(node: Node) -> bool:
    return getattr(node.options, "fused_activation_function", "NONE") == "NONE"


def _folded(function: Callable[..., Any], *, floats: bool = True) -> FoldRule:
    """Folds only where NumPy and LiteRT cannot disagree: wide integers, and finite floats."""

    def fold(node: Node, *arrays: Array) -> Array | None:
        if arrays[-1].dtype not in (np.int32, np.int64, np.float32 if floats else np.int32):
            return None
        if arrays[0].dtype != arrays[-1].dtype:
            return None
        with np.errstate(all="ignore"):
            result = np.asarray(function(*arrays))
        if not all(np.isfinite(array).all() for array in (*arrays, result)):
            return None
        if _is_unfused(node):
            return result
        return np.clip(result, *fused_bounds(node)) if result.dtype == np.float32 else None

    return fold


def _followed(function: Callable[[Dim, Dim], Dim]) -> FoldRule:
    on_arrays = np.frompyfunc(function, 2, 1)

    def follow(node: Node, a: Array, b: Array) -> Array | None:
        return np.asarray(on_arrays(a, b), object) if _is_unfused(node) else None

    return traced(follow)


def _guarded(function: Callable[[Array, Array], Any]) -> Callable[[Array, Array], Any]:
    """A zero divisor is an error of the running model, and must not be folded away."""
    return lambda a, b: function(a, b) if b.all() else np.nan


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype == np.float32 else (a - np.fmod(a, b)) // b


def _multiply_dtype(node: Node) -> list[DType | None]:
    alike(node)
    return requantized(node)


def _binary(names: str, **details: Any) -> None:
    define(names, "x y", **{"dtype": alike, "shape": broadcast_shape, **details})


_SCALING = computing(Axes.BROADCASTING, non_finite=NonFinite.CLAMPED, fuses_clamp=True, parameters=Parameters.FACTORS)
_binary("ADD", options=AddOptions, fold=_folded(np.add), trace=_followed(dims.add), traits=_SCALING)
_binary("SUB", options=SubOptions, fold=_folded(np.subtract), trace=_followed(dims.subtract), traits=_SCALING)
_binary(
    "MUL",
    options=MulOptions,
    dtype=_multiply_dtype,
    fold=_folded(np.multiply),
    trace=_followed(dims.multiply),
    traits=_SCALING,
)
_binary(
    "DIV",
    options=DivOptions,
    fold=_folded(_guarded(_divide)),
    trace=_followed(dims.divide),
    traits=_SCALING._replace(approximates=True),
)
_binary(
    "FLOOR_DIV",
    fold=_folded(_guarded(np.floor_divide), floats=False),
    trace=_followed(dims.floor_divide),
    traits=stepping(Axes.BROADCASTING, codes=Codes.AS_INTEGERS, non_finite=NonFinite.MADE),
)
_binary(
    "FLOOR_MOD",
    fold=_folded(_guarded(np.mod), floats=False),
    traits=stepping(Axes.BROADCASTING, codes=Codes.AS_INTEGERS),
)
_binary("MAXIMUM", fold=_folded(np.maximum), traits=computing(Axes.BROADCASTING, codes=Codes.AS_THEY_ARE))
_binary("MINIMUM", fold=_folded(np.minimum), traits=computing(Axes.BROADCASTING, codes=Codes.AS_THEY_ARE))
_binary("POW", traits=computing(Axes.BROADCASTING, non_finite=NonFinite.MADE))
_binary("SQUARED_DIFFERENCE", traits=computing(Axes.BROADCASTING, bounds=(0, math.inf), approximates=True))
_binary("ATAN2", traits=stepping(Axes.ALIGNED))
_binary("BITWISE_XOR RIGHT_SHIFT LOGICAL_AND LOGICAL_OR", traits=stepping(Axes.BROADCASTING, codes=Codes.AS_INTEGERS))

for _name, _compare in {
    "EQUAL": np.equal,
    "NOT_EQUAL": np.not_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
}.items():
    _binary(_name, dtype=always(DType.BOOL), fold=_folded(_compare), traits=stepping(Axes.BROADCASTING))

define(
    "NEG",
    "input",
    dtype=like(0),
    shape=same_shape,
    fold=_folded(np.negative),
    traits=computing(Axes.ELEMENTWISE, codes=Codes.AS_SYMMETRIC),
)
define(
    "FLOOR",
    "input",
    dtype=like(0),
    shape=same_shape,
    fold=_folded(lambda x: np.floor(x).astype(x.dtype)),
    traits=stepping(Axes.ELEMENTWISE),
)
define_unary("ABS", computing(Axes.ELEMENTWISE, bounds=(0, math.inf)))
define_unary("CEIL ROUND SIGN LOGICAL_NOT", stepping(Axes.ELEMENTWISE))
define_unary("COS SIN", computing(Axes.ELEMENTWISE, bounds=(-1, 1)))
define_unary("EXP", computing(Axes.ELEMENTWISE, bounds=(0, math.inf), non_finite=NonFinite.MADE, approximates=True))
define_unary("LOG", computing(Axes.ELEMENTWISE, non_finite=NonFinite.MADE_AT_ZERO, approximates=True))
define_unary(
    "RSQRT SQRT",
    computing(Axes.ELEMENTWISE, bounds=(0, math.inf), non_finite=NonFinite.MADE_AT_ZERO, approximates=True),
)
define_unary("SQUARE", computing(Axes.ELEMENTWISE))

define("ADD_N", "values*", dtype=alike, shape=equal_shapes, traits=computing(Axes.ALIGNED))
_binary(
    "STABLEHLO_ADD STABLEHLO_MULTIPLY",
    shape=equal_shapes,
    traits=computing(Axes.ALIGNED, codes=Codes.AS_INTEGERS, parameters=Parameters.FACTORS),
)
_binary(
    "STABLEHLO_MAXIMUM STABLEHLO_MINIMUM", shape=equal_shapes, traits=computing(Axes.ALIGNED, codes=Codes.AS_THEY_ARE)
)
_binary(
    "STABLEHLO_AND STABLEHLO_SHIFT_LEFT", shape=equal_shapes, traits=stepping(Axes.ALIGNED, codes=Codes.AS_INTEGERS)
)


def selects_lone_element(node: Node) -> bool:
    """With one element in every operand, both selects keep the shape that the file gives their output."""
    origin = node.output.origin
    lone = all(value.shape is not None and dims.product(value.shape) == 1 for value in node.operands)
    return lone and origin is not None and dims.product(origin.default_shape) == 1


def _select_shape(node: Node, condition: Value, x: Value, y: Value) -> Shape:
    if node.output.origin is not None and selects_lone_element(node):
        return node.output.origin.default_shape
    if node.op == "SELECT_V2":
        return broadcast_shape(node, condition, x, y)
    shape = dims.unify_shapes(x.shape, y.shape, "the shapes of x and y")
    if shape is not None and not any(dims.compatible(condition.shape, fit) for fit in ((), shape[:1], shape)):
        raise ShapeError(f"{describe(condition, 'condition')} picks neither rows nor elements of {describe(x, 'x')}")
    return shape


def _fold_select(node: Node, condition: Array, x: Array, y: Array) -> Array | None:
    if condition.dtype != bool or x.dtype != y.dtype:
        return None
    return np.where(condition, x, y) if node.op == "SELECT_V2" or condition.shape in ((), x.shape) else None


define("SELECT", "condition x y", dtype=like(1), shape=_select_shape, fold=_fold_select, traits=moving(Axes.OWN_RULE))
define(
    "SELECT_V2",
    "condition x y",
    dtype=like(1),
    shape=_select_shape,
    fold=_fold_select,
    traits=moving(Axes.BROADCASTING),
)

# DIV has a kernel too, but that fails the whole call on a divisor that has been rounded to zero.
define_integer_kernel("ADD SUB MUL", Scaling.OWN, passes_factors=True)
define_integer_kernel("SQUARED_DIFFERENCE", Scaling.OWN, has_int16=False, most_axes=4)
define_integer_kernel("MAXIMUM MINIMUM", Scaling.SHARED)
define_integer_kernel("ABS EXP LOG RSQRT SQRT", Scaling.OWN)
define_integer_kernel("SELECT SELECT_V2", Scaling.SHARED)
