"""From outputs to labels and detections."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tflite2tf.cards import Port
from tflite2tf.comparison.scores import calibrated, real_values, sample_scores
from tflite2tf.inputs import Sample
from tflite2tf.ir import Array
from tflite2tf.running.results import SHARES, Detection, Label, Output

DEFAULT_THRESHOLD = 0.5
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
    if _repeats_one_row(sample) and series.ndim > 2:
        series = series[:, :1]
    if not port.labels and _is_class_map(calls[0], port, sample):
        return Output(data, real, *_classes(series, (), reading.top))
    return Output(data, real, *_labels(series, port, sample, reading))


def _repeats_one_row(sample: Sample) -> bool:
    return any(fitted.is_repeated for fitted in sample.fitted.values())


def _labels(series: Array, port: Port, sample: Sample, reading: Reading) -> tuple[list[list[Label]], str]:
    """Returns the labels of each row, and what their scores are. `series` has an axis of calls in front."""
    classes = series.shape[-1]
    if not port.labels:
        is_one_row = series.ndim in (2, 3, 5) and series[0].size == classes >= _LEAST_CLASSES
        return (_scores(series, port, sample, reading), "scores") if is_one_row else ([], "")
    if classes != len(port.labels):
        holds_classes = series.dtype.kind in "iu" or port.metadata.file("value labels")
        return _classes(series, port.labels, reading.top) if holds_classes else ([], "")
    is_image = series.ndim == 5 and series.shape[2] * series.shape[3] > 1
    if not is_image:
        return _scores(series, port, sample, reading), "scores"
    if classes == 1:
        return _mask_shares(series, port), SHARES
    return _classes(series.argmax(-1), port.labels, reading.top)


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


def _name(labels: tuple[str, ...], number: int) -> str:
    return labels[number] if 0 <= number < len(labels) else ""


def _highest(scores: Array, port: Port, reading: Reading) -> list[Label]:
    order = np.argsort(-scores.astype(float), kind="stable")[: reading.top].tolist()
    least = least_score(port, reading)
    kept = [number for number in order if least is None or scores[number] >= least]
    return [Label(_name(port.labels, number), number, float(scores[number])) for number in kept]


def _classes(series: Array, labels: tuple[str, ...], top: int) -> tuple[list[list[Label]], str]:
    """Returns the labels of a tensor whose elements are the numbers of classes: an image of them, or a few."""
    numbers = np.nan_to_num(series).clip(-1, 2**31).astype(int) if series.dtype.kind == "f" else series.astype(int)
    if sum(size > 1 for size in series.shape[2:]) < 2:
        rows = numbers.reshape(len(numbers), -1)[:, :top].tolist()
        return [[Label(_name(labels, number), number, None) for number in row] for row in rows], "classes"
    shares = []
    for image in numbers.reshape(-1, *numbers.shape[2:]):
        found = sorted(zip(*np.unique(image, return_counts=True)), key=lambda pair: -pair[1])[:top]
        shares.append([Label(_name(labels, int(n)), int(n), float(count / image.size)) for n, count in found])
    return shares, SHARES


def read_detections(
    outputs: Mapping[str, Output], ports: Mapping[str, Port], sample: Sample, reading: Reading
) -> list[Detection] | None:
    roles = {ports[name].role: (output.real, ports[name]) for name, output in outputs.items()}
    if not roles.keys() >= {"boxes", "classes", "scores"} or not roles["boxes"][1].metadata.box:
        return None
    boxes, box_port = roles["boxes"]
    classes, class_port = roles["classes"]
    scores, score_port = roles["scores"]
    if not scores.ndim or not scores.size or (boxes.size, classes.size) != (4 * scores.size, scores.size):
        return None
    scores = scores.reshape(-1, scores.shape[-1])
    boxes = boxes.reshape(*scores.shape, 4)
    classes = np.nan_to_num(classes.reshape(scores.shape))
    counts = roles["count"][0].ravel() if "count" in roles else ()
    scores = calibrated(scores, classes, score_port)
    is_kept = scores >= threshold_of(score_port, reading)
    if len(counts) == len(scores):  # what lies past the count, or past a box's last class, is left over in memory
        box_numbers, ranks = np.divmod(np.arange(scores.shape[1]), max(roles["count"][1].rows_per_box, 1))
        is_kept &= box_numbers < np.reshape(counts, (-1, 1))
        is_kept &= ranks < (class_port.class_count or np.inf)
    if _repeats_one_row(sample):
        is_kept[1:] = False
    found = []
    for row, place in np.argwhere(is_kept).tolist():
        number = int(classes[row, place])
        box = _box(boxes[row, place], box_port, sample)
        found.append(Detection(_name(class_port.labels, number), number, float(scores[row, place]), box, row))
    return sorted(found, key=lambda each: (each.row, -each.score))


def least_score(scores: Port, reading: Reading) -> float | None:
    """Returns the score below which the user or the metadata wants nothing shown."""
    return scores.metadata.threshold if reading.threshold is None else reading.threshold


def threshold_of(scores: Port, reading: Reading) -> float:
    """Returns the least score of a detection."""
    least = least_score(scores, reading)
    return DEFAULT_THRESHOLD if least is None else least


def _box(numbers: Array, port: Port, sample: Sample) -> tuple[float, ...]:
    said: dict[str, float] = dict(zip(port.metadata.box, numbers.tolist()))
    left = said["left"] if "left" in said else said["center x"] - said["width"] / 2
    top = said["top"] if "top" in said else said["center y"] - said["height"] / 2
    right, bottom = (said["right"], said["bottom"]) if "right" in said else (left + said["width"], top + said["height"])
    frame = next((fitted.frame for fitted in sample.fitted.values() if fitted.frame), None)
    if frame is None:
        return left, top, right, bottom
    across, down = frame.fed_size if port.metadata.box_in_pixels else (1, 1)
    xs = [frame.left + x * frame.width / across for x in (left, right)]
    ys = [frame.top + y * frame.height / down for y in (top, bottom)]
    return xs[0], ys[0], xs[1], ys[1]
