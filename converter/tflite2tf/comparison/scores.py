"""Scores as an app shows them: real numbers, through the curve that the model's metadata gives for each class."""

import numpy as np

from tflite2tf.cards import Port
from tflite2tf.inputs import Sample
from tflite2tf.ir import Array

_TINY = 1e-16  # below this, MediaPipe mirrors the logarithm, which keeps it finite and the scores in order


def real_values(data: Array, port: Port) -> Array:
    if port.codes is None or data.dtype.kind not in "iu":
        return data
    _, scale, zero_point = port.codes
    return np.asarray((data.astype(float) - zero_point) * scale, np.float32)


def sample_scores(series: Array, port: Port, sample: Sample) -> Array:
    """Returns rows of scores, from an output with an axis of calls in front. A recording has one, its windows' mean."""
    classes = series.shape[-1]
    scores = calibrated(series, np.arange(classes), port).reshape(len(series), -1, classes)
    if recording := next((fitted for fitted in sample.fitted.values() if fitted.is_windowed), None):
        weights = np.ones(len(scores))
        weights[-1] = recording.last_window_share
        scores = np.average(scores.mean(axis=1), axis=0, weights=weights)
    return scores.reshape(-1, classes)


def highest(scores: Array) -> Array:
    """Returns the class of each row. Among equal scores it is the first, and NaN is the least."""
    return np.asarray(np.where(np.isnan(scores), -np.inf, scores).argmax(-1))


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
