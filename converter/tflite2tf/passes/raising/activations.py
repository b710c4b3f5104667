"""Finds the activations that are spelled with several operators, by the function that those compute.

>>> model = parse('''
... x = input float32[4]
... gate = LOGISTIC(x)
... silu = MUL(gate, x)
... shifted = ADD(silu, 3.0, fused_activation_function=RELU6)
... y = DIV(shifted, 6.0)
... ''')
>>> operators(raise_activations(model))
['Silu', 'HardSigmoid']
"""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from tflite2tf.ir import Array, DType, Model, Node, Value
from tflite2tf.ops.activation import GeluOptions, LeakyReluOptions
from tflite2tf.passes.raising import curves
from tflite2tf.passes.raising.clips import RELUS
from tflite2tf.passes.raising.layer_edits import altered, append_raised, is_float, retire
from tflite2tf.passes.raising.layer_weights import Weights
from tflite2tf.passes.raising.matching import Site, apply_rule


class _Activation(NamedTuple):
    op: str
    options: Any = None


_FIXED = (
    *map(_Activation, ("Silu", "HardSigmoid", "HARD_SWISH", "Softplus", "Mish", "Selu", "ELU")),
    _Activation("GELU", GeluOptions(approximate=False)),
    _Activation("GELU", GeluOptions(approximate=True)),
)


def raise_activations(model: Model) -> Model:
    with np.errstate(all="ignore"):
        return apply_rule(model, partial(_raise_activation, Weights(model)))


@cache
def _fixed_curves() -> Array:
    return np.stack([curves.ACTIVATIONS[op](curves.POINTS, *(options or ())) for op, options in _FIXED])


def _possible_inputs(node: Node) -> Iterator[Value]:
    """If the node computes a function of one value, every way back from it leads there. So one way is enough."""
    for _ in range(curves.MOST_OPERATORS):
        value = next((operand for operand in node.operands if operand.constant is None), None)
        if value is None:
            return
        yield value
        if value.producer is None or not curves.can_evaluate(value.producer):
            return
        node = value.producer


def _identify(values: Array) -> _Activation | None:
    if values.ndim == 2:
        return _Activation("PRELU") if curves.is_prelu(values) else None
    matches = curves.agree(values, _fixed_curves())
    if matches.any():
        return _FIXED[matches.argmax()]
    slope = float(np.float32(-values[0]))  # the first point is -1
    is_leaky = slope not in (0, 1) and curves.agree(values, curves.leaky(curves.POINTS, slope))
    return _Activation("LEAKY_RELU", LeakyReluOptions(slope)) if is_leaky else None


def _raise_activation(weights: Weights, site: Site, node: Node) -> bool:
    if not is_float(node) or not curves.can_evaluate(node):
        return False
    for x in _possible_inputs(node):
        curve = curves.Curve(x)
        if x.dtype is not DType.FLOAT32 or x.shape != node.output.shape:
            continue
        values = curve.before_clamp(node)
        if values is None or not curve.inner or not site.is_private(curve.inner, node):
            continue
        # A fused clamp may be the activation's last step, or else follow it.
        clamp = getattr(node.options, "fused_activation_function", "NONE")
        whole = _identify(curves.clamped(node, values))
        found = whole or (_identify(values) if clamp in RELUS else None)
        if found is None or (curve.slopes and curve.slopes not in weights.parameters):
            continue
        result = node.output if whole else altered(node.output, x.shape)
        append_raised(site, node, found.op, [x, curve.slopes] if curve.slopes else [x], found.options, into=result)
        if not whole:
            append_raised(site, node, clamp, [result], into=node.output)
        retire(site, curve.inner)
        return True
    return False
