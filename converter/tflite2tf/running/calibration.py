"""Scores as an app shows them: through the curve that the model's metadata gives for each class."""

import numpy as np

from tflite2tf.cards import Port
from tflite2tf.ir import Array

_TINY = 1e-16  # below this, MediaPipe mirrors the logarithm, which keeps it finite and the scores in order


def calibrated(scores: Array, classes: Array, port: Port) -> Array:
    """Returns the scores of these classes after their curves; or unchanged, if the output has none."""
    if not port.curves:
        return scores
    no_curve = (np.nan,) * 4
    curves = [(*curve, -np.inf)[:4] if curve else no_curve for curve in port.curves]  # the least score is optional
    table = np.array([*curves, no_curve])
    rows = np.where((classes >= 0) & (classes < len(port.curves)), classes, -1).astype(int)
    scale, slope, offset, least = np.moveaxis(table[rows], -1, 0)
    with np.errstate(over="ignore", invalid="ignore"):
        curved = scale / (1 + np.exp(-(slope * _transformed(scores.astype(float), port) + offset)))
    return np.where(scores >= least, curved, port.metadata.default_score)


def _transformed(scores: Array, port: Port) -> Array:
    if port.metadata.calibration == "log":
        return _log(scores)
    if port.metadata.calibration == "inverse logistic":
        return np.asarray(_log(scores) - _log(1 - scores))
    return scores


def _log(x: Array) -> Array:
    logarithm = np.log(_TINY + np.abs(x - _TINY))
    return np.where(x >= _TINY, logarithm, 2 * np.log(_TINY) - logarithm)
