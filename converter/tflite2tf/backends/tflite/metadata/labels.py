"""Gives the outputs that have so many classes their labels."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from tflite2tf.analyses.label_files import parse_curves
from tflite2tf.analyses.meanings import DETECTOR
from tflite2tf.analyses.model_card import with_labels
from tflite2tf.backends.tflite.metadata.entries import (
    LABEL_FILES,
    channel_axis,
    files_of,
    image_axes,
    without_calibration,
    without_files,
)
from tflite2tf.backends.tflite.metadata.storing import packed_contents
from tflite2tf.cards import Port, plain_shape
from tflite2tf.errors import UsageError
from tflite2tf.ir import Constant, DType, Graph, Model, Value
from tflite2tf.ops.rules import integers
from tflite2tf.text.names import unused_name
from tflite2tf.text.quoting import listed, quoted
from tflite2tf_schema import metadata_tables as tables
from tflite2tf_schema.fields import Fields
from tflite2tf_schema.metadata_reading import file_names

_INDEX_TYPES = (DType.INT32, DType.INT64)  # whose elements are no scores
_FILE_NAME = "labels.txt"
_PASSING_CLASSES_ON = ("CAST", "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "RESIZE_NEAREST_NEIGHBOR")


class _Classes(NamedTuple):
    """How an output takes labels."""

    size: int | None  # None if nothing tells
    kind: int  # of the file
    are_detected: bool = False  # a detector reports them, with their scores in another output


def with_new_labels(
    model: Model, graph: Graph, root: Fields, labels: Sequence[str], retrained: bool, chosen: Collection[Value]
) -> Fields:
    """Returns the main graph's table with these labels, and packs them. Raises UsageError if they fit no output."""
    table: Fields = root["subgraph_metadata"][0]
    entries = list(table["output_tensor_metadata"])
    classes = _classes_by_position(graph, entries)
    if chosen:
        positions = [position for position, value in enumerate(graph.outputs) if value in chosen]
        fitted = _checked(labels)
        if not positions or any(each not in classes or _fitted(classes[each], fitted) != fitted for each in positions):
            raise UsageError(f"{len(fitted)} labels do not fit {listed(value.name for value in chosen)}")
    else:
        positions, fitted = _targets(classes, entries, _checked(labels))
    contents = "".join(f"{label}\n" for label in fitted).encode()
    old_files = files_of(entries[positions[0]], *LABEL_FILES)
    are_same = bool(old_files) and packed_contents(model, old_files[0]["name"]).splitlines() == contents.splitlines()

    # A detector's labels and its curves may be on any of its results.
    concerned = range(len(entries)) if any(classes[each].are_detected for each in positions) else positions
    for position in concerned:
        entries[position] = without_files(entries[position], *LABEL_FILES)
        if files_of(entries[position], tables.CALIBRATION_FILE):
            entries[position] = _with_fitting_curves(model, entries[position], None if retrained else len(fitted))
    others = root.replace(
        subgraph_metadata=[table.replace(output_tensor_metadata=entries), *root["subgraph_metadata"][1:]]
    )
    file = old_files[0] if old_files else Fields(tables.FILE, description="The classes' names, one a line.")
    name = unused_name(file["name"] or _FILE_NAME, set(file_names(others)))
    # The first file has the names, and those with a locale their translations.
    files = [file.replace(name=name), *old_files[1:]] if are_same else [file.replace(name=name, version=None)]
    for position in positions:
        own = [each.replace(type=classes[position].kind) for each in files]
        entries[position] = entries[position].replace(associated_files=[*own, *entries[position]["associated_files"]])

    model.packed_files = model.packed_files | {name: Constant.of(np.frombuffer(contents, np.uint8))}
    outputs = listed(graph.outputs[position].name for position in positions)
    model.notes.append(f"Packed {len(fitted)} labels for {outputs}, as {quoted(name)}.")
    if len(fitted) < len(labels):
        model.notes.append(f"The first label, {quoted(labels[0])}, is left out: no class of the model is for it.")
    return table.replace(output_tensor_metadata=entries)


def _checked(labels: Sequence[str]) -> tuple[str, ...]:
    for label in labels:
        if not isinstance(label, str):
            raise UsageError(f"each label must be text, not {label!r}")
        if "\n" in label or "\r" in label or "\0" in label:
            raise UsageError(f"the label {quoted(label)} is not one line of text")
        if label.encode(errors="replace").decode() != label:
            raise UsageError(f"the label {quoted(label)} is not UTF-8 text")
    if not labels or not labels[-1].strip():
        raise UsageError("there are no labels" if not any(labels) else "the last label is empty, so it would be lost")
    return tuple(labels)


