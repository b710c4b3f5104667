"""What language models are made of. No file holds these operators: raising makes them."""

import math
from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Dim, Node, Shape, Value, dims
from tflite2tf.ops.registry import define_raised
from tflite2tf.ops.rules import alike, broadcast_shape, like, ranked, replace_dim, same_shape
from tflite2tf.ops.traits import Axes, Lookup, NonFinite, Parameters, Values, computing, moving

SWAP_HEADS = (0, 2, 1, 3)  # from [batch, heads, positions, depth] to [batch, positions, heads, depth], and back
WITH_HEADS = ("Attention", "RotaryEmbedding", "CacheUpdate", "CacheScatter")  # their four axes are no image's
TIED = ("TiedEmbedding", "TiedDense")


class DotProductOptions(NamedTuple):
    """Of `softmax(scale * query @ key.T + mask) @ value`, which has no projections.

    Each of the three and the result are [batch, heads, positions, depth] if `heads_first`, and else
    [batch, positions, heads, depth]. Neighboring heads of the query share one of the key and the value, if those have
    fewer. The mask has four axes, and broadcasts to [batch, heads, targets, sources].
    """

    scale: float
    heads_first: bool = True
    is_causal: bool = False  # in place of a mask: no target attends to a later source, and there are as many of each

    def has_usual_scale(self, depth: Dim) -> bool:
        """Tells whether the scale is `1 / sqrt(depth)`, but for its rounding to float32."""
        return isinstance(depth, int) and math.isclose(self.scale, depth**-0.5, rel_tol=3e-7)


def _attention_shape(node: Node, query: Value, key: Value, value: Value, mask: Value | None) -> Shape:
    batch, first, second, depth = ranked(query, 4, "query")
    keys = ranked(key, 4, "key")
    dims.unify(depth, keys[3], "the depths of query and key")
    return dims.unify(batch, keys[0], "the batch sizes of query and key"), first, second, ranked(value, 4, "value")[3]


define_raised(
    "Attention",
    "query key value mask?",
    options=DotProductOptions,
    dtype=alike,
    shape=_attention_shape,
    traits=computing(Axes.OWN_RULE, non_finite=NonFinite.MADE, parameters=Parameters.FACTORS),
)


class RotaryEmbeddingOptions(NamedTuple):
    """Of `input * cos + turned(input) * sin`, where each pair (a, b) along the last axis is turned into (-b, a).

    The two tables have the input's rank and last size, and broadcast along its other axes.
    """

    interleaved: bool = False  # a pair is two neighbors, and not an element of each half


define_raised(
    "RotaryEmbedding",
    "input cos sin",
    options=RotaryEmbeddingOptions,
    dtype=alike,
    shape=broadcast_shape,
    traits=computing(Axes.OWN_RULE),
)


class RotaryAnglesOptions(NamedTuple):
    """Of integer positions times a constant that comes from a formula, and so is no parameter."""

    divides: bool = False  # the constant holds the inverses of the frequencies


define_raised(
    "RotaryAngles",
    "input frequencies",
    options=RotaryAnglesOptions,
    dtype=like(1),
    shape=broadcast_shape,
    traits=computing(Axes.BROADCASTING),
)


class CacheUpdateOptions(NamedTuple):
    """The result is the cache with the entries written along `axis`, on which both have a fixed size.

    `CacheUpdate` writes them in one run from `start` on, which is clamped so that they fit. `CacheScatter` has a
    position for each entry; it skips those outside the cache, and of equal ones the last stays. `start` is [rows] and
    `slots` is [rows, entries], with one row for all of the cache's first axis, or one for each of its rows.
    """

    axis: int  # counted from the front, and never the first


for _name, _places in (("CacheUpdate", "start"), ("CacheScatter", "slots")):
    define_raised(
        _name,
        f"cache entries {_places}",
        options=CacheUpdateOptions,
        dtype=like(0),
        shape=same_shape,
        traits=computing(Axes.OWN_RULE, values=Values.COPIED),
    )


def _embedding_shape(node: Node, ids: Value, table: Value) -> Shape:
    return None if ids.shape is None else (*ids.shape, ranked(table, 2, "table")[1])


def _logits_shape(node: Node, x: Value, table: Value) -> Shape:
    return x.shape and (*x.shape[:-1], ranked(table, 2, "table")[0])


# `table[ids]` and `input @ table.T`, for a table that only these two kinds read.
define_raised(
    "TiedEmbedding",
    "ids table",
    dtype=like(1),
    shape=_embedding_shape,
    traits=moving(Axes.OWN_RULE, lookup=Lookup(table=1, indices=0), parameters=Parameters.WEIGHTS),
)
define_raised(
    "TiedDense",
    "input table",
    dtype=alike,
    shape=_logits_shape,
    traits=computing(Axes.LAST_AXIS, parameters=Parameters.WEIGHTS),
)


class GluOptions(NamedTuple):
    """The first half of the input along `axis`, times the sigmoid of the second."""

    axis: int  # counted from the front


def _glu_shape(node: Node, x: Value) -> Shape:
    if x.shape is None:
        return None
    size = x.shape[node.options.axis]
    if not isinstance(size, int) or size % 2:
        raise ShapeError(f"an axis of size {size} has no two halves")
    return replace_dim(x.shape, node.options.axis, size // 2)


define_raised("Glu", "input", options=GluOptions, dtype=like(0), shape=_glu_shape, traits=computing(Axes.OWN_RULE))
