"""How images and sound are fitted to an input, where the user decides and not the metadata."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tflite2tf.errors import UsageError
from tflite2tf.ir import Array
from tflite2tf.options import RESIZINGS

DEFAULT_SAMPLE_RATE = 16_000
HIGHEST_SAMPLE_RATE = 768_000


class Fitting(NamedTuple):
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    resize: str = RESIZINGS[0]
    sample_rate: int = 0

    @staticmethod
    def checked(
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        resize: str | None = None,
        sample_rate: int | None = None,
    ) -> Fitting:
        means = _numbers(mean, "mean")
        stds = _numbers(std, "std")
        if not all(map(math.isfinite, (*means, *stds))) or 0 in stds:
            raise UsageError("--mean and --std must be finite, and --std may not be 0")
        if resize not in (None, *RESIZINGS):
            raise UsageError(f"resize must be one of {', '.join(RESIZINGS)}, not {resize!r}")
        if sample_rate is not None and sample_rate not in range(1, HIGHEST_SAMPLE_RATE + 1):
            raise UsageError(f"--sample-rate must be from 1 to {HIGHEST_SAMPLE_RATE:,} Hz, not {sample_rate}")
        return Fitting(means, stds, resize or RESIZINGS[0], sample_rate or 0)


def _numbers(given: float | Sequence[float] | None, option: str) -> tuple[float, ...]:
    try:
        return () if given is None else tuple(np.asarray(given, float).ravel().tolist())
    except (TypeError, ValueError) as error:
        raise UsageError(f"{option} must be a number, or one for each channel, not {given!r}") from error


class Frame(NamedTuple):
    """What an input covers of a photo, in the pixels of the upright photo."""

    left: float
    top: float
    width: float
    height: float
    fed_size: tuple[int, int]  # the input's own width and height
    photo_size: tuple[int, int]
    path: Path

    def on_photo(self, points: Array) -> Array:
        """Returns the photo's pixels for pairs of x and y that are shares of the input's size."""
        return np.asarray(points * (self.width, self.height) + (self.left, self.top))

    def as_shares(self, points: Array) -> Array:
        """Undoes `on_photo`."""
        return np.asarray((points - (self.left, self.top)) / (self.width, self.height))


class Fitted(NamedTuple):
    """One file, as one input takes it."""

    calls: Sequence[Array]
    steps: Sequence[str] = ()  # what was done to it
    frame: Frame | None = None
    black_and_white: Array | None = None  # what each channel of a photo gets for those, as [2, channels]
    is_repeated: bool = False  # to fill a fixed batch
    is_windowed: bool = False  # the calls are stretches of one recording
    last_window_share: float = 1  # how much of the last is the recording, and not silence that fills it up
