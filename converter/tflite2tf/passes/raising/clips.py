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

from tflite2tf.ir import Model, Node
from tflite2tf.ops import traits_of
from tflite2tf.ops.activation import fused_bounds
from tflite2tf.ops.raised.activations import ClipOptions
from tflite2tf.passes.raising.layer_edits import append_raised, computed_operand, is_float
from tflite2tf.passes.raising.matching import Site, apply_rule, either_order, lone_number
from tflite2tf.passes.rewiring import uncompared

RELUS = ("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")
_BUILTINS = {ClipOptions(0, math.inf): "RELU", ClipOptions(0, 6): "RELU6"}


def raise_clips(model: Model) -> Model:
    return apply_rule(model, _merge_clamps)


def _bounds(node: Node | None) -> tuple[float, float] | None:
    """What the node clamps its computed operand to, if that is all that it does."""
    if node is None or node.op not in (*RELUS, "Clip", "MAXIMUM", "MINIMUM"):
        return None
    if not is_float(node) or computed_operand(node) is None:
        return None
    if node.op == "Clip":
        return node.options.low, node.options.high
    if node.op in RELUS:
        return traits_of(node).bounds
    for x, other in either_order(node):
        limit = lone_number(other)
        if limit is not None and math.isfinite(limit) and (x.rank == node.output.rank):
            return (limit, math.inf) if node.op == "MAXIMUM" else (-math.inf, limit)
    return None


def _within(inner: tuple[float, float], outer: tuple[float, float]) -> ClipOptions:
    """The one clamp that does what the inner and then the outer does."""
    return ClipOptions(*(float(min(max(bound, outer[0]), outer[1])) for bound in inner))


def _merge_clamps(site: Site, node: Node) -> bool:
    bounds = _bounds(node)
    if bounds is None:
        return False
    readers = site.readers.get(node.output, [])
    if len(readers) == 1 and _bounds(readers[0]) and site.is_private([node], readers[0]):
        return False  # the chain goes on
    first, source = node, computed_operand(node)
    while source and (before := source.producer) and (earlier := _bounds(before)) and site.is_private([before], first):
        bounds, first, source = _within(earlier, bounds), before, computed_operand(before)
    if first is node and node.op in (*RELUS, "Clip"):
        return False
    assert source is not None
    clip, layer = ClipOptions(*bounds), source.producer
    if clip not in _BUILTINS and layer and _has_fused_clamp(layer) and site.is_private([layer], first):
        clip = _within(fused_bounds(layer), clip)
        layer.options = layer.options._replace(fused_activation_function="NONE")
        source.origin = uncompared(source.origin)
    op = _BUILTINS.get(clip, "Clip")
    append_raised(site, node, op, [source], clip if op == "Clip" else None, into=node.output)
    return True


def _has_fused_clamp(node: Node) -> bool:
    return traits_of(node).fuses_clamp and is_float(node) and node.options.fused_activation_function in RELUS
