"""Logistic regression with SciPy. This module runs in a worker.

There SciPy loads while the files are read, and on one thread the same rows always give the same weights.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

Array = NDArray[Any]

_MOST_STEPS = 300
_GRADIENT_TOLERANCE = 1e-4
_TYPICAL_CURVATURE = 0.1  # of the loss along a logit


class _Rows(NamedTuple):
    features: Array  # along their principal axes, with a last column of ones for the bias
    targets: Array  # one-hot
    shares: Array

    def picked(self, mask: Array) -> "_Rows":
        """Returns some of the rows, with shares under which each class counts the same."""
        targets, shares = self.targets[mask], self.shares[mask]
        totals = shares @ targets
        shares = shares / (targets @ totals) / np.count_nonzero(totals)
        return _Rows(self.features[mask], targets, shares.astype(np.float32))


class _Problem:
    def __init__(self, features: Array, classes: Array, shares: Array, is_exclusive: bool) -> None:
        self._is_exclusive = is_exclusive
        self._mean = features.mean(axis=0, dtype=float)
        variances = features.var(axis=0, dtype=float)
        # Dividing by its own deviation would give a feature that is nearly always zero a weight too large to round.
        self._deviations = np.sqrt((variances + variances.mean()) / 2)
        scaled = ((features - self._mean) / self._deviations).astype(np.float32)
        # The penalty is the same along any axes. On these, fewer steps are needed, and no more weights than rows.
        left, singular, self._axes = np.linalg.svd(scaled, full_matrices=False)
        self._variances = np.append(np.square(singular, dtype=float) / len(features), 1)
        rotated = np.column_stack([left * singular, np.ones(len(features), np.float32)])
        self._rows = _Rows(rotated, np.eye(classes.max() + 1, dtype=np.float32)[classes], shares)
        self._latest: dict[int | None, Array] = {}  # each fold's weights, which its next fit starts from

    def held_out_loss(self, penalty: float, fold: int, folds: Array) -> tuple[Array, Array]:
        """Returns for each class its loss and its share among the fold's rows, after a fit on the others."""
        weights = self._fit(self._rows.picked(folds != fold), penalty, fold)
        features, targets, shares = (each[folds == fold] for each in self._rows)
        losses, _ = self._losses(features @ weights, targets)
        return (losses * shares) @ targets, shares @ targets

    def layer(self, penalty: float) -> tuple[Array, Array]:
        fitted = self._fit(self._rows.picked(np.ones(len(self._rows.shares), bool)), penalty, None)
        weights = fitted[:-1].T @ self._axes / self._deviations
        return weights, fitted[-1] - weights @ self._mean

    def _losses(self, logits: Array, targets: Array) -> tuple[Array, Array]:
        """Returns each row's cross-entropy, and its gradient."""
        if self._is_exclusive:
            logarithms = log_softmax(logits, axis=1)
            return -(logarithms * targets).sum(axis=1), np.exp(logarithms) - targets
        return (np.logaddexp(0, logits) - logits * targets).sum(axis=1), expit(logits) - targets

    def _fit(self, rows: _Rows, penalty: float, fold: int | None) -> Array:
        penalties = np.append(np.full(len(self._variances) - 1, penalty), 0)[:, None]  # the bias is free
        units = 1 / np.sqrt(_TYPICAL_CURVATURE * self._variances[:, None] + penalties)
        start = self._latest.get(fold, np.zeros((len(units), rows.targets.shape[1])))

        def objective(point: Array) -> tuple[float, Array]:
            weights = point.reshape(start.shape) * units
            losses, slopes = self._losses((rows.features @ weights.astype(np.float32)).astype(float), rows.targets)
            gradient = rows.features.T @ (slopes * rows.shares[:, None]).astype(np.float32) + penalties * weights
            return losses @ rows.shares + (penalties * weights**2).sum() / 2, (gradient * units).ravel()

        limits = {"maxiter": _MOST_STEPS, "gtol": _GRADIENT_TOLERANCE, "ftol": 1e-7}
        found = minimize(objective, (start / units).ravel(), jac=True, method="L-BFGS-B", options=limits)
        self._latest[fold] = found.x.reshape(start.shape) * units
        return self._latest[fold]


_problems: list[_Problem] = []


def load(features: Array, classes: Array, shares: Array, is_exclusive: bool) -> None:
    """Takes a class and a share for each row. The classes share a softmax if `is_exclusive`, or each has a sigmoid."""
    _problems[:] = [_Problem(features, classes, shares, is_exclusive)]


def unload() -> None:
    _problems.clear()


def validate(penalty: float, folds: Array, count: int) -> float:
    """Returns the classes' mean loss on the first `count` folds, each of which is left out of a fit in its turn."""
    losses, shares = np.sum([_problems[0].held_out_loss(penalty, fold, folds) for fold in range(count)], axis=0)
    return float(np.mean(losses[shares > 0] / shares[shares > 0]))


def fit(penalty: float) -> tuple[Array, Array]:
    """Returns the weights, as [classes, depth], and the bias."""
    return _problems[0].layer(penalty)