def _classes_by_position(graph: Graph, entries: Sequence[Fields]) -> dict[int, _Classes]:
    found = {}
    has_boxes = any(entry["content"]["type"] == tables.BOXES for entry in entries)
    for position, (value, entry) in enumerate(zip(graph.outputs, entries)):
        node = value.producer
        shape = plain_shape(value.shape)
        if node is not None and node.custom_code == DETECTOR:
            if value is node.outputs[1]:
                found[position] = _Classes(node.options.num_classes, tables.VALUE_LABELS, are_detected=True)
        elif entry["content"]["type"] == tables.BOXES:
            continue
        elif (count := _choices(value)) is not None:
            found[position] = _Classes(count, tables.VALUE_LABELS)
        elif files_of(entry, tables.VALUE_LABELS) or (has_boxes and entry["name"] == "category"):
            found[position] = _Classes(None, tables.VALUE_LABELS, are_detected=has_boxes)
        elif shape and not _holds_indices(value) and (count := shape[_class_axis(graph, value)]):
            found[position] = _Classes(count, tables.AXIS_LABELS)
    return found


def _holds_indices(value: Value) -> bool:
    return value.dtype in _INDEX_TYPES and not value.is_quantized


def _class_axis(graph: Graph, output: Value) -> int:
    """A model that takes its images channels first gives its masks so too, unless its sides come before the classes."""
    images = [value for value in graph.inputs if image_axes(value) == "NCHW"]
    if not images or output.shape is None or output.rank != 4:
        return channel_axis(output)
    return -1 if output.shape[1:3] == (images[0].shape or ())[2:] else 1


def _choices(value: Value) -> int | None:
    """Returns the number of classes, if its elements are the numbers of the best ones."""
    while value.producer is not None and value.producer.op in _PASSING_CLASSES_ON:
        value = value.producer.input(0)
    node = value.producer
    if node is not None and node.op in ("ARG_MAX", "ARG_MIN"):
        axes = integers(node.input(1))
    elif node is not None and node.op == "TOPK_V2" and value is node.outputs[1]:
        axes = [-1]
    else:
        return None
    shape = plain_shape(node.input(0).shape)
    return shape[axes[0]] if shape and axes else None


def _targets(
    classes: dict[int, _Classes], entries: Sequence[Fields], labels: tuple[str, ...]
) -> tuple[list[int], tuple[str, ...]]:
    """Returns the outputs that get the labels, and those as they fit. Outputs that have labels go before others."""
    fitting = {position: fitted for position, each in classes.items() if (fitted := _fitted(each, labels))}
    if not fitting:
        counts = " or ".join(map(str, sorted({each.size for each in classes.values() if each.size})))
        raise UsageError(f"there are {len(labels)} labels, but the outputs have {counts or 'no'} classes")
    counted = {position: fitted for position, fitted in fitting.items() if classes[position].size is not None}
    fitted = max((counted or fitting).values(), key=len)
    positions = [position for position, each in (counted or fitting).items() if each == fitted]
    old_files = {each: files[0]["name"] for each in positions if (files := files_of(entries[each], *LABEL_FILES))}
    if len(set(old_files.values())) > 1:
        names = listed(entries[position]["name"] for position in old_files)
        raise UsageError(f"the labels fit each of the outputs {names}, which now have different ones")
    return list(old_files) or positions, fitted


def _fitted(classes: _Classes, labels: tuple[str, ...]) -> tuple[str, ...] | None:
    if classes.size is None:
        return labels
    port = Port("", (classes.size,), role="classes" if classes.are_detected else "", class_count=classes.size)
    labelled = with_labels(port, labels)
    return labelled.labels if labelled else None


def _with_fitting_curves(model: Model, entry: Fields, count: int | None) -> Fields:
    """Returns the entry without its score calibration, unless that has so many curves."""
    name = files_of(entry, tables.CALIBRATION_FILE)[0]["name"]
    try:
        fits = len(parse_curves(packed_contents(model, name), name)) == count
    except UsageError:
        fits = False
    if fits:
        return entry
    model.notes.append(f"The score calibration of {quoted(entry['name'])} is for other classes, and is left out.")
    return without_calibration(entry)
