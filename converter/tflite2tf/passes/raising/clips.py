"""Makes one `Clip` of a chain of clamps, such as a dequantized model has after almost every operator.

>>> model = parse('''
... x = input float32[4]
... a = ADD(x, x, fused_activation_function=RELU)
... b = MINIMUM(a, 2.5)
... y = RELU6(b)
... ''')
>>> add, clip = raise_clips(model).graphs[0].nodes
>>> add.options.fused_activation_function, clip.op, clip.options
('NONE', 'Clip', ClipOptions(low=0.0, high=2.5))
"""

import math

from tflite2tf.ir import Model, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.activation import fused_bounds
from tflite2tf.ops.raised.activations import ClipOptions
from tflite2tf.passes.rewriting.constants import lone_number
from tflite2tf.passes.rewriting.declining import attempt, present, require
from tflite2tf.passes.rewriting.matching import (
    RELUS,
    activation_of,
    computed_operand,
    is_float,
    is_private,
    private_chain,
)
from tflite2tf.passes.rewriting.nodes import uncompared
from tflite2tf.passes.rewriting.rules import Editor, apply_rule

CLAMPS = (*RELUS, "Clip")
_LIMITS = ("MAXIMUM", "MINIMUM")  # which are clamps if one operand is a number
_BUILTINS = {ClipOptions(0, math.inf): "RELU", ClipOptions(0, 6): "RELU6"}


def raise_clips(model: Model) -> Model:
    return apply_rule(model, _merge_clamps, *CLAMPS, *_LIMITS)


def bounds_of(node: Node) -> tuple[float, float]:
    """Returns what the node clamps its result to, as one of CLAMPS or by a fused activation."""
    if node.op == "Clip":
        return node.options.low, node.options.high
    return traits_of(node).bounds if node.op in RELUS else fused_bounds(node)


def _merge_clamps(editor: Editor, last: Node) -> None:
    bounds = _clamp_bounds(last)
    reader = last.output.only_reader
    chain_goes_on = reader is not None and _clamped_operand(reader) is not None and is_private([last], reader)
    require(not chain_goes_on)
    chain = [last]
    for earlier in private_chain(last, present(computed_operand(last)), _clamped_operand):
        bounds = _merged(_clamp_bounds(earlier), bounds)
        chain.append(earlier)
    first = chain[-1]
    marks_range = any(node.marks_range for node in chain) and all(map(_is_range_or_relu, chain))
    require(first is not last or last.op in _LIMITS)

    source = present(computed_operand(first))
    clip = ClipOptions(*bounds)
    layer = source.producer
    if clip not in _BUILTINS and layer and _has_fused_clamp(layer) and is_private([layer], first):
        marks_range &= activation_of(layer) in _BUILTINS.values()
        clip = _merged(fused_bounds(layer), clip)
        layer.options = layer.options._replace(fused_activation_function="NONE")
        source.origin = uncompared(source.origin)
    op = _BUILTINS.get(clip, "Clip")
    with editor.replacing(last) as new:
        new.layer(last, op, [source], clip if op == "Clip" else None, into=last.output)
        new[-1].marks_range = marks_range and op == "Clip"


def _is_range_or_relu(node: Node) -> bool:
    return node.marks_range or node.op in _BUILTINS.values()


def _clamp_bounds(node: Node) -> tuple[float, float]:
    """Returns what the node clamps its computed operand to. Declines unless that is all that it does."""
    require(node.op in (*CLAMPS, *_LIMITS) and is_float(node))
    x = present(computed_operand(node))
    if node.op in CLAMPS:
        return bounds_of(node)
    [other] = [value for value in node.operands if value is not x]
    limit = present(lone_number(other))
    require(math.isfinite(limit) and x.rank == node.output.rank)
    return (limit, math.inf) if node.op == "MAXIMUM" else (-math.inf, limit)


def _clamped_operand(node: Node) -> Value | None:
    return computed_operand(node) if attempt(_clamp_bounds, node) else None


def _merged(first: tuple[float, float], second: tuple[float, float]) -> ClipOptions:
    """Returns the one clamp that does what the first and then the second does."""
    low, high = second
    return ClipOptions(*(float(min(max(bound, low), high)) for bound in first))


def _has_fused_clamp(node: Node) -> bool:
    return traits_of(node).fuses_clamp and is_float(node) and activation_of(node) in RELUS
