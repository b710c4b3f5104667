"""Fits the new layer to the files' features, with the penalty that does best in cross-validation."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tflite2tf.errors import UsageError
from tflite2tf.ir import Array
from tflite2tf.retraining.examples import Example
from tflite2tf.runtimes.worker import Worker

SCIPY = Worker("tflite2tf.retraining.regression", "SciPy", OPENBLAS_NUM_THREADS="1", VECLIB_MAXIMUM_THREADS="1")

_PENALTIES = (10, 3, 1, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001, 0.0003, 0.0001, 0.00003, 0.00001)
_PATIENCE = 2  # weaker penalties that are tried after the best one
_NEGLIGIBLE_LOSS = 0.01  # below it, a weaker penalty would only make the logits larger
_FOLDS = 5
_ENOUGH_FILES = 500  # to judge a penalty on; a large set needs fewer folds for that
_TIMEOUT_SECONDS = 24 * 3600
_HEADROOM = 1.5  # of the logits' range, for data that is unlike these files


class Fit(NamedTuple):
    weights: Array  # [classes, depth]
    bias: Array
    penalty: float
    mean: Array  # of the features
    low: float  # the range that the logits need
    high: float

    def logits(self, features: Array) -> Array:
        return np.asarray(features @ self.weights.T + self.bias)


def fit_layer(examples: Sequence[Example], is_exclusive: bool, progress: Callable[[str], None]) -> Fit:
    """`examples` come class by class. All rows of a file lie in one fold."""
    features = np.concatenate([example.features for example in examples])
    if not np.ptp(features, axis=0).any():
        raise UsageError("every file gives the model the same features; check --mean and --std, or --features")
    rows = [len(example.features) for example in examples]
    classes = np.repeat([example.number for example in examples], rows)
    folds = np.repeat(np.arange(len(examples)) % _FOLDS, rows)
    shares = np.concatenate([example.shares for example in examples])
    count = min(_FOLDS, len(examples), math.ceil(_FOLDS * _ENOUGH_FILES / len(examples)))

    SCIPY.call("load", features, classes, shares, is_exclusive, timeout=_TIMEOUT_SECONDS)
    losses: list[float] = []
    for penalty in _PENALTIES:
        progress(f"Cross-validating a penalty of {penalty:g}")
        losses.append(SCIPY.call("validate", penalty, folds, count, timeout=_TIMEOUT_SECONDS))
        if losses[-1] < _NEGLIGIBLE_LOSS or len(losses) > np.argmin(losses) + _PATIENCE:
            break
    penalty = _PENALTIES[np.argmin(losses)]
    progress("Fitting the layer")
    weights, bias = SCIPY.call("fit", penalty, timeout=_TIMEOUT_SECONDS)
    logits = features @ weights.T.astype(np.float32) + bias
    low, high = min(_HEADROOM * logits.min(), -1), max(_HEADROOM * logits.max(), 1)
    return Fit(weights, bias, penalty, features.mean(axis=0, dtype=float), float(low), float(high))
