"""What calibration gathers of a tensor and of a layer's inputs. Each takes any number of calls in bounded memory."""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

from tflite2tf.ir import Array

_Item = TypeVar("_Item")

_WIDE_ROW = 1024  # NumPy reduces a few long rows far more quickly than many short ones
_SAMPLED_PER_BATCH = 1024
_MOST_SAMPLED_PER_BATCH = 2**14  # to have a row of each call, such as a classifier's scores
_SAMPLED_BATCHES = 96
_PATCHES_PER_BATCH = 64
_PATCHES_PER_PRODUCT = 512
_COMPARED_PER_CALL = 2**13
_HEADROOM = 4
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly, however many are taken


class EvenSample(Generic[_Item]):
    """Keeps items from all along a stream of unknown length: every second one once it is full, then every fourth."""

    def __init__(self, most: int) -> None:
        self.items: list[_Item] = []
        self._most = most
        self._stride = 1
        self._seen = 0

    def add(self, item: _Item) -> None:
        if self._seen % self._stride == 0:
            self.items.append(item)
        self._seen += 1
        if len(self.items) > self._most:
            self.items = self.items[::2]
            self._stride *= 2


class _Picker:
    """Picks places that are spread evenly, and others on each call."""

    def __init__(self) -> None:
        self._taken = 0

    def pick(self, count: int, length: int) -> Array:
        if count >= length:
            return np.arange(length)
        self._taken += count
        return (np.arange(self._taken - count, self._taken) * _GOLDEN_RATIO % 1 * length).astype(np.intp)


