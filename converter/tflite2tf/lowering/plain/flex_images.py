"""Flex ops on images, whose attrs allow more than TensorFlow's CPU kernels do, above all without oneDNN."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tflite2tf.errors import ShapeError, UnsupportedError
from tflite2tf.ir import dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor, current
from tflite2tf.lowering.target import Target
from tflite2tf.ops.windows import Window
from tflite2tf_schema.tensorflow import message

_CHANNELS_LAST = {b"NCHW": b"NHWC", b"NCDHW": b"NDHWC", b"CHANNELS_FIRST": b"CHANNELS_LAST"}
_TAKE_CHANNELS_FIRST = ("BiasAdd", "BiasAddGrad", "FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
# Names of inputs and attrs.
_IMAGES = ("grad", "input", "orig_input", "orig_output", "out_backprop", "value", "x", "y_backprop")
_WINDOWS = ("dilations", "ksize", "ksizes", "rates", "strides")  # an entry for each axis
_PER_AXIS = (*_WINDOWS, "input_sizes", "orig_input_shape")

Inputs = dict[str, Any]  # by the names of the op's arguments: a tensor, or a list of them
Attrs = dict[str, Any]


def _no_kernel(name: str, what: str) -> UnsupportedError:
    return UnsupportedError(f"TensorFlow's {name} has no CPU kernel for {what}")


def _text(attrs: Attrs, key: str) -> bytes:
    return bytes(attrs[key].s) if key in attrs else b""


def embedded_node(target: Target, name: str, inputs: Inputs, attrs: Attrs) -> list[Tensor]:
    """The outputs of any Flex op. Channels-first images are transposed on their way in and out."""
    layout = _text(attrs, "data_format")
    if layout == b"NCHW_VECT_C" or (layout == b"CHANNELS_FIRST" and attrs["batch_dims"] != 1):
        raise _no_kernel(name, f"the data_format {layout.decode()}")
    if layout not in _CHANNELS_LAST or name in _TAKE_CHANNELS_FIRST:
        return _channels_last(target, name, inputs, attrs)
    rank = len(attrs["strides"].list.i) if layout == b"CHANNELS_FIRST" else len(layout)
    order = [0, *range(2, rank), 1]
    moved_inputs = {key: _moved_input(key, tensor, order) for key, tensor in inputs.items()}
    moved_attrs = {key: _moved_attr(key, value, order) for key, value in attrs.items()}
    first, *others = _channels_last(target, name, moved_inputs, moved_attrs)
    return [first if "BackpropFilter" in name else emit.transpose(first, np.argsort(order).tolist()), *others]


def _moved_input(key: str, tensor: Tensor, order: list[int]) -> Tensor:
    if key in _IMAGES:
        if tensor.shape is not None and tensor.rank != len(order):
            raise ShapeError(f"its {key} has {tensor.rank} axes, but its data_format has {len(order)}")
        return emit.transpose(tensor, order)
    if key not in _PER_AXIS or (key == "input_sizes" and tensor.shape == (2,)):  # which is only height and width
        return tensor
    return emit.vector([emit.element(tensor, axis) for axis in order])


def _moved_attr(key: str, value: Any, order: list[int]) -> Any:
    if key == "data_format":
        return message("AttrValue")(s=_CHANNELS_LAST[value.s])
    if key not in (*_WINDOWS, "explicit_paddings") or not value.list.i:
        return value
    if len(value.list.i) != len(order) * (2 if key == "explicit_paddings" else 1):
        raise ShapeError(f"its TensorFlow node has no valid {key}")
    return message("AttrValue")(list={"i": np.reshape(value.list.i, (len(order), -1))[order].ravel().tolist()})


def _channels_last(target: Target, name: str, inputs: Inputs, attrs: Attrs) -> list[Tensor]:
    windows = {key: list(attrs[key].list.i) for key in _WINDOWS if key in attrs}
    if name.startswith("MaxPool"):  # the V2 ops have them as inputs
        known = {key: inputs[key].known() for key in _WINDOWS if key in inputs}
        windows |= {key: data.ravel().tolist() for key, data in known.items() if data is not None}
    if "pooling_ratio" in attrs:
        windows["pooling_ratio"] = list(attrs["pooling_ratio"].list.f)
    for key, steps in windows.items():
        if steps and (steps[0] != 1 or (steps[-1] != 1 and not _pools_only_channels(name, windows))):
            raise _no_kernel(name, f"{key} of {steps}, across the batch or the channels")
    if name.startswith("Conv") and name != "Conv2D" and _is_grouped(inputs, attrs):
        raise _no_kernel(name, "groups")
    if what := _lacking_steps(name, windows):
        return [_built_around(target, name, inputs, _text(attrs, "padding").decode(), windows, what)]
    return current().add(name, list(inputs.values()), attrs).outputs


def _pools_only_channels(name: str, windows: dict[str, list[Any]]) -> bool:
    ksize = windows.get("ksize", [])
    return name in ("MaxPool", "MaxPoolV2") and ksize[:3] == [1, 1, 1] and windows.get("strides", ksize) == ksize


def _last_size(inputs: Inputs, key: str, axis: int) -> int | None:
    """A size, counted from the end, of an operand that is given itself or only by its `_sizes`."""
    listed = inputs[f"{key}_sizes"].known() if f"{key}_sizes" in inputs else None
    shape = inputs[key].shape if key in inputs else None if listed is None else listed.ravel().tolist()
    size = shape[axis] if shape is not None and len(shape) > 2 else None
    return size if isinstance(size, int) else None


def _is_grouped(inputs: Inputs, attrs: Attrs) -> bool:
    channels, of_a_group = _last_size(inputs, "input", -1), _last_size(inputs, "filter", -2)
    return attrs.get("groups", 1) != 1 or dims.conflict(channels, of_a_group)


def _lacking_steps(name: str, windows: dict[str, list[Any]]) -> str | None:
    dilations, strides = windows.get("dilations", []), windows.get("strides", [])
    if max(dilations, default=1) > 1 and not (name in ("Conv", "Conv2D") and len(strides) == 4):
        return f"dilations of {dilations}"
    return f"strides of {strides}" if name.startswith("Depthwise") and len(set(strides[1:3])) > 1 else None


def _built_around(
    target: Target, name: str, inputs: Inputs, padding: str, windows: dict[str, list[Any]], what: str
) -> Tensor:
    """The back end has the forward convolutions, as TFLite's own operators need them too."""
    convolve = {"DepthwiseConv2dNative": target.convolve_depthwise, "Conv3D": target.convolve_3d}.get(name)
    if convolve is None or padding == "EXPLICIT":
        raise _no_kernel(name, what)
    kernel: Tensor = inputs["filter"]
    sizes, strides, dilations = kernel.dims[:-2], windows["strides"][1:-1], windows["dilations"][1:-1]
    if not dims.is_static(sizes):
        raise _no_kernel(name, what)
    _require_steps(len(sizes), strides, dilations)
    return convolve(inputs["input"], kernel, [Window(*axis, padding) for axis in zip(sizes, strides, dilations)])


def _require_steps(count: int, *lists: Sequence[int]) -> None:
    if any(len(steps) != count or min(steps, default=0) < 1 for steps in lists):
        raise ShapeError("its strides and dilations do not fit its filter")
