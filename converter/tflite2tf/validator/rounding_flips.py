"""Loops and recurrences that round floats to integers inside, as dynamic-range kernels do.

The last bit of a float can flip such a rounding, and every later step then differs. So such an operator may be as far
off as LiteRT's own result for it moves under noise in the last bits. A flipped rounding spares other calls and other
rows, whereas a fault shows in all. So unless it has matched in some call, its mean error is held to that noise's too.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tflite2tf.comparison.distances import mean_error
from tflite2tf.comparison.magnitudes import ordinary_peak, peak
from tflite2tf.comparison.side_by_side import Expected
from tflite2tf.errors import Tflite2tfError
from tflite2tf.ir import Array, Node, Value
from tflite2tf.runtimes.litert import LiteRTSession
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.validator.results import OF_RANGE, Difference, OperatorCheck
from tflite2tf.validator.spans import feeds_back, is_quantized
from tflite2tf.validator.variants import Variant, cut_out, noisy, with_noisy_weights

_MARGIN = 3  # two flipped roundings do not have equal effects
_MEAN_SHARE = 0.1  # of the tolerance of a float, which is for the worst element
_NOISES = [factor * 2.0**-23 for factor in (1, 2, 2, 4, 4, 8, 8, 16)]


class Suspect(NamedTuple):
    """The export's result for one operator in one call."""

    expected: Expected
    value: Value
    got: Array
    difference: Difference
    check: OperatorCheck


class RoundingFlips:
    def __init__(self, reference: LiteRTSession) -> None:
        self._reference = reference
        self._matched: set[Value] = set()
        self._deferred: list[tuple[Suspect, Value]] = []  # each with its value in the original

    def defer(self, suspect: Suspect) -> bool:
        """Returns whether the result is left for `settle` to judge, once the other calls are known."""
        if suspect.difference.is_within_tolerance:
            self._matched.add(suspect.value)
            return False
        if suspect.difference.unit != OF_RANGE:
            return False
        values = self._reference.model.signatures[suspect.expected.key].graph.values()
        original = next((v for v in values if v.origin and v.tensor_index == suspect.value.tensor_index), None)
        if not (original and original.producer and feeds_back(original.producer) and is_quantized(original.producer)):
            return False
        self._deferred.append((suspect, original))
        return True

    def settle(self) -> None:
        """Enters the deferred results in their checks, with tolerances that allow for a flip."""
        for suspect, original in self._deferred:
            tolerance = suspect.difference.tolerance + _MARGIN * self._movement(suspect, original)
            suspect.check.isolated = suspect.difference._replace(tolerance=tolerance).worse(suspect.check.isolated)
        self._deferred.clear()

    def _needed_nodes(self, expected: Expected, original: Value) -> list[Node]:
        """Returns the operator, and those behind operands that were not read from LiteRT, such as a first state."""
        needed = [original.producer] if original.producer else []
        for node in needed:
            unread = (v for v in node.operands if v.constant is None and v.tensor_index not in expected.parts[0])
            needed += [value.producer for value in unread if value.producer and value.producer not in needed]
        return [node for node in self._reference.model.signatures[expected.key].graph.nodes if node in needed]

    def _movement(self, suspect: Suspect, original: Value) -> float:
        """Returns how far LiteRT's result for the operator alone moves under noise, as a share of its range.

        It stops once that is enough, and returns 0 if the result moves too little on average.
        """
        expected, found = suspect.expected, suspect.difference
        rng = np.random.default_rng(0)
        moved = moved_on_average = 0.0
        has_matched = suspect.value in self._matched
        off_on_average = 0 if has_matched else mean_error(expected.wants[suspect.value], suspect.got)

        def is_mean_explained() -> bool:
            return off_on_average <= _MEAN_SHARE * found.tolerance + _MARGIN * moved_on_average

        with suppress(Tflite2tfError, RuntimeFailure, KeyError):  # not every operator can run alone
            model = cut_out(self._reference.model, expected.key, self._needed_nodes(expected, original), [original])
            fed = [value.tensor_index for value in model.graphs[0].inputs]

            def result(noise: float, seed: int) -> Array:
                variant = Variant("flips", model, self._reference.kernels, with_noisy_weights(noise, seed))
                parts = []
                for part, tensors in enumerate(expected.parts):
                    feeds = {index: noisy(tensors[index], noise, rng) for index in fed}
                    parts.append(variant.call(expected.key, feeds, part)[original.tensor_index])
                return np.concatenate(parts, None)

            plain = result(0, 0)
            for seed, noise in enumerate(_NOISES):
                if found.error > found.tolerance + _MARGIN * moved or not is_mean_explained():
                    shaken = result(noise, seed)
                    moved = max(moved, peak(shaken - plain) / (ordinary_peak(plain) or np.inf))
                    moved_on_average = max(moved_on_average, mean_error(plain, shaken))
        return moved if is_mean_explained() else 0
