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

import numpy as np

from tflite2tf.ir import Dim, Model, Node, Shape, Value, dims
from tflite2tf.ir.dims import Dims
from tflite2tf.ops.raised.upsampling import UpSamplingOptions
from tflite2tf.passes.rewriting.constants import uniform_number
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.matching import (
    RESIZES,
    activation_of,
    axes_in,
    computed_operand,
    is_float,
    is_private,
    made_by,
    static,
)
from tflite2tf.passes.rewriting.new_nodes import NewNodes, altered
from tflite2tf.passes.rewriting.reshapes import RESHAPES, can_reshape, same_sizes
from tflite2tf.passes.rewriting.rules import Editor, apply_rule

_LONGEST_AXIS = 2**14  # up to which the rounding of a resize is checked, for a size that is not static


def raise_upsampling(model: Model) -> Model:
    apply_rule(model, _raise_upsampling, *RESIZES, *RESHAPES, "CONCATENATION", names_sizes=True)
    return apply_rule(model, _merge_axes, "UpSampling2D")


def _raise_upsampling(editor: Editor, node: Node) -> None:
    require(is_float(node))
    if node.op in RESIZES:
        _raise_resize(editor, node)
    elif node.op in RESHAPES:
        _raise_repeat(editor, node)
    else:
        _raise_repeated_steps(editor, node)


def _append_layer(new: NewNodes, main: Node, x: Value, options: UpSamplingOptions, into: Value) -> None:
    new.layer(main, f"UpSampling{len(options.factors)}D", [x], options, into=into)


def _whole_factors(before: Dims, after: Dims) -> tuple[int, ...]:
    """Returns how many times each size has grown. Declines unless those are whole numbers."""
    factors = static(tuple(map(dims.divide, after, before)))
    require(factors and min(factors) > 0)
    return factors


def _raise_resize(editor: Editor, node: Node) -> None:
    sizes = present(node.input(0).shape)[1:3]
    factors = _whole_factors(sizes, present(node.output.shape)[1:3])
    interpolation = "nearest"
    if node.op == "RESIZE_NEAREST_NEIGHBOR":
        require(all(_picks_repeats(node, size, factor) for size, factor in zip(sizes, factors)))
    elif node.options.half_pixel_centers:
        require(not node.options.align_corners)
        interpolation = "bilinear"
    else:
        require(sizes == (1, 1))  # one pixel leaves nothing to interpolate
    with editor.replacing(node) as new:
        _append_layer(new, node, node.input(0), UpSamplingOptions(factors, interpolation), node.output)


def _picks_repeats(node: Node, size: Dim, factor: int) -> bool:
    """Tells whether LiteRT's nearest neighbor of pixel `i` is `i // factor`, which its float32 arithmetic may spoil."""
    aligns_corners = node.options.align_corners
    has_half_pixels = node.options.half_pixel_centers
    if aligns_corners and (has_half_pixels or not isinstance(size, int)):
        return False
    length = size if isinstance(size, int) else _LONGEST_AXIS
    pixels = np.arange(length * factor)
    trim = 1 if aligns_corners and len(pixels) > 1 else 0
    scale = np.float32(length - trim) / np.float32(len(pixels) - trim)
    places = (pixels.astype(np.float32) + np.float32(0.5 if has_half_pixels else 0)) * scale
    nearest = np.floor(places.astype(float) + (0.5 if aligns_corners else 0))
    return np.array_equal(np.minimum(nearest, length - 1), pixels // factor)


def _raise_repeat(editor: Editor, reshape: Node) -> None:
    """Raises a copying of [N,T,1,C] to [N,T,2,C], and the reshape that merges the new axis into T: [N,2T,C]."""
    copying = present(made_by(reshape.input(0), "TILE", "BROADCAST_TO", "CONCATENATION", "PACK", "MUL"))
    require(is_private([copying], reshape))
    source, single = _copied_by(copying)
    counts = _whole_factors(single, present(copying.output.shape))
    new_axes = [axis for axis, count in enumerate(counts) if count > 1]
    require(new_axes and all(single[axis] == 1 and axis >= 2 and axis - 1 not in new_axes for axis in new_axes))
    old_axes = [axis for axis in range(len(counts)) if axis not in new_axes]
    shape = tuple(single[axis] for axis in old_axes)
    factors = tuple(counts[axis + 1] if axis + 1 in new_axes else 1 for axis in old_axes)
    require(len(shape) in (3, 4) and factors[-1] == 1 and can_reshape(source, shape))
    grown = tuple(map(dims.multiply, shape, factors))
    needs_reshape = not same_sizes(grown, reshape.output.shape)
    if needs_reshape:
        require(reshape.op == "RESHAPE" and _without_ones(grown) == _without_ones(reshape.output.shape))
    if copying.op == "MUL":  # by ones, which is how converters broadcast
        require(any(value.constant and uniform_number(value, at_any_size=True) == 1 for value in copying.operands))

    result = altered(reshape.output, grown) if needs_reshape else reshape.output
    with editor.replacing(reshape) as new:
        _append_layer(new, copying, new.in_shape(source, shape), UpSamplingOptions(factors[1:-1]), result)
        if needs_reshape:
            new.again(reshape, [result, reshape.input(1)], into=reshape.output)


def _copied_by(node: Node) -> tuple[Value, Dims]:
    """Returns the tensor that the node makes copies of, and the shape of one copy at the rank of the result."""
    source = present(computed_operand(node)) if node.op == "MUL" else node.input(0)
    shape = present(source.shape)
    rank = present(node.output.rank)
    if node.op in ("CONCATENATION", "PACK"):
        require(set(node.operands) == {source})
    if node.op == "PACK":
        axis = node.options.axis % rank
        return source, (*shape[:axis], 1, *shape[axis:])
    return source, (1,) * (rank - len(shape)) + shape


def _without_ones(shape: Shape) -> list[Dim]:
    return [size for size in present(shape) if size != 1]


def _raise_repeated_steps(editor: Editor, join: Node) -> None:
    """Raises what Keras 2 writes: it splits a sequence into its steps, and joins several copies of each."""
    split = present(made_by(join.input(0), "SPLIT"))
    require(activation_of(join) == "NONE" and join.output.rank == 3)
    require(axes_in(split.input(0), 3) == [1] and join.options.axis in (1, -2))
    x = split.input(1)
    factor = len(join.inputs) // len(split.outputs)
    require(factor >= 2 and present(x.shape)[1] == len(split.outputs))
    require(join.inputs == [step for step in split.outputs for _ in range(factor)])
    with editor.replacing(join) as new:
        _append_layer(new, join, x, UpSamplingOptions((factor,)), join.output)


def _merge_axes(editor: Editor, node: Node) -> None:
    """Makes one layer of what Keras 3 writes: it repeats the rows, and then the columns."""
    earlier = present(made_by(node.input(0), "UpSampling2D"))
    require(is_private([earlier], node))
    require(earlier.options.interpolation == node.options.interpolation == "nearest")
    # If both repeat one axis, they were two layers.
    require(all(1 in pair for pair in zip(earlier.options.factors, node.options.factors)))
    factors = tuple(map(mul, earlier.options.factors, node.options.factors))
    with editor.replacing(node) as new:
        _append_layer(new, node, earlier.input(0), UpSamplingOptions(factors), node.output)
