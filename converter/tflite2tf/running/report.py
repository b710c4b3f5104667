"""A sample's answer as lines of text."""

from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from tflite2tf.ir.dims import format_shape
from tflite2tf.running.answers import MOST_SHOWN, SHARES, Label, Output, SampleResult
from tflite2tf.showing.findings import Detection
from tflite2tf.text.columns import WIDEST_COLUMN, aligned
from tflite2tf.text.name_runs import Run, folded
from tflite2tf.text.quoting import printable, quoted
from tflite2tf.text.short_names import short_names

_MOST_ROWS = 8  # of labels, for one output
_MOST_UNFOLDED = 12  # outputs
_LONGEST_TEXT = 40


def _title(sample: SampleResult, names_signature: bool) -> str:
    parts = [sample.title] if sample.title else []
    if names_signature:
        parts.append(f"signature {sample.signature}")
    if sample.calls > 1:
        parts.append(f"{sample.calls} calls")
    return ", ".join(parts)


def sample_lines(sample: SampleResult, names_signature: bool) -> Iterator[str]:
    if title := _title(sample, names_signature):
        yield printable(title)
    names = list(sample.outputs)
    outputs = list(sample.outputs.values())
    facts = [output.facts() for output in outputs]
    types = [each["dtype"] + format_shape(each["shape"]) for each in facts]
    is_few = len(names) <= _MOST_UNFOLDED  # then each has a meaning of its own, and a joint range would hide it
    alike = tuple((n, (kind, (is_few or _has_names(o)) and n)) for n, kind, o in zip(names, types, outputs))
    for run in _headings(alike):
        first = run.positions[0]
        summary = _summary([facts[position] for position in run.positions], outputs[first])
        yield f"  {run.name}  {types[first]}  {summary}".rstrip()
        if len(run.positions) == 1:
            yield from _label_lines(outputs[first])
    if sample.detections is not None:
        count = len(sample.detections)
        yield "  1 detection" if count == 1 else f"  {count or 'No'} detections"
        has_rows = any(detection.row for detection in sample.detections)
        yield from aligned((_detection_row(detection, has_rows) for detection in sample.detections), "    ")


@lru_cache(maxsize=1)  # each file of a folder has the same
def _headings(names: tuple[tuple[str, Hashable], ...]) -> list[Run]:
    """Returns the runs of like outputs, with short names of one width."""
    runs = folded(names)
    short = short_names(run.name for run in runs)
    width = min(max(map(len, short.values()), default=0), WIDEST_COLUMN)
    return [run._replace(name=printable(short[run.name]).ljust(width)) for run in runs]


def _number(number: object) -> str:
    if isinstance(number, str):
        return quoted(number[:_LONGEST_TEXT] + "..." if len(number) > _LONGEST_TEXT else number)
    return f"{number:.4g}" if isinstance(number, float) else str(number)


def _summary(facts: list[dict[str, Any]], output: Output) -> str:
    """Returns the elements or the spread of one output, or of a run of like ones."""
    prefix = "" if output.real is output.data else "dequantized: "
    if len(facts) == 1 and (output.data.size <= MOST_SHOWN or output.real.dtype.kind not in "biuf"):
        texts = [_number(element) for element in facts[0]["first"]]
        if output.data.dtype != object:
            texts = [text.strip('"') for text in texts]  # NaN and the like have become strings
        if output.data.size > MOST_SHOWN:
            texts.append("...")
        return prefix + " ".join(texts)
    parts = []
    if spreads := [each for each in facts if "min" in each]:
        low, high = min(each["min"] for each in spreads), max(each["max"] for each in spreads)
        mean = sum(float(each["mean"]) for each in spreads) / len(spreads)
        parts.append(f"from {_number(low)} to {_number(high)}, mean {mean:.4g}")
    if not_finite := sum(each["not_finite"] for each in facts):
        parts.append(f"{not_finite} NaN or infinite")
    return prefix + ", ".join(parts)


def _has_names(output: Output) -> bool:
    return any(label.label for row in output.labels for label in row)


def _label_lines(output: Output) -> Iterator[str]:
    if output.labels and not any(output.labels):
        yield "    no label reaches the threshold"
        return
    if output.labels_are != SHARES and not _has_names(output):
        if len(output.labels) == 1 and output.data.size > MOST_SHOWN and np.ptp(output.real) > 0:
            yield "    highest: " + ", ".join(f"[{each.number}] {_number(each.score)}" for each in output.labels[0])
        return
    rows = []
    for number, labels in enumerate(output.labels[:_MOST_ROWS]):
        for place, cells in enumerate(_label_cells(labels, output.labels_are)):
            heading = f"row {number}" if place == 0 else ""
            rows.append((heading, *cells) if len(output.labels) > 1 else cells)
    yield from aligned(rows, "    ")
    if len(output.labels) > _MOST_ROWS:
        yield f"    and {len(output.labels) - _MOST_ROWS} more rows, which --json lists"


def _label_cells(labels: list[Label], kind: str) -> Iterator[tuple[str, ...]]:
    for each in labels:
        score = "" if each.score is None else _number(each.score) if kind == "scores" else f"{each.score:.1%} of pixels"
        yield f"{each.label} [{each.number}]".strip(), score


def _detection_row(detection: Detection, has_rows: bool) -> tuple[str, ...]:
    is_in_pixels = max(map(abs, detection.box)) > 4
    box = ", ".join(f"{x:.0f}" if is_in_pixels else f"{x:.3f}" for x in detection.box)
    label = f"{detection.label} [{detection.number}]".strip()
    cells = [label, _number(detection.score), box]
    if detection.keypoints:
        cells.append(f"{len(detection.keypoints)} keypoints")
    if detection.mask:
        cells.append("a mask")
    return (f"row {detection.row}", *cells) if has_rows else tuple(cells)
