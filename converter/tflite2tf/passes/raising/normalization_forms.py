"""Which layer normalizes a tensor of some layout along some of its indices."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tflite2tf.ir import dims
from tflite2tf.ops.raised.normalization import (
    AxesNormalizationOptions,
    GroupNormalizationOptions,
    InstanceNormalizationOptions,
)
from tflite2tf.passes.raising.moments import InverseDeviation
from tflite2tf.passes.rewriting.indices import Layout, flat, size_of


class Form(NamedTuple):
    op: str
    options: Any
    weights: Layout  # of its scale and its offset


def forms(deviation: InverseDeviation, layout: Layout) -> Iterator[Form]:
    """Yields the layers that fit, the likeliest first. None reduces the first axis, which Keras takes for the batch."""
    layout = tuple(map(flat, layout))
    reduced = set(flat(deviation.reduction.indices))
    epsilon = deviation.epsilon
    if len(layout) < 2 or not reduced.isdisjoint(layout[0]):
        return
    axes = tuple(axis for axis, indices in enumerate(layout) if not reduced.isdisjoint(indices))
    if not deviation.is_centered:  # Keras's layer broadcasts its scale from the last axis
        axes = tuple(range(axes[0], len(layout)))
    along = tuple(layout[axis] for axis in axes)
    spans_axes = set(flat(*along)) == reduced and dims.is_static(list(map(size_of, along)))
    if not deviation.is_centered:
        if spans_axes:
            yield Form("RMSNormalization", AxesNormalizationOptions(axes, epsilon), along)
        return
    pixels = flat(*layout[1:-1])
    channels = layout[-1]
    kept = tuple(index for index in channels if index not in reduced)
    groups = size_of(kept)
    is_grouped = reduced.issuperset(pixels) and channels[: len(kept)] == kept and isinstance(size_of(channels), int)
    if is_grouped and kept == channels:
        yield Form("InstanceNormalization", InstanceNormalizationOptions(epsilon), (channels,))
    if spans_axes:
        yield Form("LayerNormalization", AxesNormalizationOptions(axes, epsilon), along)
    if is_grouped and kept != channels and isinstance(groups, int):
        yield Form("GroupNormalization", GroupNormalizationOptions(groups, epsilon), (channels,))
