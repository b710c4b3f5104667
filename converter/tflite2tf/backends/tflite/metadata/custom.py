"""The custom entries of a subgraph's metadata, of which MediaPipe's describe its outputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tflite2tf.backends.tflite.metadata.anchors import resized_anchors
from tflite2tf.backends.tflite.metadata.entries import with_content
from tflite2tf.backends.tflite.metadata.shapes import changed_sizes, image_sides, is_resized
from tflite2tf.cards import plain_shape
from tflite2tf.ir import Graph, Model, Value
from tflite2tf.text.quoting import printable
from tflite2tf_schema import metadata_tables as tables
from tflite2tf_schema.fields import Fields
from tflite2tf_schema.packing import pack


class Kept(NamedTuple):
    """An input or output that was described, and is still there."""

    was: Value
    value: Value
    entry: Fields


def with_custom_entries(
    model: Model, graph: Graph, table: Fields, inputs: Sequence[Kept], outputs: Sequence[Kept | None]
) -> Fields:
    """Returns the table without the entries that no longer hold. `outputs` has None for each one that is gone."""
    customs = []
    for custom in table["custom_metadata"]:
        name = custom["name"]
        followed: Fields | None = custom
        if name in (tables.DETECTOR_NAME, tables.FACE_DETECTOR_NAME):
            followed = _detector(model, custom, inputs, outputs)
            if followed is None:
                table = _with_undecoded_boxes(table)
        elif name == tables.SEGMENTER_NAME:
            mask = outputs[-1] if outputs else None
            if mask is None or mask.value is not graph.outputs[-1]:
                followed = None
                model.notes.append(f"{name} is left out, as its mask is no longer the last output.")
        else:
            model.notes.append(f"The custom metadata {printable(name)} is kept as it was; check that it still holds.")
        if followed is not None:
            customs.append(followed)
    return table.replace(custom_metadata=customs or None)


def _detector(model: Model, custom: Fields, inputs: Sequence[Kept], outputs: Sequence[Kept | None]) -> Fields | None:
    name = custom["name"]
    kept = [output for output in outputs if output is not None]
    if not kept or len(kept) < len(outputs):
        model.notes.append(f"{name} is left out, as outputs that it decodes are gone.")
        return None
    if not any(is_resized(end.was, end.value) for end in (*inputs, *kept)):
        return custom
    options = None
    if name == tables.DETECTOR_NAME:
        options = _corrected(Fields.root(tables.DETECTOR, custom["data"]), inputs, kept)
    if options is None:
        model.notes.append(f"{name} is left out, as its anchors are for the old size; MediaPipe needs new ones.")
        return None
    decoding = options["tensors_decoding_options"]
    model.notes.append(f"{name} is now for {decoding['num_boxes']} anchors and {decoding['num_classes']} classes.")
    return custom.replace(data=pack(options, tables.DETECTOR_IDENTIFIER))


def _corrected(options: Fields, inputs: Sequence[Kept], outputs: Sequence[Kept]) -> Fields | None:
    """Returns a detector's options for another size of image or number of classes; or None if they are in doubt."""
    if len(inputs) != 1 or len(outputs) != 2:
        return None
    boxes, scores = sorted(outputs, key=lambda output: output.entry["content"]["type"] != tables.BOXES)
    shape = plain_shape(scores.value.shape) or ()
    if len(shape) != 3 or None in shape[1:] or 2 in changed_sizes(boxes.was, boxes.value):
        return None
    decoding = options["tensors_decoding_options"].replace(num_boxes=shape[1], num_classes=shape[2])
    options = options.replace(tensors_decoding_options=decoding)
    if not is_resized(inputs[0].was, inputs[0].value):
        return None if is_resized(boxes.was, boxes.value) else options

    old_height, old_width = image_sides(inputs[0].was) or (None, None)
    height, width = image_sides(inputs[0].value) or (None, None)
    if not (old_height and old_width and height and width):
        return None
    holder = options["ssd_anchors_options"]["fixed_anchors_schema"]
    old = np.array([[anchor[name] for name in tables.ANCHOR] for anchor in holder["anchors"]]).reshape(-1, 4)
    new = resized_anchors(old, boxes.value, (width / old_width, height / old_height))
    if new is None or len(new) != shape[1]:
        return None
    holder = holder.replace(anchors=[Fields(tables.ANCHOR, **dict(zip(tables.ANCHOR, row))) for row in new.tolist()])
    return options.replace(ssd_anchors_options=options["ssd_anchors_options"].replace(fixed_anchors_schema=holder))


def _with_undecoded_boxes(table: Fields) -> Fields:
    """What such a detector's entry says of its boxes holds only after they are decoded."""
    entries = [
        with_content(entry, tables.FEATURE) if entry["content"]["type"] == tables.BOXES else entry
        for entry in table["output_tensor_metadata"]
    ]
    return table.replace(output_tensor_metadata=entries)