def some_rows(array: Array) -> Array:
    """Returns rows of the last axis from all over the array: the same ones for every array of its shape."""
    rows = array.reshape(-1, array.shape[-1])
    return rows[_Picker().pick(max(_COMPARED_PER_CALL // rows.shape[1], 1), len(rows))]


class Seen(NamedTuple):
    """What a tensor has held. Its channels are the entries of its last axis, or one for all of it."""

    lows: Array  # of each channel
    highs: Array
    rows: Array  # a sample, with a column for each channel
    # The least and the greatest of each of many sets of rows, which show the tails better than a sample does.
    bottoms: Array
    tops: Array
    rows_of_tails: int  # how many rows those sets had in all

    @property
    def low(self) -> float:
        return min(float(self.lows.min()), 0.0)

    @property
    def high(self) -> float:
        return max(float(self.highs.max()), 0.0)

    @property
    def peaks(self) -> Array:
        """The greatest magnitude of each channel."""
        return np.maximum(-self.lows, self.highs)

    @property
    def likely_peaks(self) -> Array:
        """How far each channel may go on other data. One that was seldom other than zero has not shown its range."""
        times_active = np.mean(self.rows != 0, axis=0) * self.rows_of_tails
        headroom = 1 + _HEADROOM / np.sqrt(np.maximum(times_active, 1))
        return np.asarray(self.peaks * headroom)

    def times(self, factors: Array) -> "Seen":
        lows, highs, rows, bottoms, tops = (array * factors.astype(np.float32) for array in self[:5])
        return Seen(lows, highs, rows, bottoms, tops, self.rows_of_tails)


class TensorWatcher:
    def __init__(self, channels: int) -> None:
        self._channels = channels
        self._lows = np.full(channels, np.inf, np.float32)
        self._highs = np.full(channels, -np.inf, np.float32)
        self._sample = EvenSample[tuple[Array, Array, Array, int]](_SAMPLED_BATCHES)
        self._picker = _Picker()

    def result(self) -> Seen | None:
        """Returns None if the tensor has never had an element."""
        if not self._sample.items:
            return None
        rows, bottoms, tops, counts = zip(*self._sample.items)
        return Seen(
            self._lows, self._highs, np.concatenate(rows), np.concatenate(bottoms), np.concatenate(tops), sum(counts)
        )

    def add(self, array: Array, calls: int) -> None:
        rows = array.reshape(-1, self._channels)
        together = np.gcd(len(rows), 2 ** (_WIDE_ROW // self._channels).bit_length())
        wide = rows.reshape(-1, together * self._channels)
        bottoms = wide.min(axis=0).reshape(together, -1)
        tops = wide.max(axis=0).reshape(together, -1)
        self._lows = np.minimum(self._lows, bottoms.min(axis=0))
        self._highs = np.maximum(self._highs, tops.max(axis=0))
        count = max(_SAMPLED_PER_BATCH // self._channels, min(calls, _MOST_SAMPLED_PER_BATCH // self._channels), 1)
        self._sample.add((rows[self._picker.pick(count, len(rows))], bottoms, tops, len(rows)))


class Slide(NamedTuple):
    """How a convolution's window moves along one axis."""

    size: int
    stride: int
    dilation: int
    is_padded: bool

    def places(self, length: int) -> Array:
        """Returns a row for each position of the window, with the indices that it covers. Padding is -1."""
        span = (self.size - 1) * self.dilation + 1
        count = -(-(length if self.is_padded else length - span + 1) // self.stride)
        before = max((count - 1) * self.stride + span - length, 0) // 2 if self.is_padded else 0
        places = np.arange(count)[:, None] * self.stride + np.arange(self.size) * self.dilation - before
        return np.where((places >= 0) & (places < length), places, -1)


class Moments(NamedTuple):
    """Of the patches that a layer multiplies by its weights, for each group of its channels."""

    patches: int  # how many
    mean: Array  # [groups, depth]
    products: Array | None  # [groups, depth, depth]: the mean product of each two entries

    def times(self, factors: Array) -> "Moments":
        """Returns those of patches whose entries have these factors, which are [groups, depth]."""
        products = None if self.products is None else self.products * factors[:, :, None] * factors[:, None, :]
        return Moments(self.patches, self.mean * factors, products)


class PatchWatcher:
    """A patch is a row of a matrix product's input, or what a convolution's window covers."""

    def __init__(self, groups: int, depth: int, slides: tuple[Slide, ...], keeps_products: bool) -> None:
        self._groups = groups
        self._depth = depth
        self._slides = slides
        self._count = 0
        self._sums = np.zeros((groups, depth))
        self._products = np.zeros((groups, depth, depth), np.float32) if keeps_products else None
        self._waiting: list[Array] = []
        self._waiting_count = 0
        self._picker = _Picker()
        self._places: dict[tuple[int, ...], list[Array]] = {}  # of the windows, for the latest size of an image

    def add(self, array: Array, calls: int) -> None:
        # Each of many groups has few weights, so fewer patches do.
        count = max(_PATCHES_PER_BATCH if self._groups == 1 else _PATCHES_PER_BATCH // 4, calls)
        if self._slides:
            patches = self._windows(array, count)
        else:
            rows = array.reshape(-1, self._groups * self._depth)
            patches = rows[self._picker.pick(count, len(rows)), None]
        self._waiting.append(patches)
        self._waiting_count += len(patches)
        if self._waiting_count >= _PATCHES_PER_PRODUCT:
            self._take_waiting()

    def result(self) -> Moments | None:
        """Returns None without a patch, or if one was not finite."""
        self._take_waiting()
        if not self._count or not np.isfinite(self._sums).all():
            return None
        products = self._products
        if products is not None:
            products = products / np.float32(self._count) if np.isfinite(products).all() else None
        return Moments(self._count, self._sums / self._count, products)

    def _windows(self, images: Array, count: int) -> Array:
        """Returns [patches, places in a window, channels]."""
        sizes = images.shape[1:3]
        if sizes not in self._places:
            self._places = {sizes: [slide.places(size) for slide, size in zip(self._slides, sizes)]}
        down, across = self._places[sizes]
        grid = len(images), len(down), len(across)
        image, y, x = np.unravel_index(self._picker.pick(count, int(np.prod(grid))), grid)
        ys, xs = down[y][:, :, None], across[x][:, None, :]
        windows = images[image[:, None, None], ys, xs]
        windows[(ys < 0) | (xs < 0)] = 0
        return windows.reshape(len(windows), -1, images.shape[3])

    def _take_waiting(self) -> None:
        if not self._waiting_count:
            return
        patches = np.concatenate(self._waiting)
        count, places, _ = patches.shape
        by_group = patches.reshape(count, places, self._groups, -1).transpose(2, 0, 1, 3)
        rows = np.ascontiguousarray(by_group).reshape(self._groups, count, self._depth)
        self._count += count
        self._sums += patches.sum(axis=0).reshape(places, self._groups, -1).swapaxes(0, 1).reshape(self._sums.shape)
        if self._products is not None:
            self._products += rows.swapaxes(1, 2) @ rows
        self._waiting.clear()
        self._waiting_count = 0
