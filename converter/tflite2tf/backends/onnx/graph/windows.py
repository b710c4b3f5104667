"""Convolutions and poolings of channels-last tensors, as ONNX's channels-first operators."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tflite2tf.backends.onnx.graph.build import onnx, size_vector
from tflite2tf.backends.onnx.graph.layout import to_channels_first, to_channels_last
from tflite2tf.backends.onnx.graph.nodes import add_node, known_integers
from tflite2tf.backends.onnx.graph.rearranging import transposed
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Dim, DType, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.windows import margins, span
from tflite2tf.ops.windows import Window


def _geometry(axes: Sequence[Window]) -> dict[str, Any]:
    dilations = [axis.dilation for axis in axes]
    attrs = {"strides": [axis.stride for axis in axes], **({"dilations": dilations} if max(dilations) > 1 else {})}
    sizes = [axis.size for axis in axes]
    return {"kernel_shape": sizes, **attrs} if dims.is_static(sizes) else attrs


def _margins(image: Tensor, axes: Sequence[Window]) -> list[tuple[Size, Size]]:
    return [margins(axis, 0 if axis.stride == 1 else emit.size(image, index)) for index, axis in enumerate(axes, 2)]


def _padding(image: Tensor, axes: Sequence[Window]) -> dict[str, Any] | None:
    """The attr that pads as TFLite does. None where ONNX Runtime would get it wrong, for sizes that vary."""
    if all(axis.padding == "VALID" for axis in axes):
        return {"pads": [0, 0] * len(axes)}
    if all(isinstance(axis.size, int) for axis in axes):
        befores, afters = zip(*_margins(image, axes))
        if all(isinstance(margin, int) for margin in (*befores, *afters)):
            return {"pads": [*befores, *afters]}
    is_plain = all(axis.dilation == 1 and (axis.stride == 1 or span(axis) >= axis.stride) for axis in axes)
    return {"auto_pad": "SAME_UPPER"} if is_plain else None


def _padded(image: Tensor, axes: Sequence[Window], fill: Any = None) -> Tensor:
    return emit.pad(image, [(0, 0), (0, 0), *_margins(image, axes)], fill)


def _before_zero_padding(image: Tensor) -> tuple[Tensor, list[int]] | None:
    """The image that was padded with zeros to make this one, and the spatial margins."""
    scaling = image.node if image.node.op == "DequantizeLinear" else None
    pad = scaling.inputs[0].node if scaling else image.node
    order = pad.attrs["perm"] if pad.op == "Transpose" else list(range(image.rank))
    pad = pad.inputs[0].node if pad.op == "Transpose" else pad
    if pad.op != "Pad" or "mode" in pad.attrs or (table := known_integers(pad.inputs[1])) is None:
        return None
    table_by_side = np.reshape(table, (2, -1))[:, order]
    fill = pad.inputs[2].known() if len(pad.inputs) > 2 else 0
    zero = scaling.inputs[2].known() if scaling else 0
    if table_by_side[:, :2].any() or table_by_side.min() < 0 or fill is None or np.any(fill != zero):
        return None
    source = transposed(pad.inputs[0], order)
    source = add_node(scaling.op, [source, *scaling.inputs[1:]], scaling.attrs)[0] if scaling else source
    return source, table_by_side[:, 2:].ravel().tolist()


def convolve(x: Tensor, kernel: Tensor, bias: Tensor | None, axes: Sequence[Window], groups: Dim) -> Tensor:
    """The kernel is [outputs, channels of a group, *sizes]."""
    if not isinstance(groups, int):
        raise UnsupportedError("its number of groups is not static; give the inputs' shapes with --input-shape")
    image = to_channels_first(x, len(axes) + 2)
    padding = _padding(image, axes)
    if padding is None:
        image, padding = _padded(image, axes), {}
    elif "pads" in padding and (earlier := _before_zero_padding(image)):
        image, padding = earlier[0], {"pads": [a + b for a, b in zip(earlier[1], padding["pads"])]}
    sums = onnx("Conv", image, kernel, bias, group=groups, **_geometry(axes), **padding)
    return to_channels_last(sums, len(axes) + 2)


def group_count(channels: Dim, channels_of_a_group: Dim) -> Dim:
    """Unknown channels count as one group. If there are more, the runtime fails on the shapes."""
    return dims.divide(channels, channels_of_a_group) if dims.is_static([channels, channels_of_a_group]) else 1


def convolve_transposed(
    x: Tensor, kernel: Tensor, bias: Tensor | None, axes: Sequence[Window], target: Sequence[Size]
) -> Tensor:
    """The kernel is [channels, outputs, *sizes]. `target` has the spatial sizes of the result."""
    image = to_channels_first(x, len(axes) + 2)
    befores = [margins(axis, size)[0] for axis, size in zip(axes, target)]
    wholes = [(emit.size(image, index) - 1) * axis.stride + span(axis) for index, axis in enumerate(axes, 2)]
    afters = [whole - before - size for whole, before, size in zip(wholes, befores, target)]
    if all(isinstance(margin, int) for margin in (*befores, *afters)):
        return to_channels_last(cropped_transposed(image, kernel, bias, axes, befores, afters), len(axes) + 2)
    spare = [1 - axis.stride for axis in axes]
    whole = cropped_transposed(image, kernel, bias, axes, [0] * len(axes), spare)
    ends = [before + size for before, size in zip(befores, target)]
    cropped = onnx("Slice", whole, size_vector(befores), size_vector(ends), list(range(2, len(axes) + 2)))
    return to_channels_last(cropped, len(axes) + 2)


def cropped_transposed(
    image: Tensor, kernel: Tensor, bias: Tensor | None, axes: Sequence[Window], befores: list[Any], afters: list[Any]
) -> Tensor:
    """Of a channels-first image. A negative margin at the end adds positions that no input reaches."""
    extra = [max(-after, 0) for after in afters]
    attrs = {
        "pads": [*befores, *(max(after, 0) for after in afters)],
        **({"output_padding": extra} if any(extra) else {}),
    }
    return onnx("ConvTranspose", image, kernel, bias, **_geometry(axes), **attrs)


def pooling_attrs(image: Tensor, axes: Sequence[Window]) -> dict[str, Any] | None:
    """None if the channels-first image has to be padded by another node."""
    padding = _padding(image, axes)
    return padding and _geometry(axes) | padding


def pool(op: str, x: Tensor, axes: Sequence[Window]) -> Tensor:
    """`op` is MaxPool or AveragePool. Neither counts the padding."""
    image = to_channels_first(x, len(axes) + 2)
    attrs = pooling_attrs(image, axes)
    is_whole = image.dims[2:] == tuple(axis.size for axis in axes) and not any((attrs or {}).get("pads", [1]))
    if op == "AveragePool" and x.dtype is DType.FLOAT64:
        pooled = _average_by_running_sums(image, axes)
    elif op == "AveragePool" and is_whole:
        pooled = onnx("GlobalAveragePool", image)
    elif attrs is not None:
        pooled = onnx(op, image, **attrs)
    elif op == "MaxPool":
        pooled = onnx(op, _padded(image, axes, -np.inf if x.dtype.is_float else x.dtype.limits[0]), **_geometry(axes))
    else:
        pooled = emit.cast(_average_by_running_sums(emit.cast(image, DType.FLOAT64), axes), x.dtype)
    return to_channels_last(pooled, len(axes) + 2)


def _average_by_running_sums(image: Tensor, axes: Sequence[Window]) -> Tensor:
    """ONNX Runtime pools only in float32. Sums of codes stay exact this way."""
    counts = emit.constant(1)
    for index, (axis, (before, after)) in enumerate(zip(axes, _margins(image, axes)), 2):
        size = emit.size(image, index)
        starts = emit.arange((size + before + after - span(axis)) // axis.stride + 1) * axis.stride - before
        first, last = emit.maximum(starts, 0), emit.minimum(starts + span(axis), size)
        margin = [(int(other == index), 0) for other in range(image.rank)]
        running = onnx("CumSum", emit.pad(image, margin), index)
        image = emit.gather(running, last, index) - emit.gather(running, first, index)
        counts = emit.expand_dims(counts, -1) * (last - first)
    return image / emit.cast(counts, image.dtype)
