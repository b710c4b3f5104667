"""Rounding that keeps changes of less than half a step.

Each weight starts on a code. Fine-tuning moves many of them a little, and rounding to the nearest code would move them
all back. So each rounding error is carried on to the next weight of its channel: where ten weights have each risen by a
tenth of a step, one of them rises by a whole step.

>>> changes = np.full((1, 10), 0.1)
>>> int(extra_steps(changes, np.ones(changes.shape), changes, channel_axis=0).sum())
1
"""

import numpy as np

from tflite2tf.ir import Array

_BEARABLE_LOSS = 0.05  # of a channel's change; up to this, the nearest codes are taken, which add less noise
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly between whole numbers


def extra_steps(errors: Array, steps: Array, changes: Array, channel_axis: int) -> Array:
    """Returns 1 or -1 for each weight that is to be a step above or below its nearest code, and 0 for the others.

    `errors` are the weights less their nearest codes, in steps. `changes` are what tuning added, in real numbers.
    A weight only ever goes to one of the two codes around it, so one that lies on a code stays there.
    """
    extra = np.zeros(errors.shape, np.int8)
    if not errors.ndim or not errors.size:
        return extra
    errors, steps, changes = (_by_channel(array, channel_axis) for array in (errors, steps, changes))
    lost = np.abs((errors * steps * changes).sum(axis=1))
    channels = np.flatnonzero(lost > _BEARABLE_LOSS * np.square(changes).sum(axis=1))

    # In the order of their changes, so that the errors of rising weights do not cancel those of falling ones.
    order = np.argsort(changes[channels], axis=1, kind="stable")
    carried = np.cumsum(np.take_along_axis(errors[channels], order, axis=1), axis=1)
    # Each channel starts elsewhere between two codes, so that short channels keep their changes on average too.
    carried += ((channels * _GOLDEN_RATIO + 0.5) % 1 - 0.5)[:, None]
    found = np.zeros(errors.shape, np.int8)
    found[channels[:, None], order] = np.diff(np.rint(carried), axis=1, prepend=0)

    channels_first = np.moveaxis(extra, channel_axis, 0)
    channels_first[...] = found.reshape(channels_first.shape)
    return extra


def _by_channel(array: Array, channel_axis: int) -> Array:
    return np.moveaxis(array, channel_axis, 0).reshape(array.shape[channel_axis], -1)
