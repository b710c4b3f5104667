"""Each layer's error: the accumulated one, with both models on their own, and its own.

For its own error, one model runs again with every paired tensor pinned to the other's, so that two paired layers get
the same inputs. The pinned model is the one with the finer numbers, which can hold the other's without rounding.
"""

from tflite2tf.comparing.deviations import Sums
from tflite2tf.comparing.ends import aligned
from tflite2tf.comparing.feeding import Call
from tflite2tf.comparing.pairs import Pairs, TensorPair
from tflite2tf.comparing.results import LayerPair
from tflite2tf.ir import Array, Value
from tflite2tf.quantization.ranges import real_range
from tflite2tf.runtimes.worker import RuntimeFailure

_Tensors = dict[Value, Array]

# Layers take ten times as long as outputs. Past both of these, more samples hardly move their errors.
_ENOUGH_SAMPLES = 10
_ENOUGH_ELEMENTS = 5 * 10**7
_LATER_STRIDE = 10  # the rest of the data still has a share, since it comes class by class


class LayerErrors:
    """Of one signature. Both models must have been called, so that their runtimes know their tensors."""

    def __init__(self, pairs: Pairs) -> None:
        self._pairs = pairs
        self._tensors = pairs.tensors()
        self._accumulated = {pair: Sums() for pair in self._tensors}
        self._own = {pair: Sums() for pair in self._tensors}
        self._pinned = self._finer_side()
        self.notes: list[str] = []
        self._measures_own = True
        self._elements = 0
        self._samples = 1  # it is made during the first
        self._measured_samples = 1
        self._measures_sample = True

    def start_sample(self) -> None:
        """Decides whether the next calls are measured: one, or all that hand their state on to each other."""
        has_enough = self._samples >= _ENOUGH_SAMPLES and self._elements >= _ENOUGH_ELEMENTS
        self._samples += 1
        self._measures_sample = not has_enough or self._samples % _LATER_STRIDE == 0
        self._measured_samples += self._measures_sample

    @property
    def sampling_notes(self) -> list[str]:
        if self._measured_samples == self._samples:
            return []
        return [f"The layers were measured on {self._measured_samples} of {self._samples} samples, the outputs on all."]

    def _finer_side(self) -> int:
        """Returns 0 for A and 1 for B. Between equals it is a .tflite, which can be pinned everywhere."""
        steps = [(_step(pair.a), _step(pair.b)) for pair in self._tensors]
        lead = sum((b - a) / max(a, b) for a, b in steps if a != b)  # of A; a layer counts by its ratio
        if lead:
            return int(lead < 0)
        return int(self._pairs.sides[1].is_file and not self._pairs.sides[0].is_file)

    def add(self, call: Call) -> None:
        if not self._tensors or not self._measures_sample:
            return
        sides, keys = self._pairs.sides, self._pairs.keys
        wanted = [pair.a for pair in self._tensors], [pair.b for pair in self._tensors]
        try:
            found = [sides[n].tensors(keys[n], call.feeds[n], wanted[n]) for n in (0, 1)]
        except RuntimeFailure as failure:
            self.notes.append(f"The layers were not compared, as a model does not hand them out: {failure}")
            self._tensors = []
            return
        self._elements += sum(array.size for array in found[0].values())
        pins = self._add_to(self._accumulated, found, call)
        if not self._measures_own:
            return
        side = self._pinned
        try:
            found[side] = sides[side].pinned_tensors(keys[side], call.feeds[side], found[side], pins)
        except RuntimeFailure as failure:
            self.notes.append(f"The layers' own errors are unknown, as {'AB'[side]} does not run in parts: {failure}")
            self._measures_own = False
            return
        self._add_to(self._own, found, call)

    def _add_to(self, sums: dict[TensorPair, Sums], found: list[_Tensors], call: Call) -> _Tensors:
        """Returns, for each tensor of the pinned model, the other model's numbers."""
        rescaling = self._pairs.rescaling
        pins = {}
        for pair in self._tensors:
            if pair.a not in found[0] or pair.b not in found[1]:
                continue
            both = aligned(found[0][pair.a], found[1][pair.b], call.rows)
            if both is None or any(array.dtype.kind not in "fc" for array in both):
                continue
            a, b = both
            if pair.match.a in rescaling.unknown:
                rescaling.fit(pair.match.a, a, b)
            factors = rescaling.of_result(pair.match.a)
            if factors is None:
                pins[pair.b if self._pinned else pair.a] = a if self._pinned else b
                sums[pair].add(a, b)
                continue
            factors = factors.astype(a.dtype)
            pins[pair.b if self._pinned else pair.a] = a * factors if self._pinned else b / factors
            if pair.match.b.is_rescaled:  # errors count in the scale of the model that has not been rescaled
                sums[pair].add(a, b / factors)
            else:
                sums[pair].add(a * factors, b)
        return pins

    def results(self) -> dict[TensorPair, LayerPair]:
        """Returns those that were measured."""
        found = {}
        for pair in self._tensors:
            a, b, paired_by = pair.match
            accumulated = self._accumulated[pair].deviation()
            own = self._own[pair].deviation() if self._measures_own else None
            operator = a.operator if a.result.dtype else ""
            if accumulated is not None:
                found[pair] = LayerPair(self._pairs.keys[0], a.name, b.name, paired_by, operator, own, accumulated)
        return found


def _step(value: Value) -> float:
    return real_range(value)[2] if value.is_quantized else 0
