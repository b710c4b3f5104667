"""Runs the written file on the files that were held back."""

from collections.abc import Callable, Sequence

import numpy as np

from tflite2tf.cards import Port
from tflite2tf.comparison.accuracy import Accuracy, Confusion
from tflite2tf.comparison.scores import highest, real_values
from tflite2tf.errors import UsageError, ValidationError
from tflite2tf.ir import Array
from tflite2tf.retraining.examples import Example, Reader
from tflite2tf.retraining.fitting import Fit
from tflite2tf.runtimes.session import Session

_CLEAR_LEAD = 1  # of one logit over the others; rounding does not undo it
_MOST_STRAYING = 0.2  # of the files that have such a lead


def confusion_matrix(
    written: Session,
    output: str,
    reader: Reader,
    examples: Sequence[Example],
    fit: Fit,
    progress: Callable[[str], None],
) -> Array:
    """Returns how many files of each class it takes for each. Raises ValidationError if it is not the fitted layer."""
    ((_, ports),) = written.card.items()
    count = len(fit.bias)
    matrix = np.zeros((count, count), int)
    by_title = {str(example.path): example for example in examples}
    agreements = []
    for sample, calls in reader.outputs(written, output, [example.path for example in examples]):
        example = by_title[sample.title]
        last_share = min(fitted.last_window_share for fitted in sample.fitted.values())
        weights = [*[1] * (len(calls) - 1), last_share]
        scores = np.average([_mean_scores(call, ports.outputs[output], count) for call in calls], 0, weights)
        matrix[example.number, highest(scores)] += 1
        if (expected := _clear_class(fit.logits(example.features))) is not None:
            agreements.append(scores[expected] >= scores.max())
        progress(f"Checked {matrix.sum():,} of {len(examples):,} held-back files")
    if lost := [reader.problems[example.path] for example in examples if example.path in reader.problems]:
        raise UsageError(lost[0])
    if (straying := agreements.count(False)) > _MOST_STRAYING * len(agreements):
        raise ValidationError(
            f"in LiteRT, the new file differs from the fitted layer on {straying} of {len(agreements)} clear cases,"
            " and was not written"
        )
    return matrix


def accuracy_of(matrix: Array, output: str, labels: Sequence[str]) -> Accuracy:
    wrong = [
        Confusion(labels[right], labels[answer], answer, int(matrix[right, answer]))
        for right, answer in np.argwhere(matrix).tolist()
        if right != answer
    ]
    return Accuracy.of(output, int(matrix.sum()), wrong)


def _mean_scores(data: Array, port: Port, count: int) -> Array:
    """Returns the mean over a call's rows. An output that names the best class gives that a score of 1."""
    is_index = data.dtype.kind in "iu" and port.codes is None
    rows = np.eye(count)[data.ravel()] if is_index else real_values(data, port).reshape(-1, count)
    return np.asarray(rows.mean(axis=0, dtype=float))


def _clear_class(logits: Array) -> int | None:
    """Returns the class that leads clearly in every row, if one does."""
    second, first = np.sort(logits, axis=1)[:, -2:].T
    best = set(logits.argmax(axis=1).tolist())
    return best.pop() if len(best) == 1 and (first - second).min() > _CLEAR_LEAD else None
