"""A binary heap that moves its items as libstdc++'s does, because that is what orders equal scores in LiteRT.

A heap is an int32 vector of indices into `keys`, with the greatest key first.
"""

from tflite2tf.lowering.builder import emit, functions
from tflite2tf.lowering.builder.scope import Tensor


def with_item(vector: Tensor, index: Tensor, item: Tensor) -> Tensor:
    return emit.op("TensorScatterUpdate", vector, emit.reshape(index, [1, 1]), emit.reshape(item, [1]))


def _key(heap: Tensor, keys: Tensor, place: Tensor) -> Tensor:
    return emit.gather(keys, emit.gather(heap, place))


def push(heap: Tensor, keys: Tensor, hole: Tensor, item: Tensor, top: Tensor | int = 0) -> Tensor:
    """Fills the hole, moving the item toward `top` past every lesser parent."""
    key = emit.gather(keys, item)

    def parent(place: Tensor) -> Tensor:
        return emit.maximum(place - 1, 0) // 2

    heap, hole = functions.while_loop(
        lambda heap, hole: (hole > top) & (_key(heap, keys, parent(hole)) < key),
        lambda heap, hole: [with_item(heap, hole, emit.gather(heap, parent(hole))), parent(hole)],
        [heap, hole],
    )
    return with_item(heap, hole, item)


def replace(heap: Tensor, keys: Tensor, top: Tensor, length: Tensor, item: Tensor) -> Tensor:
    """Drops the entry at `top`, and adds the item: the hole sinks to a leaf, and the item rises from there."""

    def sink(heap: Tensor, hole: Tensor) -> list[Tensor]:
        left = 2 * hole + 1
        right = emit.minimum(left + 1, length - 1)
        child = emit.where(_key(heap, keys, right) < _key(heap, keys, left), left, right)
        return [with_item(heap, hole, emit.gather(heap, child)), child]

    heap, hole = functions.while_loop(lambda _, hole: 2 * hole + 1 < length, sink, [heap, top])
    return push(heap, keys, hole, item, top)


def best_first(scores: Tensor, count: int) -> Tensor:
    """The indices of the `count` highest scores, as `std::partial_sort` leaves them."""
    keys, first, length = -scores, emit.constant(0), emit.constant(count)

    def arrange(heap: Tensor, place: Tensor) -> list[Tensor]:
        return [replace(heap, keys, place, length, emit.gather(heap, place)), place - 1]

    def offer(heap: Tensor, item: Tensor) -> list[Tensor]:
        is_better = emit.gather(keys, item) < _key(heap, keys, first)
        kept = functions.cond(is_better, lambda: [replace(heap, keys, first, length, item)], lambda: [heap])
        return [*kept, item + 1]

    def retire(heap: Tensor, last: Tensor) -> list[Tensor]:
        shrunk = replace(heap, keys, first, last, emit.gather(heap, last))
        return [with_item(shrunk, last, emit.gather(heap, first)), last - 1]

    heap, total = emit.arange(count), emit.size(scores, 0)
    heap, _ = functions.while_loop(lambda _, place: place >= 0, arrange, [heap, emit.constant(count // 2 - 1)])
    heap, _ = functions.while_loop(lambda _, item: item < total, offer, [heap, length])
    return functions.while_loop(lambda _, last: last > 0, retire, [heap, emit.constant(count - 1)])[0]
