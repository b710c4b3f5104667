"""Finds up-sampling by whole factors: resizes, and elements that are repeated along a new axis.

>>> model = parse('''
... x = input float32[1,3,4,2]
... a = EXPAND_DIMS(x, 2)
... b = TILE(a, [1, 1, 2, 1, 1])
... c = RESHAPE(b, [1, 6, 4, 2])
... y = RESIZE_NEAREST_NEIGHBOR(c, [6, 12])
... ''')
>>> [(node.op, node.options.factors) for node in raise_upsampling(model).graphs[0].nodes]
[('UpSampling2D', (2, 3))]
"""

from operator import mul
from typing import NamedTuple

import numpy as np

from tflite2tf.ir import Dim, Model, Node, Value, dims
from tflite2tf.ir.dims import Dims
from tflite2tf.ops.raised.upsampling import UpSamplingOptions
from tflite2tf.ops.rules import integers
from tflite2tf.passes.raising.layer_edits import (
    RESHAPES,
    altered,
    append_copy,
    append_raised,
    can_reshape,
    computed_operand,
    is_float,
    reshaped,
    retire,
    same_sizes,
)
from tflite2tf.passes.raising.matching import Site, apply_rule, made_by
from tflite2tf.passes.raising.run_time_sizes import apply_with_named_sizes

_LONGEST_AXIS = 2**14  # up to which the rounding of a resize is checked, for a size that is not static


def raise_upsampling(model: Model) -> Model:
    return apply_rule(apply_with_named_sizes(model, _raise_upsampling), _merge_axes)


def _raise_upsampling(site: Site, node: Node) -> bool:
    if node.op in RESHAPES:
        return is_float(node) and _raise_repeat(site, node)
    if node.op == "CONCATENATION":
        return is_float(node) and _raise_repeated_steps(site, node)
    return node.op in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR") and is_float(node) and _raise_resize(site, node)


def _append(site: Site, main: Node, x: Value, options: UpSamplingOptions, into: Value) -> Value:
    return append_raised(site, main, f"UpSampling{len(options.factors)}D", [x], options, into=into)


def _whole_factors(before: Dims, after: Dims) -> tuple[int, ...] | None:
    factors = tuple(map(dims.divide, after, before))
    return factors if dims.is_static(factors) and min(factors, default=0) > 0 else None


