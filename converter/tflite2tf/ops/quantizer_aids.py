"""The custom ops that quantization tools put into a model."""

from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import DType, Node, Shape, Value, dims
from tflite2tf.ops.custom_options import flexbuffer_map
from tflite2tf.ops.registry import define
from tflite2tf.ops.rules import always, like
from tflite2tf.ops.traits import (
    Axes,
    Codes,
    computing,
)


class NumericVerifyOptions(NamedTuple):
    tolerance: float = 0.0
    log_if_failed: bool = False


def _difference_shape(node: Node, x: Value, reference: Value) -> Shape:
    return dims.unify_shapes(x.shape, reference.shape, "the shapes of input and reference")


class HadamardOptions(NamedTuple):
    """Without `random_binary_vector`, which LiteRT reads and never uses."""

    hadamard_size: int = 0


def _rotation_shape(node: Node, x: Value) -> Shape:
    size = node.options.hadamard_size
    if size < 1 or size & (size - 1):
        raise ShapeError(f"hadamard_size is {size}, but must be a power of two")
    return x.shape


define(
    "CUSTOM:NumericVerify",
    "input reference",
    decode=flexbuffer_map(NumericVerifyOptions),
    dtype=always(DType.FLOAT32),
    shape=_difference_shape,
    traits=computing(Axes.ALIGNED, codes=Codes.AS_INTEGERS),
)
define(
    "CUSTOM:aeq.hadamard_rotation",
    "input",
    decode=flexbuffer_map(HadamardOptions),
    dtype=like(0),
    shape=_rotation_shape,
    traits=computing(Axes.LAST_AXIS),
)
