"""The codes of a layer's weights, and the bias that makes up for their rounding."""

from typing import NamedTuple

import numpy as np

from tflite2tf.ir import Array, DType
from tflite2tf.quantization.codes import nearest_codes
from tflite2tf.quantization.rounding import codes_for_inputs
from tflite2tf.quantization.statistics import Moments

_MOST_TRIES = 32
_TRIED_WEIGHTS = 2**17  # in all the tries of one layer
_DEEPEST_WITH_TRIES = 128
_WIDEST_TRY = 1.2
_UNSEEN_SHARE = 0.002  # of the mean variance, which other data may have in any direction


class Rounded(NamedTuple):
    """Matrices are [groups, outputs, depth], as `Layer.matrix` has them."""

    codes: Array
    steps: Array  # float32, and they broadcast to the codes

    def errors(self, weights: Array) -> Array:
        return np.asarray(self.codes * self.steps - weights)

    def mean_error(self, weights: Array, moments: Moments | None) -> Array:
        """Returns by how much the rounding moves each output on average."""
        if moments is None:
            return np.zeros(weights.shape[0] * weights.shape[1])
        return np.ravel(np.einsum("god,gd->go", self.errors(weights), moments.mean))

    def variance(self, weights: Array, moments: Moments | None) -> float:
        """Returns the mean square of what the rounding adds to an output, apart from its mean."""
        if moments is None or moments.products is None:
            return 0.0
        errors = self.errors(weights).astype(np.float32)
        return max(float(np.mean(((errors @ _covariance(moments).astype(np.float32)) * errors).sum(axis=2))), 0.0)


def nearest(weights: Array, steps: Array, dtype: DType) -> Rounded:
    limit = dtype.limits[1]
    steps = steps.astype(np.float32)
    return Rounded(nearest_codes(weights, steps, limits=(-limit, limit)), steps)


def rounded(weights: Array, steps: Array, dtype: DType, moments: Moments | None, has_bias: bool) -> Rounded:
    """Chooses symmetric codes, at these steps or slightly wider ones.

    Where a row has few weights, some scale happens to fit them all well, so several are tried.
    """
    groups, outputs, depth = weights.shape
    tries = int(np.clip(_TRIED_WEIGHTS // weights.size, 1, _MOST_TRIES)) if depth <= _DEEPEST_WITH_TRIES else 1
    widenings = np.repeat(np.linspace(1, _WIDEST_TRY, tries), outputs)[:, None]
    wanted = np.tile(weights, (1, tries, 1)) if tries > 1 else weights
    steps = (np.tile(steps, (1, tries, 1)) * widenings).astype(np.float32)

    products = None
    if moments is None or moments.products is None:
        found = nearest(wanted, steps, dtype)
    else:
        # With a bias to take the mean error, only the inputs' variation counts.
        products = (_covariance(moments) if has_bias else moments.products).astype(np.float32)
        found = Rounded(codes_for_inputs(wanted, steps, dtype.limits[1], products, moments.patches), steps)
    if tries == 1:
        return found

    errors = found.errors(wanted).astype(np.float32)
    squares = np.square(errors).sum(axis=2)
    if products is not None:
        floor = _UNSEEN_SHARE * np.einsum("gii->g", products)[:, None] / depth
        squares = ((errors @ products) * errors).sum(axis=2) + floor * squares
    best = (squares.reshape(groups, tries, outputs).argmin(axis=1) * outputs + np.arange(outputs))[:, :, None]
    return Rounded(np.take_along_axis(found.codes, best, axis=1), np.take_along_axis(steps, best, axis=1))


def _covariance(moments: Moments) -> Array:
    assert moments.products is not None
    return np.asarray(moments.products - moments.mean[:, :, None] * moments.mean[:, None, :])
