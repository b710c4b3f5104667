"""Primitives that sum, multiply, sort or search along axes."""

import math
from typing import Any

from tflite2tf.backends.torch.primitives.registry import translates
from tflite2tf.backends.torch.primitives.shapes import held_along, held_axis
from tflite2tf.backends.torch.translator import Translator
from tflite2tf.backends.torch.vocabulary import attribute, cast, indexed_along, method, one_or_tuple, torch, torch_type
from tflite2tf.backends.torch.windows import pad
from tflite2tf.codegen.expressions import Code, Name, call, operation, unless_default
from tflite2tf.ir import DType, dims
from tflite2tf.ir.axis_orders import order_without
from tflite2tf.lowering.builder.scope import Primitive, Tensor

_METHODS = {"Sum": "sum", "Mean": "mean", "Max": "amax", "Min": "amin", "Any": "any", "All": "all", "Prod": "prod"}


def _same_type(x: Tensor) -> dict[str, Code]:
    """Returns the setting that keeps a sum of integers from becoming int64."""
    return {"dtype": torch_type(x.dtype)} if x.dtype.is_integer and x.dtype is not DType.INT64 else {}


@translates(" ".join(_METHODS))
def _reduce(t: Translator, primitive: Primitive, x: Tensor, axes_operand: Tensor, *, keep_dims: bool) -> Any:
    op = primitive.op
    settings: dict[str, Any] = unless_default(keepdim=(bool(keep_dims), False))
    needs_own_form = (op == "Mean" and x.dtype.is_integer) or (op in ("Max", "Min") and 0 in (x.shape or ()))
    if axes_operand.constant is None and not needs_own_form:
        t.needs_eager = True
        return call("reduce_along", t(x), Name(f"torch.{_METHODS[op]}"), t(axes_operand), **settings)
    code, order = t.as_held(x)
    own_axes = [axis % len(order) if order else axis for axis in t.constants(axes_operand)]
    axes = sorted({held_axis(t, x, axis) for axis in own_axes})
    if not axes:
        return t.result(x)
    if op == "Prod":  # which takes one axis at a time
        for axis in sorted(axes, key=abs, reverse=True):
            code = t.let(method(code, "prod", axis, **settings, **_same_type(x)))
    elif op == "Mean" and x.dtype.is_integer:
        total, count = (t.let(method(y, "sum", tuple(axes), **settings)) for y in (code, torch("ones_like", code)))
        code = cast(t.let(torch("div", total, count, rounding_mode="trunc")), x.dtype)
    else:
        if op in ("Max", "Min"):
            code = _never_empty(t, op, x, own_axes)
        code = method(code, _METHODS[op], one_or_tuple(axes), **settings, **(_same_type(x) if op == "Sum" else {}))
    return t.hold(code, order if keep_dims else order_without(order, own_axes))


def _never_empty(t: Translator, op: str, x: Tensor, axes: list[int]) -> Code:
    """Pads the axes that may be empty with what changes nothing, as PyTorch has no extremum of no elements."""
    code, order = t.as_held(x)
    is_image = t.order_of(x) is not None
    sizes = {order[axis]: x.dims[axis] for axis in axes} if order else {}
    doubtful = [axis for axis, size in sizes.items() if size == 0 or not (isinstance(size, int) or is_image)]
    if not doubtful or x.dtype is DType.INT64:  # whose limits are no float64, as `value` must be
        return code
    low, high = x.dtype.limits if x.dtype.is_integer else (-math.inf, math.inf)
    pairs = [(0, int(axis in doubtful)) for axis in range(x.rank)]
    return t.let(pad(code, pairs, value=low if op == "Max" else high))


@translates("ArgMax ArgMin")
def _search(t: Translator, primitive: Primitive, x: Tensor, axis_operand: Tensor) -> Any:
    code, order, axis = held_along(t, x, axis_operand)
    values = cast(code, DType.INT32) if x.dtype is DType.BOOL else code
    found = as_index_type(method(values, primitive.op.lower(), axis), primitive.outputs[0])
    return t.hold(found, order and order_without(order, [order.index(axis % len(order))]))


def as_index_type(indices: Code, output: Tensor) -> Code:
    """Returns PyTorch's int64 indices in the type that the model has for them."""
    return indices if output.dtype is DType.INT64 else cast(indices, output.dtype)


