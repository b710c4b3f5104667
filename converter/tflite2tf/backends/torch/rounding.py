"""Fake quantization, as modules whose scales and zero points are in the `state_dict`.

A layer's weight is rounded by a parametrization, so the layer stays a stock one.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tflite2tf.analyses.operands import unrounded
from tflite2tf.backends.source.parameters import Weight
from tflite2tf.backends.torch.members import Member, rearranged
from tflite2tf.codegen.expressions import Code, call, unless_default
from tflite2tf.codegen.labels import Label
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Array, Constant, DType, Node, dims
from tflite2tf.ir.constant import Derivation
from tflite2tf.lowering.plain.fake_quantization import real_bounds

_INT8_CODES = (-128, 127)
_INT8_WEIGHT_CODES = (-127, 127)


def _codes(rounding: Node) -> tuple[int, int]:
    real_bounds(rounding)  # which refuses a range beyond float32
    quantization, narrow_range = rounding.options
    least, most = quantization.dtype.limits
    return least + int(narrow_range), most


def _tables(rounding: Node, channels: Array, scope: str = "") -> dict[str, Derivation]:
    """Returns the scale and the zero point, as they lie in an array of the `channels`' numbers."""
    quantization = rounding.options.quantization
    count = quantization.scale.size
    tables = {"scale": quantization.scale, "zero_point": quantization.zero_point}
    return {
        scope + name: rearranged(Constant.of(np.broadcast_to(table.ravel(), count)[channels], DType.FLOAT32))
        for name, table in tables.items()
    }


def _channel_numbers(rounding: Node, arrange: Callable[[Array], Array] | None = None) -> Array:
    """Returns each element's channel once it is arranged, with a size of 1 for the axes along which that is steady."""
    quantization = rounding.options.quantization
    shape = rounding.input(0).shape
    if quantization.is_per_tensor:
        return np.zeros((), int)
    if shape is None:
        raise UnsupportedError("a scale for each channel needs the tensor's rank")
    axis = quantization.axis % len(shape)
    numbers = np.arange(quantization.scale.size, dtype=np.int32).reshape(-1, *[1] * (len(shape) - axis - 1))
    if not dims.is_static(shape) or arrange is None:
        return numbers
    numbers = arrange(np.broadcast_to(numbers, shape))
    for axis in range(numbers.ndim):
        first = numbers.take([0], axis)
        if (numbers == first).all():
            numbers = first
    return numbers


def rounding_member(label: Label, rounding: Node) -> Member:
    """Returns the module that does what a `FakeQuantize` does, to a tensor in its own order of axes."""
    channels = _channel_numbers(rounding)
    settings = unless_default(codes=(_codes(rounding), _INT8_CODES), shape=(channels.shape, ()))
    return Member(label, call("FakeQuantize", **settings), tables=_tables(rounding, channels))


def layer_member(label: Label, constructor: Code, weights: Mapping[str, Weight]) -> Member:
    """Returns a layer with these weights, which rounds those that come through a `FakeQuantize`."""
    arrays: dict[str, Derivation] = {}
    tables: dict[str, Derivation] = {}
    for name, (value, arrange, _) in weights.items():
        stored = unrounded(value)
        assert stored.constant is not None
        if stored is value:
            arrays[name] = rearranged(stored.constant, arrange)
            continue
        assert value.producer is not None
        channels = _channel_numbers(value.producer, arrange)
        arrays[f"parametrizations.{name}.original"] = rearranged(stored.constant, arrange)
        tables |= _tables(value.producer, channels, f"parametrizations.{name}.0.")
        constructor = call("rounded", constructor, **_settings(name, value.producer, channels))
    return Member(label, constructor, arrays, tables)


def _settings(name: str, rounding: Node, channels: Array) -> dict[str, Any]:
    axes = [axis for axis, size in enumerate(channels.shape) if size != 1]
    if len(axes) > 1:
        raise UnsupportedError("its weights' scales do not lie along one axis of PyTorch's layer")
    axis = axes[0] if axes else None
    return unless_default(name=(name, "weight"), codes=(_codes(rounding), _INT8_WEIGHT_CODES), axis=(axis, None))
