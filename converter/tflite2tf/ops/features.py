"""Features for text models: skip-grams and locality-sensitive hashes."""

from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import DType, Node, Shape, Value, dims
from tflite2tf.ops.registry import define
from tflite2tf.ops.rules import always, describe, ranked
from tflite2tf.ops.traits import (
    Axes,
    Codes,
    stepping,
)


class SkipGramOptions(NamedTuple):
    ngram_size: int = 0
    max_skip_size: int = 0
    include_all_ngrams: bool = False


def _skip_gram_shape(node: Node, text: Value) -> Shape:
    if 0 in (text.shape or ()):
        raise ShapeError(f"{describe(text, 'input')} holds no string")
    return (None,)


define(
    "SKIP_GRAM",
    "input",
    options=SkipGramOptions,
    dtype=always(DType.STRING),
    shape=_skip_gram_shape,
    traits=stepping(Axes.OPAQUE),
)


class LSHProjectionOptions(NamedTuple):
    type: str = "UNKNOWN"


def _projection_shape(node: Node, seeds: Value, x: Value, weights: Value | None) -> Shape:
    hashes, bits = ranked(seeds, 2, "hash")
    if isinstance(bits, int) and bits > 32:
        raise ShapeError(f"{describe(seeds, 'hash')} has more than 32 bits for each function")
    if x.shape is not None and x.shape[:1] in ((), (0,)):
        raise ShapeError(f"{describe(x, 'input')} has no rows")
    if weights is not None:
        dims.unify(ranked(weights, 1, "weight")[0], x.shape[0] if x.shape else None, "the numbers of weights and rows")
    return (hashes if node.options.type == "SPARSE" else dims.multiply(hashes, bits),)


define(
    "LSH_PROJECTION",
    "hash input weight?",
    options=LSHProjectionOptions,
    dtype=always(DType.INT32),
    shape=_projection_shape,
    traits=stepping(Axes.OPAQUE, codes=Codes.AS_INTEGERS),
)
