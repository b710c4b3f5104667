"""The parts of language models. Those without weights are functions of `keras.ops`, which a `.keras` file holds too."""

from typing import Any

from tflite2tf.backends.keras.builder import ModelBuilder
from tflite2tf.backends.keras.forms.registry import form_of
from tflite2tf.backends.keras.vocabulary import ops
from tflite2tf.backends.source.parameters import Weight
from tflite2tf.codegen.expressions import Code, call, unless_default
from tflite2tf.ir import Node, Value, dims
from tflite2tf.ops.raised.decoders import TIED


def _free_sizes(value: Value) -> int:
    return sum(not isinstance(size, int) for size in value.shape or (None, None))


@form_of("Attention")
def _attention(builder: ModelBuilder, node: Node) -> Code | None:
    query, key, value = node.operands[:3]
    if not query.shape or not value.shape or query.shape[-1] != value.shape[-1]:  # Keras has one depth for all
        return None
    settings: dict[str, Any] = {}
    if mask := node.optional_input(3):
        settings["bias"] = builder.operand(mask)
    if not node.options.has_usual_scale(query.shape[-1]):
        settings["scale"] = float(node.options.scale)
    settings |= unless_default(is_causal=(node.options.is_causal, False))
    function = "attention" if node.options.heads_first else "ops.dot_product_attention"
    queries, *sources = map(builder.read, (query, key, value))
    axis = 1 if node.options.heads_first else 2
    if value.shape[axis] == 1 != query.shape[axis]:  # on TensorFlow, Keras shares several heads but not one
        sources = [ops("repeat", each, query.shape[axis], axis=axis) for each in sources]
    return call(function, queries, *sources, **settings)


@form_of("RotaryEmbedding")
def _rotary_embedding(builder: ModelBuilder, node: Node) -> Code | None:
    x, cos, sin = node.operands
    if node.options.interleaved and _free_sizes(x) > 1:
        return None
    function = "rotate_pairs" if node.options.interleaved else "rotate"
    return call(function, builder.read(x), builder.operand(cos), builder.operand(sin))


@form_of("CacheUpdate CacheScatter")
def _cache_update(builder: ModelBuilder, node: Node) -> Code:
    function = "update_cache" if node.op == "CacheUpdate" else "scatter_cache"
    return call(function, *map(builder.read, node.operands), axis=node.options.axis)


@form_of(" ".join(TIED))
def _tied_embedding(builder: ModelBuilder, node: Node) -> Code | None:
    x, table = node.operands
    if not builder.parameters.can_own(node, table) or not dims.is_static(table.shape):
        return None
    weights = {"embeddings": Weight(table)}
    layer = builder.layer(node, "layers.ReversibleEmbedding", *table.shape, weights=weights, role="embedding")
    return builder.apply(layer, builder.read(x), **unless_default(reverse=(node.op == "TiedDense", False)))


@form_of("Glu")
def _glu(builder: ModelBuilder, node: Node) -> Code:
    axis = node.options.axis - (node.output.rank or 0)
    return ops("glu", builder.read(node.input(0)), **unless_default(axis=(axis, -1)))
