"""SVDF: a dense layer makes features, a memory keeps their last few values, and a second layer weighs those."""

from collections.abc import Sequence

import numpy as np

from tflite2tf.backends.keras.builder import ModelBuilder
from tflite2tf.backends.keras.forms.activations import activation_argument, limited
from tflite2tf.backends.keras.forms.registry import form_of
from tflite2tf.backends.keras.vocabulary import indexed, ops
from tflite2tf.backends.source.parameters import Weight, weights_among
from tflite2tf.backends.source.svdf import memory_shape
from tflite2tf.codegen.expressions import ALL, Code, unless_default
from tflite2tf.ir import Node, Value
from tflite2tf.quantization.ranges import real_range


@form_of("SVDF")
def _svdf(builder: ModelBuilder, node: Node) -> Sequence[Code] | None:
    x, feature_weights, time_weights = node.operands[:3]
    bias = node.optional_input(3)
    state = node.input(4)
    shape = memory_shape(node)
    if shape is None or not builder.parameters.can_own(node, feature_weights, time_weights, bias):
        return None
    filters, length = shape

    weights = {"kernel": Weight(feature_weights, np.transpose)}
    dense = builder.layer(node, "layers.Dense", filters, weights=weights, role="features", use_bias=False)
    memory = _new_memory(builder, state, builder.apply(dense, builder.read(x)), filters, length)

    units = filters // node.options.rank
    weights = {"kernel": Weight(time_weights, lambda array: array.reshape(units, -1)), **weights_among(bias=bias)}
    settings = unless_default(bias_axes=("u" if bias else None, None))
    settings |= activation_argument(builder, node, may_take_next=False)
    layer = builder.layer(node, "layers.EinsumDense", "bum,um->bu", units, weights=weights, role="svdf", **settings)
    by_unit = memory
    if units != filters:
        by_unit = builder.body.assign(ops("reshape", memory, (-1, units, filters * length // units)))
    return [builder.apply(layer, by_unit), ops("reshape", memory, (-1, filters * length))]


def _new_memory(builder: ModelBuilder, state: Value, features: Code, filters: int, length: int) -> Code:
    """Returns the state as [batch, filters, length], without its oldest features and with these."""
    let = builder.body.assign
    low, high, step = real_range(state)
    if step:  # the state was quantized
        bounds = float(low), float(high)
        features = let(ops("clip", features, *bounds) if builder.is_flat else limited(builder, features, *bounds))
    memory = let(ops("reshape", builder.read(state), (-1, filters, length)), "memory")
    older = let(indexed(memory, [ALL, ALL, slice(1, None)]))
    return let(ops("concatenate", [older, let(ops("expand_dims", features, 2))], axis=2), "memory")
