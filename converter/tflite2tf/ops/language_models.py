"""The custom ops of LiteRT's language models. Their tensors are [batch, positions, heads, depth]."""

from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import DType, Node, Shape, Value, dims
from tflite2tf.ops.custom_options import flexbuffer_map
from tflite2tf.ops.registry import DEFINITIONS, OpDef, define
from tflite2tf.ops.rules import like, ranked
from tflite2tf.ops.traits import Axes, NonFinite, Values, computing

ATTENTION = "CUSTOM:odml.scaled_dot_product_attention"
EXTERNAL_CACHE = "CUSTOM:odml.update_external_kv_cache"
INTERNAL_CACHE = "CUSTOM:odml.update_kv_cache"
_DEFAULT_CACHE_LENGTH = 2048


class AttentionOptions(NamedTuple):
    scale: float = 0.0  # unless it is positive, 1 / sqrt(depth)
    logit_cap: float = 0.0  # if it is set, tanh squeezes the scores into ±logit_cap before they are masked


def _attention_shape(node: Node, query: Value, key: Value, value: Value, mask: Value) -> Shape:
    batch, targets, heads, depth = ranked(query, 4, "query")
    keys, values = ranked(key, 4, "key"), ranked(value, 4, "value")
    dims.unify(depth, keys[3], "the depths of query and key")
    dims.unify_shapes(keys[:3], values[:3], "the first sizes of key and value")
    if isinstance(heads, int) and isinstance(keys[2], int) and (not keys[2] or heads % keys[2]):
        raise ShapeError(f"{heads} heads of the query cannot share {keys[2]} of the key")
    scores = (dims.unify(batch, keys[0], "the batch sizes of query and key"), heads, targets, keys[1])
    dims.unify_shapes(dims.broadcast(scores, ranked(mask, 4, "mask")), scores, "the shapes of mask and scores")
    return scores[0], targets, heads, values[3]


define(
    ATTENTION,
    "query key value mask",
    decode=flexbuffer_map(AttentionOptions),
    dtype=like(0),
    shape=_attention_shape,
    traits=computing(Axes.OWN_RULE, non_finite=NonFinite.MADE, takes_one_row=True, needs_xnnpack=True),
)


def _entries_shape(positions: Value, key: Value, value: Value) -> tuple[dims.Dim, ...]:
    shape = dims.unify_shapes(ranked(key, 4, "key"), ranked(value, 4, "value"), "the shapes of key and value")
    assert shape is not None
    dims.unify(ranked(positions, 1, "positions")[0], shape[1], "the numbers of positions and of keys")
    return shape


def _external_shapes(node: Node, keys: Value, values: Value, positions: Value, key: Value, value: Value) -> list[Shape]:
    batch, _, heads, depth = _entries_shape(positions, key, value)
    cache = dims.unify_shapes(keys.shape, values.shape, "the shapes of the two caches")
    return [dims.unify_shapes(cache, (batch, None, heads, depth), "the shapes of the cache and its new entries")] * 2


_UPDATING = computing(Axes.OWN_RULE, values=Values.COPIED, takes_one_row=True)
define(
    EXTERNAL_CACHE,
    "key_cache value_cache positions key value",
    outputs=2,
    dtype=lambda node: [node.input(0).dtype] * 2,
    shape=_external_shapes,
    traits=_UPDATING,
)


class CacheOptions(NamedTuple):
    """Without `num_layers`, which only sizes LiteRT's one buffer for all layers."""

    kv_cache_max: int = 0
    layer_index: int = 0

    @property
    def length(self) -> int:
        return self.kv_cache_max if self.kv_cache_max > 0 else _DEFAULT_CACHE_LENGTH


def _internal_shapes(node: Node, positions: Value, key: Value, value: Value) -> list[Shape]:
    batch, _, heads, depth = _entries_shape(positions, key, value)
    return [(batch, node.options.length, heads, depth)] * 2


def _with_state_as_operands(node: Node) -> OpDef | None:
    """The form that `passes/key_value_caches.py` makes, which also returns the next `first_position`."""
    if len(node.inputs) != 6 or node.imported_options is not None:
        return None
    return DEFINITIONS[INTERNAL_CACHE]._replace(
        operands=("positions", "key", "value", "key_cache", "value_cache", "first_position"),
        outputs=3,
        dtype=lambda node: [node.input(1).dtype, node.input(1).dtype, DType.INT32],
        shape=lambda node, *operands: [*_internal_shapes(node, *operands[:3]), operands[5].shape],
        traits=_UPDATING,
        has_effects=False,
    )


define(
    INTERNAL_CACHE,
    "positions key value",
    outputs=2,
    decode=flexbuffer_map(CacheOptions),
    dtype=lambda node: [node.input(1).dtype] * 2,
    shape=_internal_shapes,
    has_effects=True,
    variant=_with_state_as_operands,
    traits=_UPDATING._replace(keeps_results=True),
)
