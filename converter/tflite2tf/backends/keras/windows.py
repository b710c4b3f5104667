"""The sizes, strides and margins of convolutions and pools, for layers and operations alike."""

from collections.abc import Callable, Sequence
from typing import Any

from tflite2tf.backends.keras.vocabulary import indexed, ops
from tflite2tf.backends.source.windows import per_axis
from tflite2tf.codegen.expressions import ALL, Code, unless_default
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Shape, dims
from tflite2tf.lowering.plain.windows import margins
from tflite2tf.ops.windows import Window


def stride_settings(windows: Sequence[Window]) -> dict[str, Any]:
    strides = per_axis([window.stride for window in windows])
    return unless_default(strides=(strides, 1), padding=(windows[0].padding.lower(), "valid"))


def convolved(
    let: Callable[[Code], Code],
    convolve: Callable[..., Code],
    x: Code,
    shape: Shape,
    windows: Sequence[Window],
    is_depthwise: bool,
) -> Code:
    """Returns `convolve(x, **settings)`, with the settings of these windows. `let` puts a result in a variable.

    Keras has no stride with a dilation, and no unequal strides if it is depthwise. Those convolve at every pixel, and
    then slice the result.
    """
    strides = [window.stride for window in windows]
    dilation = unless_default(dilation_rate=(per_axis([window.dilation for window in windows]), 1))
    has_unequal_strides = len(set(strides)) > 1
    if max(strides) == 1 or not (dilation or (is_depthwise and has_unequal_strides)):
        return convolve(x, **stride_settings(windows), **dilation)
    if windows[0].padding == "SAME":
        sizes = None if shape is None else shape[1:-1]
        if not dims.is_static(sizes):
            raise UnsupportedError("such strides need an input of a fixed size in Keras; give it with --input-shape")
        x = let(ops("pad", x, [(0, 0), *map(margins, windows, sizes), (0, 0)]))
    picks = [slice(None, None, stride) if stride > 1 else ALL for stride in strides]
    return indexed(let(convolve(x, **dilation)), [ALL, *picks, ALL])
