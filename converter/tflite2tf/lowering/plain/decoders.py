"""The layers of language models that raising makes."""

from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.attention import causally_masked
from tflite2tf.lowering.plain.indexing import as_indices
from tflite2tf.lowering.plain.language_models import attended, scores_of
from tflite2tf.lowering.registry import FLOAT32, lowers
from tflite2tf.ops.raised.decoders import SWAP_HEADS


@lowers("Attention", FLOAT32)
def _attention(node: Node, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    order = range(4) if node.options.heads_first else SWAP_HEADS
    query, key, value = (emit.transpose(x, order) for x in (query, key, value))
    scores = scores_of(query * node.options.scale, key)
    if mask is not None:
        scores = scores + mask
    if node.options.is_causal:
        scores = causally_masked(scores, emit.size(query, 2), emit.size(key, 2))
    return emit.transpose(attended(scores, value), order)


def _halves(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    half = emit.size(x, axis) // 2
    lengths = [half if other == axis else -1 for other in range(x.rank)]
    middle = [half if other == axis else 0 for other in range(x.rank)]
    return emit.slice_(x, [0] * x.rank, lengths), emit.slice_(x, middle, lengths)


@lowers("RotaryEmbedding", FLOAT32)
def _rotary_embedding(node: Node, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    pairs = emit.reshape(x, [-1, 2]) if node.options.interleaved else x
    first, second = _halves(pairs, pairs.rank - 1)
    turned = emit.concat([-second, first], pairs.rank - 1)
    if node.options.interleaved:
        turned = emit.reshape(turned, emit.sizes(x))
    return x * cos + turned * sin


@lowers("RotaryAngles", FLOAT32)
def _rotary_angles(node: Node, positions: Tensor, frequencies: Tensor) -> Tensor:
    positions = emit.cast(positions, DType.FLOAT32)
    return positions / frequencies if node.options.divides else positions * frequencies


@lowers("CacheUpdate", FLOAT32)
def _cache_update(node: Node, cache: Tensor, entries: Tensor, start: Tensor) -> Tensor:
    axis = node.options.axis
    length = emit.size(cache, axis)
    count = emit.size(entries, axis)
    first = emit.cast(emit.clip(start, 0, length - count), DType.INT32)
    offsets = emit.arange(length) - emit.expand_dims(first, 1)  # for each row and slot, the entry that it gets
    picks = emit.clip(offsets, 0, count - 1)
    return _written(cache, entries, picks, emit.op("Equal", offsets, picks), axis)


@lowers("CacheScatter", FLOAT32)
def _cache_scatter(node: Node, cache: Tensor, entries: Tensor, slots: Tensor) -> Tensor:
    axis = node.options.axis
    every_slot = emit.cast(emit.expand_dims(emit.arange(emit.size(cache, axis)), 1), slots.dtype)
    hits = emit.op("Equal", emit.expand_dims(slots, 1), every_slot)
    picks = emit.reduction("Max", emit.where(hits, emit.arange(emit.size(entries, axis)), -1), [2])
    return _written(cache, entries, emit.maximum(picks, 0), picks >= 0, axis)


def _written(cache: Tensor, entries: Tensor, picks: Tensor, is_new: Tensor, axis: int) -> Tensor:
    """Returns the cache with the entries that `picks` names where `is_new`. Those two are [rows, slots]."""
    if entries.dims[axis] != 1 and picks.dims[0] == 1:
        entries = emit.gather(entries, emit.flatten(picks), axis)
    elif entries.dims[axis] != 1:
        entries = emit.op("GatherV2", entries, picks, axis, batch_dims=1, out_shape=cache.shape)
    spread = [-1, *(emit.size(cache, axis) if other == axis else 1 for other in range(1, cache.rank))]
    return emit.op("SelectV2", emit.reshape(is_new, spread), entries, cache)


@lowers("TiedEmbedding")
def _tied_embedding(node: Node, ids: Tensor, table: Tensor) -> Tensor:
    return emit.gather(table, as_indices(ids))


@lowers("TiedDense", FLOAT32)
def _tied_dense(node: Node, x: Tensor, table: Tensor) -> Tensor:
    vocabulary, width = emit.sizes(table)
    logits = emit.matmul(emit.reshape(x, [-1, width]), table, transpose_b=True)
    return emit.reshape(logits, [*emit.sizes(x)[:-1], vocabulary])


@lowers("Glu", FLOAT32)
def _glu(node: Node, x: Tensor) -> Tensor:
    linear, gate = _halves(x, node.options.axis)
    return linear * emit.op("Sigmoid", gate)
