"""The metadata's tables, out of a model and into it."""

from collections.abc import Sequence

import numpy as np

from tflite2tf.analyses.described_ends import SIDES, DescribedGraph, MetadataBlob, present_ends, unfollowed_edits
from tflite2tf.errors import InvalidModelError
from tflite2tf.ir import Constant, Graph, Model
from tflite2tf.record.finding import with_record
from tflite2tf.text.quoting import listed
from tflite2tf_schema import metadata_tables as tables
from tflite2tf_schema.fields import Fields
from tflite2tf_schema.metadata import NAME
from tflite2tf_schema.metadata_reading import file_names
from tflite2tf_schema.packing import pack


def stored_root(model: Model) -> Fields | None:
    """Returns None if the model has no metadata. Raises DamageError."""
    blob = model.metadata.get(NAME)
    return Fields.root(tables.MODEL, blob.numpy().tobytes()) if blob is not None and blob.size else None


def store(model: Model, root: Fields, graphs: Sequence[Graph], old_root: Fields | None) -> None:
    """Stores tables that describe these graphs as they now are, and drops the files that only the old ones name."""
    described = {
        graph: DescribedGraph(position, {side: present_ends(model, graph, side) for side in SIDES})
        for position, graph in enumerate(graphs)
    }
    blob = MetadataBlob(Constant.of(np.frombuffer(pack(root, tables.IDENTIFIER), np.uint8)), described)
    unused = set(file_names(old_root) if old_root else ()) - set(file_names(root))
    if dropped := [name for name in model.packed_files if name in unused]:
        model.packed_files = {name: file for name, file in model.packed_files.items() if name not in unused}
        model.notes.append(f"Left out {listed(dropped)}, which the metadata no longer refers to.")
    if older_options := unfollowed_edits(model):  # an older record would say that the metadata is the original's
        model.metadata = with_record(model.metadata, older_options)
    model.metadata = model.metadata | {NAME: blob}


def packed_contents(model: Model, name: str) -> bytes:
    """Returns nothing for a file that is missing or damaged. The writer reports a damaged one, if it stays."""
    try:
        return model.packed_files[name].numpy().tobytes() if name in model.packed_files else b""
    except InvalidModelError:
        return b""
