"""Keras's attention layer, without dropout. No file holds this operator: raising makes it.

    query [batch, targets, width]     query_kernel  [width, heads, key_dim]       query_bias  [heads, key_dim]
    key   [batch, sources, width]     key_kernel    [width, heads, key_dim]       key_bias    [heads, key_dim]
    value [batch, sources, width]     value_kernel  [width, heads, value_dim]     value_bias  [heads, value_dim]
    ->    [batch, targets, width]     output_kernel [heads, value_dim, width]     output_bias [width]

The four widths may differ. The mask is true where a target may attend to a source, and broadcasts to
[batch, targets, sources] or, if it has four axes, to [batch, heads, targets, sources]. A target that may attend to no
source attends to all of them equally.
"""

from typing import NamedTuple

from tflite2tf.ir import Node, Shape, Value, dims
from tflite2tf.ops.registry import define_raised
from tflite2tf.ops.rules import like, ranked
from tflite2tf.ops.traits import Axes, Parameters, computing

OUTPUT_KERNEL, MASK = 6, 11  # places among the operands


class MultiHeadAttentionOptions(NamedTuple):
    num_heads: int
    key_dim: int
    value_dim: int
    is_causal: bool = False  # a target may not attend to later sources, whatever the mask says


def _attention_shape(node: Node, query: Value, value: Value, *others: Value | None) -> Shape:
    batch, targets, _ = ranked(query, 3, "query")
    batch = dims.unify(ranked(value, 3, "value")[0], batch, "the batch sizes of query and value")
    return batch, targets, ranked(node.input(OUTPUT_KERNEL), 3, "output_kernel")[-1]


define_raised(
    "MultiHeadAttention",
    "query value key query_kernel key_kernel value_kernel output_kernel"
    " query_bias? key_bias? value_bias? output_bias? mask?",
    options=MultiHeadAttentionOptions,
    dtype=like(0),
    shape=_attention_shape,
    traits=computing(Axes.OWN_RULE, parameters=Parameters.WEIGHTS),
)
