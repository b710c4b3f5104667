"""Loops and recurrences that round floats to integers inside, as dynamic-range kernels do.

The last bit of a float can tip such a rounding, and every later step then differs. So such an operator may be as far
off as LiteRT's own result for it moves under noise in the last bits. A tipped rounding spares other calls and other
rows, whereas a fault shows in all. So unless it has matched in some call, its mean error is held to that noise's too.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tflite2tf.errors import Tflite2tfError
from tflite2tf.ir import Array, Node, Value
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.validator.float_references import cut_out, feeds_back
from tflite2tf.validator.magnitudes import ordinary_peak, peak
from tflite2tf.validator.reference import Reference
from tflite2tf.validator.results import OF_RANGE, Difference, OperatorCheck
from tflite2tf.validator.spans import is_quantized
from tflite2tf.validator.variants import Variant, noisy, with_noisy_weights

_MARGIN = 3  # two tipped roundings do not have equal effects
_MEAN_SHARE = 0.1  # of the tolerance of a float, which is for the worst element
_NOISES = [factor * 2.0**-23 for factor in (1, 2, 2, 4, 4, 8, 8, 16)]


class Doubt(NamedTuple):
    key: str
    value: Value
    found: Difference
    check: OperatorCheck
    parts: Sequence[Mapping[int, Array]]  # LiteRT's tensors in that call
    want: Array
    got: Array


class Tipping:
    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._matched: set[Value] = set()
        self._doubts: list[tuple[Doubt, Value, Node]] = []

    def defer(self, doubt: Doubt) -> bool:
        """Returns whether the result is to be judged by `settle`, once the other calls are known."""
        if doubt.found.is_within_tolerance:
            self._matched.add(doubt.value)
        elif doubt.found.unit == OF_RANGE:
            values = self._reference.model.signatures[doubt.key].graph.values()
            original = next((v for v in values if v.origin and v.tensor_index == doubt.value.tensor_index), None)
            if original and (node := original.producer) and feeds_back(node) and is_quantized(node):
                self._doubts.append((doubt, original, node))
                return True
        return False

    def settle(self) -> None:
        for doubt, original, node in self._doubts:
            moved = self._movement(doubt, original, node)
            found = doubt.found._replace(tolerance=doubt.found.tolerance + _MARGIN * moved)
            doubt.check.isolated = found.worse(doubt.check.isolated)
        self._doubts.clear()

    def _with_sources(self, doubt: Doubt, node: Node) -> list[Node]:
        """With the operators behind those of its operands that were not read from LiteRT, such as a first state."""
        needed = [node]
        for each in needed:
            unread = (v for v in each.operands if v.constant is None and v.tensor_index not in doubt.parts[0])
            needed += [value.producer for value in unread if value.producer and value.producer not in needed]
        return [each for each in self._reference.model.signatures[doubt.key].graph.nodes if each in needed]

    def _movement(self, doubt: Doubt, original: Value, node: Node) -> float:
        """Returns how far LiteRT's result for the operator alone moves, as a share of its range.

        It stops once that is enough, and returns 0 if the result moves too little on average.
        """
        moved, moved_on_average, rng = 0.0, 0.0, np.random.default_rng(0)
        mean_error = 0 if doubt.value in self._matched else _mean_gap(doubt.want, doubt.got)

        def is_mean_explained() -> bool:
            return mean_error <= _MEAN_SHARE * doubt.found.tolerance + _MARGIN * moved_on_average

        with suppress(Tflite2tfError, RuntimeFailure, KeyError):  # not every operator can run alone
            model = cut_out(self._reference.model, doubt.key, self._with_sources(doubt, node), [original])
            fed = [value.tensor_index for value in model.graphs[0].inputs]

            def results(noise: float, seed: int) -> Array:
                variant = Variant("tipping", model, self._reference.resolver, with_noisy_weights(noise, seed))
                parts = enumerate({index: noisy(part[index], noise, rng) for index in fed} for part in doubt.parts)
                return np.concatenate(
                    [variant.call(doubt.key, x, part)[original.tensor_index] for part, x in parts], None
                )

            plain = results(0, 0)
            for seed, noise in enumerate(_NOISES):
                if doubt.found.error > doubt.found.tolerance + _MARGIN * moved or not is_mean_explained():
                    shaken = results(noise, seed)
                    moved = max(moved, peak(shaken - plain) / (ordinary_peak(plain) or np.inf))
                    moved_on_average = max(moved_on_average, _mean_gap(plain, shaken))
        return moved if is_mean_explained() else 0


def _mean_gap(want: Array, got: Array) -> float:
    """Returns the mean error, as a share of the range."""
    is_number = np.isfinite(want) & np.isfinite(got)
    gaps = np.abs(want[is_number] - got[is_number])
    return float(gaps.sum() / max(gaps.size, 1) / (ordinary_peak(want) or np.inf))
