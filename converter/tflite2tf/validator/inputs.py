"""What a model is fed: seeded samples at several sizes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tflite2tf.analyses.integer_uses import index_bounds
from tflite2tf.ir import Array, DType, Graph, Shape, Value
from tflite2tf.ir.dims import format_shape
from tflite2tf.ops import traits_of

Feeds: TypeAlias = dict[Value, Array]

# Sizes to try for the dynamic axes, by axis, until enough suit the model. Unequal ones come first.
_TRIAL_SIZES = [(2, 5, 7, 3), (3, 16, 24, 8), (2, 2, 2, 2), (3, 3, 3, 3), (1, 32, 64, 16), (1, 96, 96, 96), (4,) * 4]
_FLOAT16_RANGE = (-65504, 65504)
INTEGER_STYLES = ("varied", "binary", "ones")  # from the most telling to the most likely to be accepted


class InputPlan(NamedTuple):
    """One way to feed a signature."""

    shapes: dict[Value, tuple[int, ...]]
    integers: str
    ranges: Mapping[Value, tuple[float, float]] = {}  # of real numbers, for the inputs that are not to get plain noise

    def __str__(self) -> str:
        return " ".join(map(format_shape, self.shapes.values()))


def trial_shapes(inputs: Mapping[Value, Shape]) -> Iterator[dict[Value, tuple[int, ...]]]:
    """The file's own sizes, then others for the dynamic axes. Axes in the same position get the same size."""
    defaults = {value: value.origin.default_shape if value.origin else () for value in inputs}

    def filled(size_of: Any) -> dict[Value, tuple[int, ...]]:
        return {
            value: tuple(
                n if isinstance(n, int) else size_of(axis, defaults[value][axis]) for axis, n in enumerate(shape)
            )
            if shape is not None and len(shape) == len(defaults[value])
            else tuple(n if isinstance(n, int) else size_of(axis, 1) for axis, n in enumerate(shape or ()))
            for value, shape in inputs.items()
        }

    trials = [filled(lambda axis, default: default)]
    for sizes in _TRIAL_SIZES:
        trials.append(
            filled(lambda axis, default, s=sizes: s[min(axis, 3)] if default <= 1 else default + s[min(axis, 3)])
        )
    trials += [filled(lambda axis, default, k=factor: default * k) for factor in (2, 3)]
    for index, trial in enumerate(trials):
        if trial not in trials[:index]:
            yield trial


def sample(graph: Graph, plan: InputPlan, rng: np.random.Generator, call: int) -> Feeds:
    bounds = index_bounds(graph)
    feeds = {value: _sample(value, shape, plan, bounds.get(value), rng, call) for value, shape in plan.shapes.items()}
    return with_symmetric_weights(graph, feeds)


def with_symmetric_weights(graph: Graph, feeds: Feeds) -> Feeds:
    """Keeps -128 out of the int8 inputs that are a layer's weights, since LiteRT's kernels count on that."""
    products = ((node, traits_of(node).product) for node in graph.nodes)
    weights = {node.input(product.weights) for node, product in products if product}
    symmetric = (v for v in feeds if v in weights and v.dtype is DType.INT8 and v.quantization)
    return feeds | {value: np.maximum(feeds[value], np.int8(-127)) for value in symmetric}


def _sample(
    value: Value, shape: tuple[int, ...], plan: InputPlan, bound: int | None, rng: np.random.Generator, call: int
) -> Array:
    dtype = value.dtype or DType.FLOAT32
    data: Any
    if value in plan.ranges:
        data = as_input(rng.uniform(*plan.ranges[value], shape), value)
    elif dtype is DType.STRING:
        words = [b"word %d of call %d" % (n, call) for n in rng.integers(0, 4, int(np.prod(shape)))]
        data = np.reshape(np.array(words, object), shape)
    elif dtype is DType.BOOL:
        data = rng.random(shape) < 0.5
    elif not dtype.is_integer:
        # Signed, then positive for roots and logarithms, then few distinct values, which makes ties.
        data = [rng.uniform(-1, 1, shape), rng.uniform(0.05, 1, shape), rng.integers(1, 5, shape) / 4][call % 3]
        data = data + 1j * rng.uniform(-1, 1, shape) if "complex" in dtype else data
    elif plan.integers == "ones":
        data = np.full(shape, dtype.limits[1] if value.is_quantized else 1)
    elif (value.is_quantized or dtype is DType.UINT8) and bound is None:
        low, high = dtype.limits
        if plan.integers == "binary" and value.quantization is not None:  # positive, for the roots that demand it
            low = min(int(value.quantization.zero_point.max()) + 1, high)
        data = rng.integers(low, high, shape, endpoint=True)
    elif plan.integers == "binary":
        data = rng.integers(0, 2, shape)
    elif bound:
        data = rng.integers(0, bound, shape)
    else:  # it may be a mask, whose other values would drown everything in huge numbers
        data = rng.integers(1, 2 if call % 3 == 2 else 6, shape)
    return np.asarray(data).astype(dtype.numpy)


def holds_real_numbers(fed: Value) -> bool:
    """Returns whether an input takes floats, codes or pixels, and not counts or indices."""
    return fed.is_quantized or fed.dtype is DType.UINT8 or bool(fed.dtype and fed.dtype.is_float)


def as_input(reals: Array, value: Value) -> Array:
    """Returns the nearest numbers that the input can hold."""
    dtype = value.dtype or DType.FLOAT32
    if dtype.is_integer:
        reals = _codes(reals, value)
    elif dtype.bits == 16:
        reals = reals.clip(*_FLOAT16_RANGE)
    return np.asarray(reals).astype(dtype.numpy)


def _codes(reals: Array, value: Value) -> Array:
    """The nearest integers that the input can hold."""
    assert value.dtype is not None
    if value.quantization is not None:
        with np.errstate(all="ignore"):
            reals = np.nan_to_num(reals / value.quantization.scale.flat[0] + value.quantization.zero_point.flat[0])
    low, high = value.dtype.limits
    return np.asarray(np.rint(reals).clip(float(low), float(high)))
