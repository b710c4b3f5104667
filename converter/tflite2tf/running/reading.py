"""From outputs to labels."""

from typing import NamedTuple

import numpy as np

from tflite2tf.cards import Port
from tflite2tf.comparison.scores import real_values, sample_scores
from tflite2tf.inputs import Sample
from tflite2tf.ir import Array
from tflite2tf.running.answers import SHARES, Label, Output

_LEAST_CLASSES = 2


class Reading(NamedTuple):
    top: int  # labels of a row
    threshold: float | None  # of a label's or a detection's score


def read_output(calls: list[Array], port: Port, sample: Sample, reading: Reading) -> Output:
    data = calls[0] if len(calls) == 1 else _stacked(calls)
    real = real_values(data, port)
    if port.role or not real.size or real.dtype.kind not in "iuf" or len({call.shape for call in calls}) > 1:
        return Output(data, real, [])
    series = real.reshape(len(calls), *calls[0].shape)
    if port.channels_first and series.ndim == 5:
        series = np.moveaxis(series, 2, -1)
    if repeats_one_row(sample) and series.ndim > 2:
        series = series[:, :1]
    if not port.labels and _is_class_map(calls[0], port, sample):
        return Output(data, real, *_classes(series, port, reading.top))
    return Output(data, real, *_labels(series, port, sample, reading))


def repeats_one_row(sample: Sample) -> bool:
    return any(fitted.is_repeated for fitted in sample.fitted.values())


def _labels(series: Array, port: Port, sample: Sample, reading: Reading) -> tuple[list[list[Label]], str]:
    """Returns the labels of each row, and what their scores are. `series` has an axis of calls in front."""
    classes = series.shape[-1]
    if not port.labels:
        is_one_row = series.ndim in (2, 3, 5) and series[0].size == classes >= _LEAST_CLASSES
        return (_scores(series, port, sample, reading), "scores") if is_one_row else ([], "")
    if classes != len(port.labels):
        holds_classes = series.dtype.kind in "iu" or port.metadata.file("value labels")
        return _classes(series, port, reading.top) if holds_classes else ([], "")
    is_image = series.ndim == 5 and series.shape[2] * series.shape[3] > 1
    if not is_image:
        return _scores(series, port, sample, reading), "scores"
    if classes == 1:
        return _mask_shares(series, port), SHARES
    return _classes(series.argmax(-1), port, reading.top)


def _scores(series: Array, port: Port, sample: Sample, reading: Reading) -> list[list[Label]]:
    return [_highest(row, port, reading) for row in sample_scores(series, port, sample)]


def _mask_shares(series: Array, port: Port) -> list[list[Label]]:
    """Returns the share of pixels that a segmenter of one class is confident of."""
    even_odds = 0 if port.metadata.activation == "sigmoid" else 0.5
    masks = series.reshape(-1, *series.shape[2:])
    return [[Label(port.labels[0], 0, float(np.mean(mask > even_odds)))] for mask in masks]


def _is_class_map(output: Array, port: Port, sample: Sample) -> bool:
    """Returns whether it has plain integers, one for each pixel of the image that was fed."""
    sizes = [fitted.frame.fed_size[::-1] for fitted in sample.fitted.values() if fitted.frame]
    is_plain = output.dtype.kind == "i" and output.itemsize > 1 and port.codes is None
    return is_plain and output.shape[1:3] in sizes and output.shape[3:] in ((), (1,))


def _stacked(calls: list[Array]) -> Array:
    """Returns the calls along a new first axis, or laid end to end if their sizes differ."""
    is_even = len({call.shape for call in calls}) == 1
    return np.stack(calls) if is_even else np.concatenate([call.ravel() for call in calls])


def _highest(scores: Array, port: Port, reading: Reading) -> list[Label]:
    order = np.argsort(-scores.astype(float), kind="stable")[: reading.top].tolist()
    least = least_score(port, reading)
    kept = [number for number in order if least is None or scores[number] >= least]
    return [Label(port.label(number), number, float(scores[number])) for number in kept]


def _classes(series: Array, port: Port, top: int) -> tuple[list[list[Label]], str]:
    """Returns the labels of a tensor whose elements are the numbers of classes: an image of them, or a few."""
    numbers = np.nan_to_num(series).clip(-1, 2**31).astype(int) if series.dtype.kind == "f" else series.astype(int)
    if sum(size > 1 for size in series.shape[2:]) < 2:
        rows = numbers.reshape(len(numbers), -1)[:, :top].tolist()
        return [[Label(port.label(number), number, None) for number in row] for row in rows], "classes"
    shares = []
    for image in numbers.reshape(-1, *numbers.shape[2:]):
        found = sorted(zip(*np.unique(image, return_counts=True)), key=lambda pair: -pair[1])[:top]
        shares.append([Label(port.label(int(n)), int(n), float(count / image.size)) for n, count in found])
    return shares, SHARES


def least_score(scores: Port, reading: Reading) -> float | None:
    """Returns the score below which the user or the metadata wants nothing shown."""
    return scores.metadata.threshold if reading.threshold is None else reading.threshold
