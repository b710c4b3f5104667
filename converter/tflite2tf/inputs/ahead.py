"""Reads the next files while the caller's runtime works on these."""

import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tflite2tf.inputs.samples import Sample

_Item = TypeVar("_Item")

_AHEAD = 3
_MOST_IN_A_GROUP = 32
_SECONDS_FOR_A_GROUP = 0.02


def read_ahead(items: Iterator[_Item]) -> Generator[_Item, None, None]:
    """Yields the same items, none of which may be None, and raises the same errors in the same places."""
    reader = ThreadPoolExecutor(1)
    try:
        coming = deque(reader.submit(next, items, None) for _ in range(_AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(reader.submit(next, items, None))
            yield item
    finally:
        reader.shutdown(cancel_futures=True)


def in_groups(samples: Iterator[Sample]) -> Iterator[list[Sample]]:
    """Yields lists of samples of one signature. To hand on a small file by itself costs as much as to read it."""
    group: list[Sample] = []
    deadline = time.perf_counter() + _SECONDS_FOR_A_GROUP
    for sample in samples:
        if group and sample.signature != group[0].signature:
            yield group
            group = []
        group.append(sample)
        if len(group) == _MOST_IN_A_GROUP or time.perf_counter() > deadline:
            yield group
            group = []
            deadline = time.perf_counter() + _SECONDS_FOR_A_GROUP
    if group:
        yield group
