"""Random numbers. None has a fold rule, so each call draws anew."""

from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import DType, Node, Shape, Value
from tflite2tf.ops.registry import define
from tflite2tf.ops.rules import always, declared, describe, ranked, single, sizes
from tflite2tf.ops.traits import (
    Axes,
    Codes,
    Values,
    computing,
    stepping,
)


class RandomOptions(NamedTuple):
    """If both are 0, the seeds are themselves random."""

    seed: int = 0
    seed2: int = 0


def _drawn_shape(node: Node, shape: Value) -> Shape:
    ranked(shape, 1, "shape")
    return sizes(shape, "shape")


define(
    "RANDOM_UNIFORM RANDOM_STANDARD_NORMAL",
    "shape",
    options=RandomOptions,
    dtype=always(DType.FLOAT32),
    shape=_drawn_shape,
    traits=computing(Axes.OPAQUE, values=Values.RANDOM),
)
define(
    "MULTINOMIAL",
    "logits num_samples",
    options=RandomOptions,
    dtype=lambda node: declared(node.output),
    shape=lambda node, logits, count: (ranked(logits, 2, "logits")[0], single(count, "num_samples")),
    traits=computing(Axes.OPAQUE, values=Values.RANDOM),
)


class StablehloRngBitGeneratorOptions(NamedTuple):
    algorithm: str = "DEFAULT"


def _bits_shapes(node: Node, state: Value) -> list[Shape]:
    """Only the output tensor says how many bits to make."""
    (length,), bits = ranked(state, 1, "initial_state"), node.outputs[1]
    if isinstance(length, int) and length not in ((2,) if node.options.algorithm == "THREEFRY" else (2, 3)):
        raise ShapeError(f"{describe(state, 'initial_state')} is no state of the {node.options.algorithm} algorithm")
    return [(length,), bits.origin.default_shape if bits.origin else bits.shape]


define(
    "STABLEHLO_RNG_BIT_GENERATOR",
    "initial_state",
    options=StablehloRngBitGeneratorOptions,
    outputs=2,
    dtype=lambda node: [DType.UINT64, declared(node.outputs[1])],
    shape=_bits_shapes,
    traits=stepping(Axes.OPAQUE, codes=Codes.AS_INTEGERS),
)
