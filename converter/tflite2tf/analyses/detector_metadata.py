"""MediaPipe's DETECTOR_METADATA, which has the anchors of a detector that leaves its post-processing to the app."""

import base64
import math
import zlib
from functools import lru_cache

import numpy as np

from tflite2tf.cards import AnchorDecoding, Port
from tflite2tf.errors import UsageError
from tflite2tf.ir import Array
from tflite2tf.ir.dims import format_shape
from tflite2tf_schema import metadata_tables as tables
from tflite2tf_schema.fields import Fields
from tflite2tf_schema.metadata_reading import custom_entry
from tflite2tf_schema.tables import DamageError, Table


def anchor_decoding(metadata: bytes, boxes: Port, scores: Port) -> AnchorDecoding:
    """Returns how these outputs are decoded. Raises UsageError, with the cause, unless the metadata fits them."""
    try:
        options = Fields.root(tables.DETECTOR, custom_entry(metadata, tables.DETECTOR_NAME))
        said = {name: options["tensors_decoding_options"][name] for name in tables.DECODING}
        anchors = _anchors(options["ssd_anchors_options"]["fixed_anchors_schema"].stored)
    except DamageError as error:
        raise UsageError(f"it is damaged: {error}") from error
    count, width = len(anchors), said["num_coords"]
    shapes = [(port.shape or ())[-2:] for port in (boxes, scores)]
    if shapes != [(count, width), (count, said["num_classes"])] or not count or not said["num_classes"]:
        raise UsageError(
            f"it has {count} anchors and {said['num_classes']} classes,"
            f" but the outputs are {format_shape(boxes.shape)} and {format_shape(scores.shape)}"
        )
    scales = tuple(said[f"{name}_scale"] for name in "xywh")
    if not all(scale and math.isfinite(scale) for scale in scales):
        raise UsageError("one of its scales is 0 or not finite")
    first, step = said["keypoint_coord_offset"], said["num_values_per_keypoint"]
    starts = tuple(first + number * step for number in range(min(said["num_keypoints"], width)))
    if width < 4 or not all(0 <= start <= width - 2 for start in starts):
        raise UsageError(f"a box and its keypoints do not fit into {width} numbers")
    packed = base64.b64encode(zlib.compress(anchors.T.tobytes())).decode()
    return AnchorDecoding(packed, scales, said["apply_exponential_on_box_size"], said["sigmoid_score"], starts)


def _anchors(schema: Table) -> Array:
    """Returns a row of x, y, width and height for each. A detector has tens of thousands, so they are read at once."""
    data = np.frombuffer(schema.data, np.uint8)

    def numbers(positions: Array, dtype: str) -> Array:
        size = np.dtype(dtype).itemsize
        if positions.size and not 0 <= positions.min() <= positions.max() <= len(data) - size:
            raise DamageError("its tables point outside it")
        return data[positions[..., None] + np.arange(size)].view(dtype)[..., 0]

    positions = np.array(schema.item_targets(0), np.int64)[:, None]
    vtables = positions - numbers(positions, "<i4")
    slots = 4 + 2 * np.arange(len(tables.ANCHOR))
    has_slot = slots < numbers(vtables, "<u2")
    offsets = np.where(has_slot, numbers(np.where(has_slot, vtables + slots, 0), "<u2"), 0)
    return np.where(offsets > 0, numbers(positions + offsets, "<f4"), 0).astype("<f4")


@lru_cache(maxsize=1)
def unpacked_anchors(packed: str) -> Array:
    return np.frombuffer(zlib.decompress(base64.b64decode(packed)), "<f4").reshape(4, -1).T
