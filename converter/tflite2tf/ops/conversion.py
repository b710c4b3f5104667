"""Changes of element type."""

from typing import NamedTuple

import numpy as np

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Array, DType, Node, Quantization, Shape, Value, dims
from tflite2tf.ops.registry import define, define_raised
from tflite2tf.ops.rules import always, declared, describe, from_option, like, same_shape, traced
from tflite2tf.ops.traits import (
    Axes,
    Codes,
    computing,
    moving,
    stepping,
)


class CastOptions(NamedTuple):
    out_data_type: DType = DType.FLOAT32


class QuantizeTarget(NamedTuple):
    """Not a table of the schema: the file has this only as the type of the output tensor."""

    out_type: DType = DType.INT8


class HybridWeights(NamedTuple):
    """Not a table of the schema: it marks a DEQUANTIZE that a pass has taken out of a kernel which rounds its input."""


class FakeQuantOptions(NamedTuple):
    min: float = 0.0
    max: float = 0.0
    num_bits: int = 0
    narrow_range: bool = False


def _fold_cast(node: Node, x: Array) -> Array | None:
    target: DType = node.options.out_data_type
    if x.dtype.kind not in "biuf" or target not in (DType.INT32, DType.INT64, DType.FLOAT32):
        return None
    if x.dtype.kind == "f" and target.is_integer and not (np.abs(x.astype(np.float64)) < 2**31).all():
        return None  # LiteRT saturates, and NumPy does not
    return x.astype(target.numpy)


def _trace_cast(node: Node, x: Array) -> Array:
    return x


define(
    "CAST",
    "input",
    options=CastOptions,
    dtype=from_option("out_data_type"),
    shape=same_shape,
    fold=_fold_cast,
    trace=traced(_trace_cast),
    traits=moving(Axes.ELEMENTWISE, keeps_range=True),
)
define(
    "QUANTIZE",
    "input",
    options=QuantizeTarget,
    dtype=from_option("out_type"),
    shape=same_shape,
    traits=stepping(Axes.ELEMENTWISE),
)
define(
    "FAKE_QUANT", "input", options=FakeQuantOptions, dtype=like(0), shape=same_shape, traits=stepping(Axes.ELEMENTWISE)
)
define(
    "DEQUANTIZE",
    "input",
    dtype=always(DType.FLOAT32),
    shape=same_shape,
    fold=lambda node, x: x.astype(np.float32, copy=False) if DType.of(x).is_float else None,  # codes are never folded
    folds_lazily=True,
    traits=computing(Axes.ELEMENTWISE),
)
# A sparse constant already loads as its dense self.
define(
    "DENSIFY",
    "input",
    dtype=like(0),
    shape=same_shape,
    fold=lambda node, x: x,
    folds_lazily=True,
    traits=moving(Axes.OPAQUE),
)


def _bitcast_shape(node: Node, x: Value) -> Shape:
    source, target = x.dtype, node.output.dtype
    if x.shape is None or source is None or target is None:
        return None
    if source.bits >= target.bits:
        return x.shape if source.bits == target.bits else (*x.shape, source.bits // target.bits)
    if not x.shape or dims.conflict(x.shape[-1], target.bits // source.bits):
        raise ShapeError(f"the last axis of {describe(x, 'input')} does not hold one {target}")
    return x.shape[:-1]


define(
    "BITCAST",
    "input",
    dtype=lambda node: declared(node.output),
    shape=_bitcast_shape,
    traits=stepping(Axes.OPAQUE, codes=Codes.AS_INTEGERS),
)


class FakeQuantization(NamedTuple):
    """Of `FakeQuantize`, which is no TFLite operator: it rounds floats to the values that some codes stand for."""

    quantization: Quantization
    narrow_range: bool = False  # the lowest code is not used


define_raised(
    "FakeQuantize",
    "input",
    options=FakeQuantization,
    dtype=like(0),
    shape=same_shape,
    traits=stepping(Axes.ELEMENTWISE),
)
