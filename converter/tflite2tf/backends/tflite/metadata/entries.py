"""The parts of the table for one input or output."""

from collections.abc import Sequence
from typing import Any

from tflite2tf.ir import Value
from tflite2tf_schema import metadata_tables as tables
from tflite2tf_schema.fields import Fields

LABEL_FILES = (tables.AXIS_LABELS, tables.VALUE_LABELS)
_COLOUR_CHANNELS = (1, 3, 4)


def new_entry(name: str) -> Fields:
    return with_content(Fields(tables.TENSOR, name=name), tables.FEATURE)


def with_content(entry: Fields, kind: int, **properties: Any) -> Fields:
    """Returns the entry with this kind of content. Where it had that kind, its other properties stay."""
    content = entry["content"]
    old = content["properties"] if content["type"] == kind else Fields(tables.PROPERTIES[kind])
    return entry.replace(content=content.replace(type=kind, properties=old.replace(**properties)))


def with_normalization(entry: Fields, mean: Sequence[float], std: Sequence[float]) -> Fields:
    """Returns the entry with one such unit, in the place of its first. MediaPipe refuses two."""
    units = entry["process_units"]
    place = next((index for index, unit in enumerate(units) if unit["type"] == tables.NORMALIZATION), None)
    unit = Fields(tables.UNIT, type=tables.NORMALIZATION) if place is None else units[place]
    others = [each for each in units if each["type"] != tables.NORMALIZATION]
    others.insert(place or 0, unit.replace(options=unit["options"].replace(mean=list(mean), std=list(std))))
    return entry.replace(process_units=others)


def with_statistics(entry: Fields, least: Sequence[float], most: Sequence[float]) -> Fields:
    return entry.replace(stats=entry["stats"].replace(min=list(least), max=list(most)))


def files_of(entry: Fields, *kinds: int) -> list[Fields]:
    return [file for file in entry["associated_files"] if file["type"] in kinds]


def without_files(entry: Fields, *kinds: int) -> Fields:
    if not files_of(entry, *kinds):
        return entry
    return entry.replace(associated_files=[file for file in entry["associated_files"] if file["type"] not in kinds])


def without_calibration(entry: Fields) -> Fields:
    """Returns the entry without its curves, and without the threshold, which is one on calibrated scores."""
    units = entry["process_units"]
    if any(unit["type"] == tables.CALIBRATION for unit in units):
        others = [unit for unit in units if unit["type"] not in (tables.CALIBRATION, tables.THRESHOLD)]
        entry = entry.replace(process_units=others)
    return without_files(entry, tables.CALIBRATION_FILE)


def channel_axis(value: Value) -> int:
    """Returns the axis that has an image's channels, or the classes."""
    return 1 if value.origin and value.origin.permutation else -1


def image_axes(value: Value) -> str:
    """Returns its axes, such as "NHWC", if it has the shape of an image."""
    shape = value.shape or ()
    orders = {4: ["NHWC", "NCHW"], 3: ["HWC", "CHW"]}.get(len(shape), [])
    for axes in orders[1:] if channel_axis(value) == 1 else orders:
        sizes = dict(zip(axes, shape))
        if sizes["C"] in _COLOUR_CHANNELS and 1 not in (sizes["H"], sizes["W"]):
            return axes
    return ""


def image_channels(value: Value) -> int | None:
    """Returns None unless it has the shape of an image."""
    count = dict(zip(image_axes(value), value.shape or ())).get("C")
    return count if isinstance(count, int) else None
