"""How far two outputs are apart, and how often they name the same class."""

import numpy as np

from tflite2tf.cards import Port
from tflite2tf.comparing.deviations import Sums
from tflite2tf.comparing.ends import EndPair, aligned, port_reals
from tflite2tf.comparing.results import Agreement, OutputPair, counted
from tflite2tf.comparison.scores import calibrated, highest
from tflite2tf.ir import Array
from tflite2tf.ir.dims import format_shape
from tflite2tf.text.quoting import quoted

_SLACK = 0.05  # by which rounded probabilities may miss a sum of 1


class OutputErrors:
    def __init__(self, pair: EndPair, a: Port, b: Port, is_only_output: bool) -> None:
        self.pair = pair
        self._ports = a, b
        self._is_only_output = is_only_output
        self._sums = Sums(is_discrete=a.role in ("classes", "count"))
        self._has_scores: bool | None = None  # known from the first call
        self._same = 0
        self._rows = 0
        self._misfits = 0  # calls in which the shapes differed
        self._first_misfit = ""
        self._are_labels_apart = bool(a.labels and b.labels and a.labels != b.labels)
        self._goes_by_labels = self._are_labels_apart and _name_other_classes(a.labels, b.labels)

    def add(self, a: Array, b: Array, rows: tuple[int, int]) -> None:
        """Takes what the models gave in one call, to which they were fed batches of so many rows."""
        a, b = port_reals(a, self._ports[0]), port_reals(b, self._ports[1])
        both = aligned(a, b, rows)
        if both is None:
            self._misfits += 1
            self._first_misfit = self._first_misfit or f"{format_shape(a.shape)} and {format_shape(b.shape)}"
        else:
            a, b = both
            self._sums.add(a, b)
        if self._has_scores is None:
            self._has_scores = self._holds_scores(a)
        if self._has_scores and b.ndim and a.shape[:-1] == b.shape[:-1] and (both or self._goes_by_labels):
            ours, theirs = self._top_classes(a, self._ports[0]), self._top_classes(b, self._ports[1])
            self._same += int(np.count_nonzero(ours == theirs))
            self._rows += ours.size

    def _holds_scores(self, array: Array) -> bool:
        port = self._ports[0]
        if port.role or array.dtype.kind not in "fu" or not array.ndim or not array.size or array.shape[-1] < 2:
            return False
        if port.labels:
            return bool(len(port.labels) == array.shape[-1])
        is_one_row = array.size == array.shape[-1]
        are_shares = bool(array.min() >= 0 and array.max() <= 1)
        if is_one_row:
            return are_shares or self._is_only_output
        return are_shares and bool(np.abs(array.sum(-1) - 1).max() < _SLACK)

    def _top_classes(self, scores: Array, port: Port) -> Array:
        numbers = highest(calibrated(scores, np.arange(scores.shape[-1]), port))
        if self._goes_by_labels and len(port.labels) == scores.shape[-1]:
            return np.asarray(np.array(port.labels)[numbers])
        return numbers

    def result(self, signature: str) -> OutputPair:
        agreement = Agreement(self._same, self._rows) if self._rows else None
        return OutputPair(signature, *self.pair, self._sums.deviation(), agreement)

    def notes(self) -> list[str]:
        name = quoted(self.pair.a)
        notes = []
        if self._misfits:
            calls = counted(self._misfits, "call")
            notes.append(f"The numbers of {name} were not compared in {calls}, for their shapes: {self._first_misfit}.")
        if self._are_labels_apart:
            how = "labels" if self._goes_by_labels else "numbers"
            notes.append(f"The models have other labels for {name}. Their top classes are compared by their {how}.")
        if self._ports[0].role == "boxes":
            notes.append("Detections are compared in their order, so two that change places count as a large error.")
        return notes


def _name_other_classes(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    """Tells whether classes were added, dropped or moved, and not just renamed."""
    if len(first) == len(second):
        return set(first) == set(second)
    return not set(first).isdisjoint(second)
