"""TFLITE_METADATA as Google's tools write it. A table is a dict by the field's position in the schema."""

import zipfile

import flatbuffers
import numpy as np

import tflite2tf
from tests.support.files import edited, with_packed_files
from tflite2tf_schema.metadata_reading import read_metadata
from tflite2tf_schema.tflite import bindings as fb

AXIS_LABELS, VALUE_LABELS = 2, 3


def _written(builder, value):
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        items = [_written(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    offsets = {field: _written(builder, item) for field, item in value.items() if not isinstance(item, np.number)}
    builder.StartObject(max(value, default=0) + 1)
    for field, item in value.items():
        if field in offsets:
            builder.PrependUOffsetTRelativeSlot(field, offsets[field], 0)
        else:
            getattr(builder, f"Prepend{item.dtype.name.capitalize()}Slot")(field, item.item(), 0)
    return builder.EndObject()


def calibrated(table, file, transformation=0, default_score=0):
    """Adds to a `tensor` the file of curves for its scores."""
    table[4].append({0: np.uint8(2), 1: {0: np.uint8(transformation), 1: np.float32(default_score)}})
    return table | {6: [*table.get(6, []), {0: file, 2: np.uint8(4)}]}


def flatbuffer(table):
    builder = flatbuffers.Builder(0)
    builder.Finish(_written(builder, table), file_identifier=b"M001")
    return bytes(builder.Output())


def tensor(name="", description="", *, mean=None, std=None, audio=None, box=None, labels=None, threshold=None):
    """`audio` is a rate and channels; `box` the index, the type and whether in pixels; `labels` a file and its kind."""
    table = {0: name, 1: description, 4: []}
    if mean is not None:
        table[3] = {0: np.uint8(2), 1: {0: np.uint8(1)}}
        table[4].append({0: np.uint8(1), 1: {0: np.float32(mean).ravel(), 1: np.float32(std).ravel()}})
    if audio:
        table[3] = {0: np.uint8(4), 1: {0: np.uint32(audio[0]), 1: np.uint32(audio[1])}}
    if box:
        table[3] = {0: np.uint8(3), 1: {0: np.uint32(box[0]), 1: np.uint8(box[1]), 2: np.uint8(box[2])}}
    if threshold:
        table[4].append({0: np.uint8(3), 1: {0: np.float32(threshold)}})
    if labels:
        table[6] = [{0: labels[0], 2: np.uint8(labels[1])}]
    return table


def metadata_blob(inputs=(), outputs=(), name="Sorter", description="Sorts things.", custom=None):
    """`custom` has the tables of MediaPipe's own entries, by name."""
    graph = {2: list(inputs), 3: list(outputs)}
    if custom:
        graph[9] = [{0: key, 1: np.frombuffer(flatbuffer(table), np.uint8)} for key, table in custom.items()]
    return flatbuffer({0: name, 1: description, 2: "v2", 3: [graph], 4: "Acme", 5: "MIT"})


def with_blob(case, blob):
    def attach(record, graph):
        record.buffers.append(fb.BufferT(np.frombuffer(blob, np.uint8)))
        record.metadata = [fb.MetadataT("TFLITE_METADATA", len(record.buffers) - 1)]

    return edited(case, attach)


def described(case, inputs=(), outputs=(), files=None, **about):
    data = with_blob(case, metadata_blob(inputs, outputs, **about))
    return with_packed_files(data, files) if files else data


def stored(path):
    """A file's metadata, and the contents of its packed files."""
    metadata = read_metadata(tflite2tf.load(path).metadata["TFLITE_METADATA"].numpy().tobytes())
    if not zipfile.is_zipfile(path):
        return metadata, {}
    with zipfile.ZipFile(path) as archive:
        return metadata, {name: archive.read(name) for name in archive.namelist()}
