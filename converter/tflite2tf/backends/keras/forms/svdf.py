"""SVDF: a dense layer makes features, a memory keeps their last few values, and a second layer weighs those."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tflite2tf.analyses.ranges import real_range
from tflite2tf.backends.keras.code import Code, indexed, ops, unless_default
from tflite2tf.backends.keras.forms import form_of
from tflite2tf.backends.keras.forms.activations import activation_argument
from tflite2tf.backends.keras.parameters import Weight
from tflite2tf.ir import DType, Node, dims

if TYPE_CHECKING:
    from tflite2tf.backends.keras.network import Network


@form_of("SVDF")
def _svdf(network: Network, node: Node) -> Sequence[Code] | None:
    x, features, times, bias, state = *map(node.input, range(3)), node.optional_input(3), node.input(4)
    is_clamp = node.options.fused_activation_function not in ("TANH", "SIGN_BIT")
    if not is_clamp or not network.parameters.can_own(node, features, times, bias) or not dims.is_static(times.shape):
        return None
    (filters, length), let = times.shape, network.body.assign
    units = filters // node.options.rank
    if x.rank != 2 or x.dtype is not DType.FLOAT32 or state.shape != (*(x.shape or ())[:1], filters * length):
        return None

    weights = {"kernel": Weight(features, np.transpose)}
    dense = network.layer(node, "layers.Dense", filters, weights=weights, role="features", use_bias=False)
    latest: Code = network.apply(dense, network.read(x))
    low, high, step = real_range(state)
    latest = let(ops("clip", latest, float(low), float(high))) if step else latest
    older = indexed(
        let(ops("reshape", network.read(state), (-1, filters, length)), "memory"), [slice(None)] * 2 + [slice(1, None)]
    )
    memory = let(ops("concatenate", [let(older), let(ops("expand_dims", latest, 2))], axis=2), "memory")

    weights = {"kernel": Weight(times, lambda array: array.reshape(units, -1))} | (
        {"bias": Weight(bias)} if bias else {}
    )
    settings = unless_default(bias_axes=(bias and "u", None)) | activation_argument(network, node, may_take_next=False)
    layer = network.layer(node, "layers.EinsumDense", "bum,um->bu", units, weights=weights, role="svdf", **settings)
    by_unit = memory if units == filters else let(ops("reshape", memory, (-1, units, filters * length // units)))
    return [network.apply(layer, by_unit), ops("reshape", memory, (-1, filters * length))]
