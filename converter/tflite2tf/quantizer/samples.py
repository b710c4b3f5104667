"""Divides the user's data: most of it calibrates, and the rest is held back to check the result on."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from tflite2tf.cards import Port
from tflite2tf.inputs import Sample
from tflite2tf.quantization.statistics import EvenSample

_HELD_BACK_ONE_IN = 10
_MOST_HELD_BACK = 64  # for each signature


def by_rows(sample: Sample, inputs: Mapping[str, Port]) -> Sample:
    """Returns a call for each row, if the sample is one call that fills a free batch."""
    has_free_batch = all(port.shape and len(port.shape) > 1 and port.shape[0] is None for port in inputs.values())
    if len(sample.calls) != 1 or not has_free_batch or len({len(array) for array in sample.calls[0].values()}) != 1:
        return sample
    [feeds] = sample.calls
    return sample._replace(
        calls=[dict(zip(feeds, rows)) for rows in zip(*(array[:, None] for array in feeds.values()))]
    )


class Division:
    def __init__(
        self,
        samples: Iterable[Sample],
        inputs: Mapping[str, Mapping[str, Port]],
        progress: Callable[[int], None] | None,
    ) -> None:
        """`inputs` are those of each signature."""
        self._samples = samples
        self._inputs = inputs
        self._progress = progress
        self._held = defaultdict[str, EvenSample[Sample]](lambda: EvenSample(_MOST_HELD_BACK))
        self.calibrated: Counter[str] = Counter()  # samples, by signature
        self._is_split = False
        self.notes: dict[str, None] = {}  # what was done to the data

    @property
    def held_back(self) -> list[Sample]:
        """Complete once `for_calibration` has ended."""
        return [sample for each in self._held.values() for sample in each.items]

    def count(self, sample: Sample) -> int:
        """The calls of a single array or recording each count as a sample."""
        return len(sample.calls) if self._is_split else 1

    def for_calibration(self) -> Iterator[Sample]:
        for sample in self._divided():
            self.calibrated[sample.signature] += self.count(sample)
            if self._progress:
                self._progress(self.calibrated.total())
            yield sample

    def _divided(self) -> Iterator[Sample]:
        """Holds back every tenth sample; of fewer, the last; and of a single one, the last tenth of its calls."""
        counts: Counter[str] = Counter()
        latest: dict[str, Sample] = {}
        for sample in self._samples:
            self.notes.update(dict.fromkeys(sample.notes))
            key = sample.signature
            counts[key] += 1
            if counts[key] % _HELD_BACK_ONE_IN == 0:
                self._held[key].add(sample)
                continue
            if key in latest:
                yield latest[key]
            latest[key] = sample
        for key, sample in latest.items():
            if counts[key] == 1:
                sample = by_rows(sample, self._inputs[key])
            if key in self._held:
                yield sample
            elif counts[key] > 1 or len(sample.calls) == 1:
                self._held[key].add(sample)
            else:
                self._is_split = True
                end = len(sample.calls) - max(len(sample.calls) // _HELD_BACK_ONE_IN, 1)
                self._held[key].add(sample._replace(calls=sample.calls[end:], title=""))
                yield sample._replace(calls=sample.calls[:end])
