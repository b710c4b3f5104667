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
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from tflite2tf.ir import Array, DType, Model, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.activation import GeluOptions, LeakyReluOptions
from tflite2tf.ops.raised.activations import ClipOptions
from tflite2tf.ops.traits import Values
from tflite2tf.passes.raising import curves
from tflite2tf.passes.raising.curve_matching import Band, Chain, has_unseen_part, overflows_alike
from tflite2tf.passes.raising.strictness import strictness_of
from tflite2tf.passes.rewriting.declining import Declined, attempt, require
from tflite2tf.passes.rewriting.matching import RELUS, activation_of, is_float, is_private, readers_of
from tflite2tf.passes.rewriting.new_nodes import NewNodes, altered
from tflite2tf.passes.rewriting.rules import Editor, apply_rule
from tflite2tf.passes.rewriting.walks import nearby, trail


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
_MAGNIFYING = ("LOG", "SQRT", "RSQRT", "POW", "DIV")  # which make much of a small difference near zero
_MOST_READERS = 32  # that are looked at behind a softplus


def raise_activations(model: Model) -> Model:
    with np.errstate(all="ignore"):
        return apply_rule(model, _raise_activation, *curves.KINDS)


def _raise_activation(editor: Editor, last: Node) -> None:
    require(is_float(last) and curves.can_evaluate(last))
    # If the node computes a function of one value, every way back from it leads there. So one way is enough.
    for x in islice(trail(last.output, _first_computed_operand), 1, None):
        if found := attempt(_activation_between, editor, x, last):
            with editor.replacing(last) as new:
                _append_activation(new, *found)
            return


def _first_computed_operand(value: Value) -> Value | None:
    node = value.producer
    if node is None or not curves.can_evaluate(node):
        return None
    return next((operand for operand in node.operands if operand.constant is None), None)


def _activation_between(editor: Editor, x: Value, last: Node) -> tuple[Chain, _Activation]:
    require(x.dtype is DType.FLOAT32 and x.shape == last.output.shape)
    curve = curves.Curve(x)
    values = curve.result(last)
    require(curve.inner and is_private(curve.inner, last))
    require(curve.slopes is None or curve.slopes in editor.parameters)
    checks_tails = strictness_of(editor.model).checks_tails
    # A fused clamp may be the activation's last step, or else follow it.
    chain = Chain(x, curve.inner, last, curve.slopes, is_clamped=True)
    activation = attempt(_identify, chain, values, checks_tails)
    if activation is None:
        require(activation_of(last) in RELUS)
        chain = chain._replace(is_clamped=False)
        activation = _identify(chain, chain.values(), checks_tails)
    # LiteRT rounds `1 + exp(x)`, so that its softplus is coarse near zero. A runtime's own is not.
    if activation.op == "Softplus" and checks_tails:
        require(not _is_magnified(last.output))
    return chain, activation


def _identify(chain: Chain, values: Array, checks_overflow: bool) -> _Activation:
    """Returns the activation that the chain computes, given the chain's values."""
    for activation, band in _candidates(values):
        if not band.holds(values) or has_unseen_part(chain, band):
            continue
        if not checks_overflow or overflows_alike(chain, band.values):
            return activation
        if activation.op == "Softplus" and overflows_alike(chain, np.minimum(band.values, _SOFTPLUS_CEILING)):
            return activation._replace(ceiling=_SOFTPLUS_CEILING)
    raise Declined


def _candidates(values: Array) -> Iterator[tuple[_Activation, Band]]:
    if values.ndim == 2:  # a row for each slope
        yield _Activation("PRELU"), Band.around(_Activation("PRELU").at)
        return
    yield from _fixed_bands().items()
    slope = float(np.float32(-values[0]))  # the first point is -1
    if slope not in (0, 1):
        leaky = _Activation("LEAKY_RELU", LeakyReluOptions(slope))
        yield leaky, Band.around(leaky.at)


@cache
def _fixed_bands() -> dict[_Activation, Band]:
    return {activation: Band.around(activation.at) for activation in _FIXED}


def _is_magnified(value: Value) -> bool:
    """Tells whether the value reaches an operator such as a logarithm, other than through a layer's weights."""

    def onward(node: Node) -> list[Node]:
        traits = traits_of(node)
        passes_on = not traits.product and traits.values in (Values.CONTINUOUS, Values.COPIED)
        return readers_of(node) if passes_on else []

    readers = nearby(value.readers, onward, most=_MOST_READERS)
    return any(reader.op in _MAGNIFYING and not _divides_by_constant(reader) for reader in readers)


def _divides_by_constant(node: Node) -> bool:
    return node.op == "DIV" and node.input(1).constant is not None


def _append_activation(new: NewNodes, chain: Chain, activation: _Activation) -> None:
    steps = [(activation.op, activation.options)]
    if activation.ceiling < math.inf:
        steps.append(("Clip", ClipOptions(high=activation.ceiling)))
    if not chain.is_clamped:
        steps.append((activation_of(chain.last), None))
    output = chain.last.output
    results = [*(altered(output, chain.x.shape) for _ in steps[1:]), output]
    operands = [chain.x, chain.slopes] if chain.slopes else [chain.x]
    for (op, options), result in zip(steps, results):
        operands = [new.layer(chain.last, op, operands, options, into=result)]