@translates("Cumsum Cumprod")
def _scan(
    t: Translator, primitive: Primitive, x: Tensor, axis_operand: Tensor, *, exclusive: bool, reverse: bool
) -> Any:
    terms, order, axis = held_along(t, x, axis_operand)
    if reverse:
        terms = t.let(method(terms, "flip", axis))
    if exclusive:  # shifts the terms by one place, and begins with one that changes nothing
        one_place = t.let(method(terms, "sum", axis, keepdim=True, **_same_type(x)))  # also along an empty axis
        neutral = t.let(torch("ones_like" if primitive.op == "Cumprod" else "zeros_like", one_place))
        longer = t.let(torch("cat", [neutral, terms], dim=axis))
        terms = t.let(method(longer, "narrow", axis, 0, method(terms, "size", axis)))
    totals = t.let(method(terms, primitive.op.lower(), axis, **_same_type(x)))
    return t.hold(method(totals, "flip", axis) if reverse else totals, order)


@translates("TopKV2")
def _top_k(t: Translator, primitive: Primitive, x: Tensor, k: Tensor, *, sorted: bool) -> tuple[Code, Code]:
    """Writes a stable sort, since `topk` orders equal values as it likes."""
    ranked = t.body.unpack(method(t(x), "sort", descending=True, stable=True), ["values", "indices"])
    [count] = t.integers(k)
    values, indices = (indexed_along(each, -1, slice(count)) for each in ranked)
    return values, as_index_type(indices, primitive.outputs[1])


@translates("Softmax LogSoftmax")
def _softmax(t: Translator, primitive: Primitive, x: Tensor) -> Any:
    code, order = t.as_held(x)
    return t.hold(method(code, "softmax" if primitive.op == "Softmax" else "log_softmax", held_axis(t, x, -1)), order)


def _product(t: Translator, *factors: tuple[Tensor, bool], conjugates: bool = False) -> Code:
    """Returns the product of two matrices, each given with whether it is transposed."""

    def operand(x: Tensor, is_transposed: bool) -> Code:
        if not is_transposed:
            return t(x)
        if x.shape is None or x.dtype in (DType.COMPLEX64, DType.COMPLEX128):
            return attribute(t(x), "mH" if conjugates else "mT")
        return t.in_order(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])

    return operation("{} @ {}", *(operand(*factor) for factor in factors))


@translates("MatMul")
def _matmul(t: Translator, primitive: Primitive, a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool) -> Code:
    return _product(t, (a, transpose_a), (b, transpose_b))


@translates("BatchMatMul BatchMatMulV2")
def _batch_matmul(t: Translator, primitive: Primitive, a: Tensor, b: Tensor, *, adj_x: bool, adj_y: bool) -> Code:
    return _product(t, (a, adj_x), (b, adj_y), conjugates=True)


@translates("Einsum")
def _einsum(t: Translator, primitive: Primitive, *operands: Tensor, equation: str) -> Code:
    return torch("einsum", equation, *map(t, operands))


@translates("RFFT RFFT2D IRFFT")
def _fourier_transform(t: Translator, primitive: Primitive, x: Tensor, lengths: Tensor) -> Code:
    sizes = t.integers(lengths)
    if primitive.op == "IRFFT":
        return t.cast(torch("fft.irfft", t(x), *sizes), primitive.outputs[0].dtype)
    signal = cast(t(x), x.dtype) if x.dtype is DType.FLOAT32 else t(x)  # there are none in float16
    if len(sizes) == 2 and (sizes[0] != 1 or x.dims[-2] != 1):
        return torch("fft.rfft2", signal, tuple(sizes))
    has_frames = x.shape and dims.is_static(x.shape[1:]) and not {0, None} & {*x.shape}
    return call("torch.fft.rfft" if has_frames else "rfft", signal, sizes[-1])


@translates("RandomUniform RandomStandardNormal")
def _random(t: Translator, primitive: Primitive, shape: Tensor) -> Code:
    """A seed is refused, as PyTorch draws other numbers from it."""
    name = "rand" if primitive.op == "RandomUniform" else "randn"
    return torch(name, t.shape_argument(shape), **t.placement(primitive.outputs[0].dtype))


@translates("Multinomial")
def _multinomial(t: Translator, primitive: Primitive, logits: Tensor, count: Tensor) -> Code:
    shares = t.let(method(t(logits), "softmax", -1))
    return as_index_type(
        t.let(method(shares, "multinomial", *t.integers(count), replacement=True)), primitive.outputs[0]
    )
