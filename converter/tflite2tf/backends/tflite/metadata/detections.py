"""The entries for the four results of a detector's post-processing, which MediaPipe finds by their names."""

from tflite2tf.analyses.meanings import DETECTOR
from tflite2tf.backends.tflite.metadata.entries import with_content
from tflite2tf.ir import Graph, Value
from tflite2tf_schema import metadata_tables as tables
from tflite2tf_schema.fields import Fields

_NAMES = ("location", "category", "score", "number of detections")  # in the order of the operator's outputs
_TOP_LEFT_BOTTOM_RIGHT = [1, 0, 3, 2]  # the places of left, top, right and bottom


def with_detection_entries(table: Fields, graph: Graph) -> Fields:
    """Returns the table with the name and content that each result of the operator has in Google's models."""
    entries = list(table["output_tensor_metadata"])
    renamed = {}
    for position, value in enumerate(graph.outputs):
        role = _role(value)
        if role is None:
            continue
        entry = entries[position]
        renamed[entry["name"]] = _NAMES[role]
        if role == 0:
            entry = with_content(
                entry, tables.BOXES, index=_TOP_LEFT_BOTTOM_RIGHT, type=tables.BOUNDARIES, coordinate_type=None
            )
            entry = entry.replace(content=entry["content"].replace(range=Fields(tables.RANGE, min=2, max=2)))
        else:
            entry = with_content(entry, tables.FEATURE)
        entries[position] = entry.replace(name=_NAMES[role])
    if not renamed:
        return table
    groups = [
        group.replace(tensor_names=[renamed.get(name, name) for name in group["tensor_names"]])
        for group in table["output_tensor_groups"]
    ]
    return table.replace(output_tensor_metadata=entries, output_tensor_groups=groups or None)


def _role(value: Value) -> int | None:
    node = value.producer
    return node.outputs.index(value) if node is not None and node.custom_code == DETECTOR else None
