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

import math
from collections.abc import Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from tflite2tf.ir import Array, DType, Model, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.activation import GeluOptions, LeakyReluOptions
from tflite2tf.ops.raised.activations import ClipOptions
from tflite2tf.ops.traits import Values
from tflite2tf.passes.raising import curves
from tflite2tf.passes.raising.chains import activation_of
from tflite2tf.passes.raising.clips import RELUS
from tflite2tf.passes.raising.curve_matching import Band, Chain, has_unseen_part, overflows_alike
from tflite2tf.passes.raising.layer_edits import altered, append_raised, is_float, retire
from tflite2tf.passes.raising.layer_weights import Weights
from tflite2tf.passes.raising.matching import Site, apply_rule


class _Activation(NamedTuple):
    op: str
    options: Any = None
    ceiling: float = math.inf  # of its result

    def at(self, x: Array) -> Array:
        if self.op == "PRELU":
            return curves.leaky(x, curves.SLOPES)
        return np.asarray(curves.ACTIVATIONS[self.op](x, *(self.options or ())))


_FIXED = (
    *map(_Activation, ("Silu", "HardSigmoid", "HARD_SWISH", "Softplus", "Mish", "Selu", "ELU")),
    _Activation("GELU", GeluOptions(approximate=False)),
    _Activation("GELU", GeluOptions(approximate=True)),
)
_SOFTPLUS_CEILING = float(np.float32(math.log(curves.LARGEST)))  # where LiteRT's `log(1 + exp(x))` levels off
_MAGNIFYING = ("LOG", "SQRT", "RSQRT", "POW", "DIV")  # a small difference near zero
_MOST_READERS = 32  # that are looked at behind a softplus


def raise_activations(model: Model) -> Model:
    with np.errstate(all="ignore"):
        return apply_rule(model, partial(_raise_activation, Weights(model), model.is_raised_as_in_format_2))


@cache
def _fixed_bands() -> dict[_Activation, Band]:
    return {activation: Band.around(activation.at) for activation in _FIXED}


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


def _candidates(values: Array) -> Iterator[tuple[_Activation, Band]]:
    if values.ndim == 2:
        yield _Activation("PRELU"), Band.around(_Activation("PRELU").at)
        return
    yield from _fixed_bands().items()
    slope = float(np.float32(-values[0]))  # the first point is -1
    if slope not in (0, 1):
        leaky = _Activation("LEAKY_RELU", LeakyReluOptions(slope))
        yield leaky, Band.around(leaky.at)


def _identify(chain: Chain, values: Array, ignores_overflow: bool) -> _Activation | None:
    """Returns the activation that the chain computes, given the chain's values."""
    for activation, band in _candidates(values):
        if not band.holds(values) or has_unseen_part(chain, band):
            continue
        if ignores_overflow or overflows_alike(chain, band.values):
            return activation
        if activation.op == "Softplus" and overflows_alike(chain, np.minimum(band.values, _SOFTPLUS_CEILING)):
            return activation._replace(ceiling=_SOFTPLUS_CEILING)
    return None


def _is_magnified(site: Site, value: Value) -> bool:
    """Tells whether the value reaches an operator such as a logarithm, other than through a layer's weights."""
    readers = list(site.readers.get(value, ()))
    for reader in readers:
        if reader.op in _MAGNIFYING and not _divides_by_constant(reader):
            return True
        traits = traits_of(reader)
        if traits.product or traits.values not in (Values.CONTINUOUS, Values.COPIED) or len(readers) > _MOST_READERS:
            continue
        for output in reader.outputs:
            readers += [later for later in site.readers.get(output, ()) if later not in readers]
    return False


def _divides_by_constant(node: Node) -> bool:
    return node.op == "DIV" and node.input(1).constant is not None


def _raise_activation(weights: Weights, as_in_format_2: bool, site: Site, node: Node) -> bool:
    if not is_float(node) or not curves.can_evaluate(node):
        return False
    for x in _possible_inputs(node):
        if x.dtype is not DType.FLOAT32 or x.shape != node.output.shape:
            continue
        curve = curves.Curve(x)
        values = curve.result(node)
        if values is None or not curve.inner or not site.is_private(curve.inner, node):
            continue
        if curve.slopes and curve.slopes not in weights.parameters:
            continue
        # A fused clamp may be the activation's last step, or else follow it.
        chain = Chain(x, curve.inner, node, is_clamped=True)
        found = _identify(chain, values, as_in_format_2)
        if found is None and activation_of(node) in RELUS:
            chain = chain._replace(is_clamped=False)
            found = _identify(chain, chain.values(), as_in_format_2)
        if found is None:
            continue
        # LiteRT rounds `1 + exp(x)`, so that its softplus is coarse near zero. A runtime's own is not.
        if found.op == "Softplus" and not as_in_format_2 and _is_magnified(site, node.output):
            continue
        _append_activation(site, chain, found, curve.slopes)
        retire(site, curve.inner)
        return True
    return False


def _append_activation(site: Site, chain: Chain, activation: _Activation, slopes: Value | None) -> None:
    steps = [(activation.op, activation.options)]
    if activation.ceiling < math.inf:
        steps.append(("Clip", ClipOptions(high=activation.ceiling)))
    if not chain.is_clamped:
        steps.append((activation_of(chain.last), None))
    operands = [chain.x, slopes] if slopes else [chain.x]
    output = chain.last.output
    for number, (op, options) in enumerate(steps, 1):
        result = output if number == len(steps) else altered(output, chain.x.shape)
        operands = [append_raised(site, chain.last, op, operands, options, into=result)]
