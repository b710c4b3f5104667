"""What a model is fed: seeded samples at several sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from tflite2tf.analyses.integer_uses import index_bounds
from tflite2tf.ir import Array, Dim, DType, Graph, Shape, Value
from tflite2tf.ir.dims import format_shape
from tflite2tf.ops import traits_of
from tflite2tf.quantization.codes import nearest_codes

Feeds: TypeAlias = dict[Value, Array]
_SizeRule: TypeAlias = Callable[[int, int], int]  # a dynamic size, from its axis and the file's default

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
    """Yields the file's own sizes, then others for the dynamic axes. Axes in the same position get the same size."""
    rules: list[_SizeRule] = [
        partial(_multiple, 1),
        *(partial(_enlarged, sizes) for sizes in _TRIAL_SIZES),
        partial(_multiple, 2),
        partial(_multiple, 3),
    ]
    trials = [{value: _filled(value, shape or (), rule) for value, shape in inputs.items()} for rule in rules]
    for index, trial in enumerate(trials):
        if trial not in trials[:index]:
            yield trial


def _multiple(factor: int, axis: int, default: int) -> int:
    return default * factor


def _enlarged(sizes: tuple[int, ...], axis: int, default: int) -> int:
    size = sizes[min(axis, len(sizes) - 1)]
    return size if default <= 1 else default + size


def _filled(value: Value, shape: tuple[Dim, ...], rule: _SizeRule) -> tuple[int, ...]:
    defaults = value.origin.default_shape if value.origin else ()
    if len(defaults) != len(shape):
        defaults = (1,) * len(shape)
    return tuple(size if isinstance(size, int) else rule(axis, defaults[axis]) for axis, size in enumerate(shape))


def by_index(feeds: Feeds) -> dict[int, Array]:
    return {value.tensor_index: data for value, data in feeds.items()}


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
    if value in plan.ranges:
        data = as_input(rng.uniform(*plan.ranges[value], shape), value)
    elif dtype is DType.STRING:
        words = [b"word %d of call %d" % (n, call) for n in rng.integers(0, 4, int(np.prod(shape)))]
        data = np.reshape(np.array(words, object), shape)
    elif dtype is DType.BOOL:
        data = rng.random(shape) < 0.5
    elif dtype.is_integer:
        data = _integers(value, shape, plan.integers, bound, rng, call)
    else:
        # Signed, then positive for roots and logarithms, then few distinct values, which makes ties.
        data = [rng.uniform(-1, 1, shape), rng.uniform(0.05, 1, shape), rng.integers(1, 5, shape) / 4][call % 3]
        if "complex" in dtype:
            data = data + 1j * rng.uniform(-1, 1, shape)
    return np.asarray(data).astype(dtype.numpy)


def _integers(
    value: Value, shape: tuple[int, ...], style: str, bound: int | None, rng: np.random.Generator, call: int
) -> Array:
    """Returns codes, pixels, indices below the `bound`, or small numbers."""
    assert value.dtype is not None
    low, high = value.dtype.limits
    if style == "ones":
        return np.full(shape, high if value.is_quantized else 1)
    if takes_real_numbers(value) and bound is None:
        if style == "binary" and value.quantization is not None:  # positive, for the roots that demand it
            low = min(int(value.quantization.zero_point.max()) + 1, high)
        return rng.integers(low, high, shape, endpoint=True)
    if style == "binary":
        return rng.integers(0, 2, shape)
    if bound:
        return rng.integers(0, bound, shape)
    # The last call has only ones: it may be a mask, whose other values would drown everything in huge numbers.
    return rng.integers(1, 2 if call % 3 == 2 else 6, shape)


def takes_real_numbers(fed: Value) -> bool:
    """Returns whether an input takes floats, codes or pixels, and not counts or indices."""
    return fed.holds_reals or fed.dtype is DType.UINT8


def as_input(reals: Array, value: Value) -> Array:
    """Returns the nearest numbers that the input can hold."""
    dtype = value.dtype or DType.FLOAT32
    if dtype.is_integer and value.quantization is not None:
        reals = nearest_codes(reals, value.quantization.scale.flat[0], value.quantization.zero_point.flat[0])
    if dtype.is_integer:
        low, high = dtype.limits
        reals = np.rint(reals).clip(float(low), float(high))
    elif dtype.bits == 16:
        reals = reals.clip(*_FLOAT16_RANGE)
    return np.asarray(reals).astype(dtype.numpy)
