"""SVDF, as a linear layer, a memory, and a weighted sum over that."""

import numpy as np

from tflite2tf.backends.source.parameters import Weight
from tflite2tf.backends.source.svdf import memory_shape
from tflite2tf.backends.torch.builder import ModuleBuilder
from tflite2tf.backends.torch.forms.activations import range_member
from tflite2tf.backends.torch.forms.registry import Result, form_of
from tflite2tf.backends.torch.vocabulary import indexed_along, method, torch
from tflite2tf.codegen.expressions import call, operation
from tflite2tf.ir import Node
from tflite2tf.lowering.recurrent.operands import fixed_size
from tflite2tf.quantization.ranges import real_range


@form_of("SVDF")
def _svdf(builder: ModuleBuilder, node: Node) -> list[Result] | None:
    x, feature_weights, time_weights = node.operands[:3]
    bias = node.optional_input(3)
    state = node.input(4)
    shape = memory_shape(node)
    if shape is None or not builder.can_own(node, feature_weights):
        return None
    filters, _ = shape
    let = builder.let

    weights = {"weight": Weight(feature_weights, np.asarray)}
    sizes = fixed_size(feature_weights, 1), filters
    linear = builder.layer(node, "nn.Linear", *sizes, role="projection", is_part=True, weights=weights, bias=False)
    features = let(call(linear, builder.read(x)))
    low, high, step = real_range(state)
    if step:  # the state was quantized
        features = let(call(range_member(low, high), features))
    older = builder.body.assign(
        indexed_along(method(builder.read(state), "unflatten", 1, (filters, -1)), -1, slice(1, None)), "older"
    )
    memory = builder.body.assign(torch("cat", [older, method(features, "unsqueeze", 2)], dim=2), "memory")

    sums = let(method(operation("{} * {}", memory, builder.read(time_weights)), "sum", 2))
    if node.options.rank > 1:
        sums = let(method(method(sums, "unflatten", 1, (-1, node.options.rank)), "sum", 2))
    if bias:
        sums = let(operation("{} + {}", sums, builder.read(bias)))
    return [builder.activated(node, sums), method(memory, "flatten", 1)]
