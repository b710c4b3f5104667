"""Reads the next file while the caller's runtime works on this one."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from tflite2tf.inputs.samples import Sample

_AHEAD = 3


def read_ahead(samples: Iterator[Sample]) -> Iterator[Sample]:
    """Yields the same samples, and raises the same errors in the same places."""
    with ThreadPoolExecutor(1) as reader:
        coming = deque(reader.submit(next, samples, None) for _ in range(_AHEAD))
        while (sample := coming.popleft().result()) is not None:
            coming.append(reader.submit(next, samples, None))
            yield sample
