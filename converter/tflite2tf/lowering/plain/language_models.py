"""The custom ops of LiteRT's language models."""

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.registry import FLOAT32, lowers
from tflite2tf.ops.language_models import ATTENTION, EXTERNAL_CACHE, INTERNAL_CACHE
from tflite2tf.ops.raised.decoders import SWAP_HEADS


def _grouped_product(a: Tensor, b: Tensor, *, transpose_b: bool) -> Tensor:
    """Neighboring heads of `a` share one of `b`. They count as further rows, so nothing is copied."""
    batch, heads, targets, depth = emit.sizes(a)
    groups = emit.size(b, 1)
    columns = 2 if transpose_b else 3
    rows = emit.reshape(a, [batch, groups, heads // groups * targets, depth])
    shape = (*rows.dims[:3], b.dims[columns])
    product = emit.op("BatchMatMulV2", rows, b, adj_x=False, adj_y=transpose_b, out_shape=shape)
    return emit.reshape(product, [batch, heads, targets, emit.size(b, columns)])


def scores_of(query: Tensor, key: Tensor) -> Tensor:
    """Returns [batch, heads, targets, sources], given tensors that have their heads first."""
    return _grouped_product(query, key, transpose_b=True)


def attended(scores: Tensor, value: Tensor) -> Tensor:
    """Returns the values as the softmax of the scores weighs them, with the heads first."""
    return _grouped_product(emit.op("Softmax", scores, out_shape=scores.shape), value, transpose_b=False)


@lowers(ATTENTION, FLOAT32)
def _attention(node: Node, query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    if any(operand.dtype is not DType.FLOAT32 for operand in (query, key, value, mask)):
        raise UnsupportedError("LiteRT takes only float32 operands, the mask too")
    if dims.conflict(query.dims[3], value.dims[3]):
        raise UnsupportedError("LiteRT's result is undefined for a value of another depth than the query")
    depth = emit.size(query, 3)
    if node.options.scale > 0:
        scale = node.options.scale
    else:
        scale = depth**-0.5 if isinstance(depth, int) and depth else emit.op("Rsqrt", _as_float(depth))
    scores = scores_of(emit.transpose(query * scale, SWAP_HEADS), emit.transpose(key, SWAP_HEADS))
    if cap := node.options.logit_cap:
        scores = emit.op("Tanh", scores / cap) * cap
    return emit.transpose(attended(scores + mask, emit.transpose(value, SWAP_HEADS)), SWAP_HEADS)


def _as_float(size: emit.Size) -> Tensor:
    return emit.cast(size if isinstance(size, Tensor) else emit.constant(size), DType.FLOAT32)


def _picked(cache: Tensor, entries: Tensor, sources: Tensor) -> Tensor:
    """`sources` count through the cache's entries, and then through the new ones."""
    return emit.gather(emit.concat([cache, entries], 1), sources, axis=1)


@lowers(EXTERNAL_CACHE, FLOAT32)
def _external_cache(
    node: Node, key_cache: Tensor, value_cache: Tensor, positions: Tensor, key: Tensor, value: Tensor
) -> list[Tensor]:
    """A position below the one before it starts the padding, which is not written. Of equal ones, the last wins."""
    positions, count, length = emit.cast(positions, DType.INT32), emit.size(key, 1), emit.size(key_cache, 1)
    previous = emit.slice_(emit.pad(positions, [(1, 0)]), [0], [count])
    drops_so_far = emit.op("Cumsum", emit.cast(positions < previous, DType.INT32), 0, out_shape=positions.shape)
    written = emit.where(drops_so_far > 0, -1, positions)
    slots = emit.expand_dims(emit.arange(length), 1)
    candidates = emit.where(emit.op("Equal", slots, written), emit.arange(count) + length, slots)
    sources = emit.reduction("Max", candidates, [1])
    return [_picked(key_cache, key, sources), _picked(value_cache, value, sources)]


@lowers(INTERNAL_CACHE, FLOAT32)
def _internal_cache(node: Node, positions: Tensor, key: Tensor, value: Tensor, *state: Tensor) -> list[Tensor]:
    """The cache is a window from `first_position` on, which slides forward to hold the new entries.

    Those are written in one run from the first of `positions`. The slots that the window frees keep what they held.
    """
    if not state:
        raise UnsupportedError("its cache has not been made a variable")
    key_cache, value_cache, first_position = state
    count, length = emit.size(key, 1), node.options.length
    if isinstance(count, int) and count > length:
        raise UnsupportedError(f"it writes {count} entries into a cache of {length}")
    start = emit.cast(emit.slice_(positions, [0], [1]), DType.INT32) - first_position
    shift = emit.clip(start + count - length, 0, length)
    slots = emit.arange(length)
    slid = emit.where(slots + shift < length, slots + shift, slots)
    entry = slots - (start - shift)
    sources = emit.where(emit.op("LogicalAnd", entry >= 0, entry < count), entry + length, slid)
    return [_picked(key_cache, key, sources), _picked(value_cache, value, sources), first_position + shift]
