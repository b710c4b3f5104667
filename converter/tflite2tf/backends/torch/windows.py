"""Convolutions and poolings of channels-first tensors, for layers and functions alike.

PyTorch pads both ends of an axis alike. TFLite's SAME pads one more at the end where the total is odd.
"""

import math
from collections.abc import Sequence
from typing import Any

from tflite2tf.backends.source.windows import per_axis
from tflite2tf.backends.torch.translator import Translator
from tflite2tf.backends.torch.vocabulary import functional, indexed, torch
from tflite2tf.codegen.expressions import ALL, Code, call, operation, unless_default
from tflite2tf.ir import Dim, Node, Shape, dims
from tflite2tf.lowering.plain.windows import margins, span
from tflite2tf.ops.windows import Window
from tflite2tf.ops.windows import windows as windows_of

Margins = list[tuple[Any, Any]]


def fixed_margins(windows: Sequence[Window], shape: Shape) -> Margins | None:
    """Returns the margins for a channels-last input, unless they depend on a size that is not fixed."""
    sizes: Sequence[Dim] = shape[1:-1] if shape else [None] * len(windows)
    found: Margins = []
    for window, size in zip(windows, sizes):
        is_steady = window.padding == "VALID" or window.stride == 1 or span(window) == 1
        if not is_steady and not isinstance(size, int):
            return None
        found.append(margins(window, size if isinstance(size, int) else 1))
    return found


def is_symmetric(pairs: Margins | None) -> bool:
    return pairs is not None and all(isinstance(before, int) and before == after for before, after in pairs)


def pads_unevenly(node: Node) -> bool:
    """Whether it is a 2-D convolution whose stride makes it pad more at the end than at the start, or may."""
    if node.op not in ("CONV_2D", "DEPTHWISE_CONV_2D") or not dims.is_static(filter_shape := node.input(1).shape):
        return False
    axes = windows_of(node.options, filter_shape[1:3])
    return max(axis.stride for axis in axes) > 1 and not is_symmetric(fixed_margins(axes, node.input(0).shape))


def pad(x: Code, pairs: Margins, **settings: Any) -> Code:
    """Pads the last axes, which `pairs` has in their order."""
    while pairs and pairs[0] == (0, 0):
        pairs = pairs[1:]
    return functional("pad", x, tuple(size for pair in reversed(pairs) for size in pair), **settings) if pairs else x


def _padded(x: Code, windows: Sequence[Window], shape: Shape, **fill: float) -> Code:
    pairs = fixed_margins(windows, shape)
    if pairs is not None:
        return pad(x, pairs, **fill)
    return call("pad_same", x, tuple(map(span, windows)), tuple(window.stride for window in windows), **fill)


def steps(windows: Sequence[Window]) -> dict[str, Any]:
    strides = per_axis([window.stride for window in windows])
    return unless_default(stride=(strides, 1), dilation=(per_axis([window.dilation for window in windows]), 1))


def convolution_input(t: Translator, x: Code, windows: Sequence[Window], shape: Shape) -> tuple[Code, dict[str, Any]]:
    """Returns what to convolve, and the `padding` to do it with. That takes in an earlier padding with zeros."""
    pairs = fixed_margins(windows, shape)
    if pairs is None or not is_symmetric(pairs):
        return t.let(_padded(x, windows, shape)), {}
    sizes = [before for before, _ in pairs]
    earlier = t.paddings.get(x)
    if earlier and earlier.margins[:2] == [(0, 0)] * 2 and is_symmetric(earlier.margins):
        x = earlier.source
        sizes = [size + before for size, (before, _) in zip(sizes, earlier.margins[2:])]
    return x, unless_default(padding=(per_axis(sizes), 0))


def transposed_settings(
    windows: Sequence[Window], sources: Sequence[int], targets: Sequence[int]
) -> tuple[dict[str, Any], list[slice]]:
    """Returns the settings of a transposed convolution from some sizes to others, and how to crop its result."""
    paddings, extras, crops = [], [], [ALL, ALL]
    for window, source, target in zip(windows, sources, targets):
        before, _ = margins(window, target)
        extra = target - ((source - 1) * window.stride + span(window) - 2 * before)
        assert isinstance(extra, int)
        paddings.append(before)
        extras.append(max(extra, 0))
        crops.append(slice(extra) if extra < 0 else ALL)
    settings = unless_default(padding=(per_axis(paddings), 0), output_padding=(per_axis(extras), 0))
    return steps(windows) | settings, crops


def pooled(t: Translator, kind: str, x: Code, windows: Sequence[Window], shape: Shape) -> Code:
    """Returns a "max" or an "avg" pooling. An average leaves the padding out."""
    pairs = fixed_margins(windows, shape)
    sizes = tuple(window.size for window in windows)
    name = f"{kind}_pool{len(windows)}d"
    if shape and shape[1:-1] == sizes and pairs == [(0, 0)] * len(windows):
        return functional(f"adaptive_{name}", x, 1)
    size = per_axis(sizes)
    settings = unless_default(stride=(per_axis([window.stride for window in windows]), size))

    # With `ceil_mode`, a last window may hang over the end, but only by less than a stride.
    if pairs is not None and all(before == after or w.stride > 1 for (before, after), w in zip(pairs, windows)):
        paddings = [before for before, _ in pairs]
        settings |= unless_default(padding=(per_axis(paddings), 0), ceil_mode=(not is_symmetric(pairs), False))
        if kind == "avg" and any(paddings):
            settings["count_include_pad"] = False
        return functional(name, x, size, **settings)
    if kind == "max":
        return functional(name, t.let(_padded(x, windows, shape, value=-math.inf)), size, **settings)
    ones = t.let(torch("ones_like", indexed(x, [slice(1), slice(1)])))
    sums, counts = (t.let(functional(name, t.let(_padded(y, windows, shape)), size, **settings)) for y in (x, ones))
    return operation("{} / {}", sums, counts)
