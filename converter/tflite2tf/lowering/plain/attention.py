"""The attention layer that raising makes."""

import math

from tflite2tf.ir import Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.registry import FLOAT32, lowers

_MASKED_SCORE = -1e38


def _heads(x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
    """From [batch, length, width] to [batch, heads, length, depth]."""
    batch, length, _ = emit.sizes(x)
    width, heads, depth = emit.sizes(kernel)
    rows = emit.matmul(emit.reshape(x, [-1, width]), emit.reshape(kernel, [width, -1]))
    projected = emit.reshape(rows, [batch, length, heads, depth])
    return emit.transpose(projected if bias is None else projected + bias, (0, 2, 1, 3))


def _merged(heads: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
    """The way back."""
    batch, _, length, _ = emit.sizes(heads)
    matrix = emit.reshape(kernel, [-1, emit.size(kernel, 2)])
    rows = emit.matmul(emit.reshape(emit.transpose(heads, (0, 2, 1, 3)), [-1, emit.size(matrix, 0)]), matrix)
    return emit.reshape(rows if bias is None else rows + bias, [batch, length, emit.size(kernel, 2)])


def causally_masked(scores: Tensor, targets: emit.Size, sources: emit.Size) -> Tensor:
    """Returns scores by which no target attends to a later source."""
    is_allowed = emit.op("GreaterEqual", emit.expand_dims(emit.arange(targets), 1), emit.arange(sources))
    return emit.op("SelectV2", is_allowed, scores, _MASKED_SCORE)


@lowers("MultiHeadAttention", FLOAT32)
def _multi_head_attention(
    node: Node,
    query: Tensor,
    value: Tensor,
    key: Tensor,
    query_kernel: Tensor,
    key_kernel: Tensor,
    value_kernel: Tensor,
    output_kernel: Tensor,
    query_bias: Tensor | None,
    key_bias: Tensor | None,
    value_bias: Tensor | None,
    output_bias: Tensor | None,
    mask: Tensor | None,
) -> Tensor:
    queries, keys = _heads(query, query_kernel, query_bias), _heads(key, key_kernel, key_bias)
    scores = emit.op("BatchMatMulV2", queries, keys, adj_x=False, adj_y=True) * (1 / math.sqrt(node.options.key_dim))
    if mask is not None:
        scores = emit.where(mask if mask.rank == 4 else emit.expand_dims(mask, 1), scores, _MASKED_SCORE)
    if node.options.is_causal:
        scores = causally_masked(scores, emit.size(query, 1), emit.size(key, 1))
    values = _heads(value, value_kernel, value_bias)
    shape = (*queries.dims[:3], node.options.value_dim)
    attended = emit.op("BatchMatMulV2", emit.op("Softmax", scores), values, adj_x=False, adj_y=False, out_shape=shape)
    return _merged(attended, output_kernel, output_bias)