def _picks_repeats(node: Node, size: Dim, factor: int) -> bool:
    """Whether LiteRT's nearest neighbor of pixel `i` is `i // factor`, which its float32 arithmetic may spoil."""
    aligns, has_half_pixels = node.options
    if aligns and (has_half_pixels or not isinstance(size, int)):
        return False
    length = size if isinstance(size, int) else _LONGEST_AXIS
    pixels, trim = np.arange(length * factor), int(aligns and length * factor > 1)
    scale = np.float32(length - trim) / np.float32(length * factor - trim)
    places = (pixels.astype(np.float32) + np.float32(0.5 * has_half_pixels)) * scale
    return np.array_equal(np.minimum(np.floor(places.astype(float) + 0.5 * aligns), length - 1), pixels // factor)


def _raise_resize(site: Site, node: Node) -> bool:
    before, after = node.input(0).shape, node.output.shape
    if before is None or after is None or (factors := _whole_factors(before[1:3], after[1:3])) is None:
        return False
    if node.op == "RESIZE_NEAREST_NEIGHBOR":
        interpolation = all(_picks_repeats(node, *axis) for axis in zip(before[1:3], factors)) and "nearest"
    elif node.options.half_pixel_centers:
        interpolation = not node.options.align_corners and "bilinear"
    else:
        interpolation = before[1:3] == (1, 1) and "nearest"  # one pixel leaves nothing to interpolate
    if not isinstance(interpolation, str):
        return False
    _append(site, node, node.input(0), UpSamplingOptions(factors, interpolation), node.output)
    return True


class _Repeat(NamedTuple):
    """`source`, seen in `shape`, is copied along some axes of size 1."""

    source: Value
    shape: Dims


def _is_ones(value: Value) -> bool:
    return value.constant is not None and bool((value.constant.numpy() == 1).all())


def _repeat(node: Node) -> _Repeat | None:
    source = computed_operand(node) if node.op == "MUL" else node.input(0)
    if source is None or source.shape is None or node.output.shape is None:
        return None
    if node.op in ("CONCATENATION", "PACK") and set(node.operands) != {source}:
        return None
    if node.op == "PACK":
        axis = node.options.axis % len(node.output.shape)
        return _Repeat(source, (*source.shape[:axis], 1, *source.shape[axis:]))
    return _Repeat(source, (1,) * (len(node.output.shape) - len(source.shape)) + source.shape)


def _raise_repeat(site: Site, node: Node) -> bool:
    """[N,T,1,C] becomes [N,T,2,C], and the reshape merges the new axis into the one before it: [N,2T,C]."""
    copying = made_by(node.input(0), "TILE", "BROADCAST_TO", "CONCATENATION", "PACK", "MUL")
    repeat = _repeat(copying) if copying else None
    if copying is None or repeat is None or not site.is_private([copying], node):
        return False
    counts = _whole_factors(repeat.shape, copying.output.shape or ()) or ()
    new_axes = [axis for axis, count in enumerate(counts) if count > 1]
    if not new_axes or any(repeat.shape[axis] != 1 or axis < 2 or axis - 1 in new_axes for axis in new_axes):
        return False
    old_axes = [axis for axis in range(len(counts)) if axis not in new_axes]
    shape = tuple(repeat.shape[axis] for axis in old_axes)
    factors = tuple(counts[axis + 1] if axis + 1 in new_axes else 1 for axis in old_axes)
    result = tuple(map(dims.multiply, shape, factors))
    if len(shape) not in (3, 4) or factors[-1] != 1 or not can_reshape(repeat.source, shape):
        return False
    is_direct = same_sizes(result, node.output.shape)
    if not is_direct and (node.op != "RESHAPE" or _without_ones(result) != _without_ones(node.output.shape or ())):
        return False
    if copying.op == "MUL" and not any(map(_is_ones, copying.operands)):  # which is how converters broadcast
        return False
    x, into = reshaped(site, repeat.source, shape), node.output if is_direct else altered(node.output, result)
    _append(site, copying, x, UpSamplingOptions(factors[1:-1]), into)
    if not is_direct:
        append_copy(site, node, [into, node.input(1)], node.output)
    retire(site, [copying])
    return True


def _without_ones(shape: Dims) -> list[Dim]:
    return [size for size in shape if size != 1]


def _raise_repeated_steps(site: Site, node: Node) -> bool:
    """Keras 2 splits a sequence into its steps, and joins several copies of each."""
    split = made_by(node.input(0), "SPLIT")
    if split is None or node.options.fused_activation_function != "NONE" or node.output.rank != 3:
        return False
    x, factor = split.input(1), len(node.inputs) // len(split.outputs)
    if integers(split.input(0)) not in ([1], [-2]) or node.options.axis not in (1, -2) or factor < 2:
        return False
    if not x.shape or x.shape[1] != len(split.outputs):
        return False
    if node.inputs != [step for step in split.outputs for _ in range(factor)]:
        return False
    _append(site, node, x, UpSamplingOptions((factor,)), node.output)
    return True


def _merge_axes(site: Site, node: Node) -> bool:
    """Keras 3 repeats the rows, and then the columns."""
    earlier = made_by(node.input(0), "UpSampling2D") if node.op == "UpSampling2D" else None
    if earlier is None or not site.is_private([earlier], node):
        return False
    if {earlier.options.interpolation, node.options.interpolation} != {"nearest"}:
        return False
    if any(min(pair) > 1 for pair in zip(earlier.options.factors, node.options.factors)):
        return False  # two layers
    factors = tuple(map(mul, earlier.options.factors, node.options.factors))
    _append(site, node, earlier.input(0), UpSamplingOptions(factors), node.output)
    retire(site, [earlier])
    return True
