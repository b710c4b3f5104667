"""The tables of TFLITE_METADATA, as of version 1.5.0 of its schema, and of MediaPipe's entries in it.

LiteRT ships no bindings for them. The names are those of MediaPipe's `metadata_schema.fbs`.
"""

from tflite2tf_schema.fields import Schema, Union, Vector

IDENTIFIER = b"M001"

# The types of an associated file
AXIS_LABELS = 2  # one for each place along an axis
VALUE_LABELS = 3  # one for each value that an element can have
CALIBRATION_FILE = 4

# The types of content
FEATURE = 1
IMAGE = 2
BOXES = 3
AUDIO = 4

RGB = 1
GREY = 2
BOUNDARIES = 1  # a box of left, top, right and bottom

# The types of a process unit
NORMALIZATION = 1
CALIBRATION = 2
THRESHOLD = 3
BERT = 4
SENTENCE_PIECE = 5
REGEX = 6

FILE: Schema = {"name": str, "description": str, "type": "b", "locale": str, "version": str}
SIZE: Schema = {"width": "I", "height": "I"}
PROPERTIES: dict[int, Schema] = {
    FEATURE: {},
    IMAGE: {"color_space": "b", "default_size": SIZE},
    BOXES: {"index": Vector("I"), "type": "b", "coordinate_type": "b"},
    AUDIO: {"sample_rate": "I", "channels": "I"},
}
RANGE: Schema = {"min": "i", "max": "i"}
CONTENT: Schema = {"type": "B", "properties": Union(PROPERTIES), "range": RANGE}
UNIT_OPTIONS: dict[int, Schema] = {
    NORMALIZATION: {"mean": Vector("f"), "std": Vector("f")},
    CALIBRATION: {"score_transformation": "b", "default_score": "f"},
    THRESHOLD: {"global_score_threshold": "f"},
    BERT: {"vocab_file": Vector(FILE)},
    SENTENCE_PIECE: {"sentence_piece_model": Vector(FILE), "vocab_file": Vector(FILE)},
    REGEX: {"delim_regex_pattern": str, "vocab_file": Vector(FILE)},
}
UNIT: Schema = {"type": "B", "options": Union(UNIT_OPTIONS)}
STATS: Schema = {"max": Vector("f"), "min": Vector("f")}
TENSOR: Schema = {
    "name": str,
    "description": str,
    "dimension_names": Vector(str),
    "content": CONTENT,
    "process_units": Vector(UNIT),
    "stats": STATS,
    "associated_files": Vector(FILE),
}
GROUP: Schema = {"name": str, "tensor_names": Vector(str)}
CUSTOM: Schema = {"name": str, "data": bytes}
SUBGRAPH: Schema = {
    "name": str,
    "description": str,
    "input_tensor_metadata": Vector(TENSOR),
    "output_tensor_metadata": Vector(TENSOR),
    "associated_files": Vector(FILE),
    "input_process_units": Vector(UNIT),
    "output_process_units": Vector(UNIT),
    "input_tensor_groups": Vector(GROUP),
    "output_tensor_groups": Vector(GROUP),
    "custom_metadata": Vector(CUSTOM),
}
MODEL: Schema = {
    "name": str,
    "description": str,
    "version": str,
    "subgraph_metadata": Vector(SUBGRAPH),
    "author": str,
    "license": str,
    "associated_files": Vector(FILE),
    "min_parser_version": str,
}

# MediaPipe's custom metadata
DETECTOR_NAME = "DETECTOR_METADATA"
FACE_DETECTOR_NAME = "FACE_DETECTOR_METADATA"
SEGMENTER_NAME = "SEGMENTER_METADATA"
DETECTOR_IDENTIFIER = b"V001"

ANCHOR: Schema = {"x_center": "f", "y_center": "f", "width": "f", "height": "f"}
DECODING: Schema = {
    "num_classes": "i",
    "num_boxes": "i",
    "num_coords": "i",
    "keypoint_coord_offset": "i",
    "num_keypoints": "i",
    "num_values_per_keypoint": "i",
    "x_scale": "f",
    "y_scale": "f",
    "w_scale": "f",
    "h_scale": "f",
    "apply_exponential_on_box_size": "?",
    "sigmoid_score": "?",
}
DETECTOR: Schema = {
    "min_parser_version": str,
    "ssd_anchors_options": {"fixed_anchors_schema": {"anchors": Vector(ANCHOR)}},
    "tensors_decoding_options": DECODING,
}
SEGMENTER: Schema = {"activation": "b", "min_parser_version": str}
