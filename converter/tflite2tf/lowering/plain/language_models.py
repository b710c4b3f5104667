"""The custom ops of LiteRT's language models."""

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.registry import FLOAT32, lowers
from tflite2tf.ops.language_models import ATTENTION, EXTERNAL_CACHE, INTERNAL_CACHE

_HEADS_FIRST = (0, 2, 1, 3)  # and back


def _product(a: Tensor, b: Tensor, *, transpose_b: bool) -> Tensor:
    shape = (*a.dims[:3], b.dims[2 if transpose_b else 3])
    return emit.op("BatchMatMulV2", a, b, adj_x=False, adj_y=transpose_b, out_shape=shape)


@lowers(ATTENTION, FLOAT32)
def _attention(node: Node, query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    """Neighbouring heads of the query share one of the key. They count as further rows, so no key is copied."""
    if any(operand.dtype is not DType.FLOAT32 for operand in (query, key, value, mask)):
        raise UnsupportedError("LiteRT takes only float32 operands, the mask too")
    if dims.conflict(query.dims[3], value.dims[3]):
        raise UnsupportedError("LiteRT's result is undefined for a value of another depth than the query")
    batch, targets, heads, depth = emit.sizes(query)
    _, sources, groups, _ = emit.sizes(key)
    if node.options.scale > 0:
        scale = node.options.scale
    else:
        scale = depth**-0.5 if isinstance(depth, int) and depth else emit.op("Rsqrt", _as_float(depth))
    rows = heads // groups * targets
    queries = emit.reshape(emit.transpose(query * scale, _HEADS_FIRST), [batch, groups, rows, depth])
    scores = _product(queries, emit.transpose(key, _HEADS_FIRST), transpose_b=True)
    if cap := node.options.logit_cap:
        scores = emit.op("Tanh", scores / cap) * cap
    weights = emit.op("Softmax", emit.reshape(scores, [batch, heads, targets, sources]) + mask)
    weights = emit.reshape(weights, [batch, groups, rows, sources])
    attended = _product(weights, emit.transpose(value, _HEADS_FIRST), transpose_b=False)
    return emit.transpose(emit.reshape(attended, [batch, heads, targets, emit.size(value, 3)]), _HEADS_FIRST)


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
