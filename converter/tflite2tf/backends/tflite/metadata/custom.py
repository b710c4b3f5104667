"""The custom entries of a subgraph's metadata, of which MediaPipe's describe its outputs."""

from collections.abc import Sequence
from typing import NamedTuple

from tflite2tf.backends.tflite.metadata.entries import with_content
from tflite2tf.backends.tflite.metadata.shapes import changed_sizes, is_resized
from tflite2tf.ir import Model, Value
from tflite2tf.text.quoting import printable
from tflite2tf_schema import metadata_tables as tables
from tflite2tf_schema.fields import Fields
from tflite2tf_schema.packing import pack


class Kept(NamedTuple):
    """An input or output that was described, and is still there."""

    was: Value
    value: Value
    entry: Fields


def with_custom_entries(model: Model, table: Fields, inputs: Sequence[Kept], outputs: Sequence[Kept | None]) -> Fields:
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
            if not outputs or outputs[-1] is None:
                followed = None
                model.notes.append(f"{name} is left out, as the mask that it describes is gone.")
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
    resized = [end for end in (*inputs, *kept) if is_resized(end.was, end.value)]
    if not resized:
        return custom
    may_be_classes = name == tables.DETECTOR_NAME and len(resized) == 1 and resized[0] in kept
    if may_be_classes and (corrected := _with_class_count(custom, resized[0])) is not None:
        return corrected
    model.notes.append(f"{name} is left out, as its anchors are for the old size; MediaPipe needs new ones.")
    return None


def _with_class_count(custom: Fields, output: Kept) -> Fields | None:
    """Returns the entry for scores that differ only in their number of classes; else None."""
    options = Fields.root(tables.DETECTOR, custom["data"])
    decoding = options["tensors_decoding_options"]
    count = output.value.shape[-1] if output.value.shape and output.value.rank == 3 else None
    are_scores = output.entry["content"]["type"] != tables.BOXES
    changed = {axis: size for axis, size in changed_sizes(output.was, output.value).items() if axis > 0}
    if not are_scores or not isinstance(count, int) or changed != {2: decoding["num_classes"]}:
        return None
    options = options.replace(tensors_decoding_options=decoding.replace(num_classes=count))
    return custom.replace(data=pack(options, tables.DETECTOR_IDENTIFIER))


def _with_undecoded_boxes(table: Fields) -> Fields:
    """What such a detector's entry says of its boxes holds only after they are decoded."""
    entries = [
        with_content(entry, tables.FEATURE) if entry["content"]["type"] == tables.BOXES else entry
        for entry in table["output_tensor_metadata"]
    ]
    return table.replace(output_tensor_metadata=entries)
