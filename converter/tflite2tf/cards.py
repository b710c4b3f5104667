"""A model's card: what it takes to feed the model a photo or a sound, and to read its answer, without the op graph.

An export carries its card in its record, so that it can be run without the original.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from tflite2tf_schema.metadata import TensorMetadata


class AnchorDecoding(NamedTuple):
    """How offsets from anchors become boxes, as MediaPipe's DETECTOR_METADATA says."""

    anchors: str  # all x, then all y, widths and heights, as float32, compressed by zlib, in base64
    scales: tuple[float, ...]  # that divide the offsets of those four
    is_exponential: bool = False  # a size is given by its logarithm
    has_logits: bool = False  # in place of scores
    keypoint_starts: tuple[int, ...] = ()  # among a box's numbers


class YoloDecoding(NamedTuple):
    """What the predictions of one of Ultralytics' models hold."""

    is_final: bool = False  # the model has chosen among its boxes
    keypoint_shape: tuple[int, ...] = ()
    is_body: bool = False  # the keypoints are COCO's, of a person


class Port(NamedTuple):
    """An input or an output."""

    dtype: str
    shape: tuple[int | None, ...] | None
    tensor: str = ""  # what the export calls it
    aliases: tuple[str, ...] = ()
    # The type, scale and zero point of the codes that the file has here, also where an export has floats for them.
    codes: tuple[str, float, int] | None = None
    default_shape: tuple[int, ...] = ()  # the file's, where some sizes are free
    channels_first: bool = False  # an option has moved them
    metadata: TensorMetadata = TensorMetadata()
    labels: tuple[str, ...] = ()
    # "state"; among detections "boxes", "classes", "scores" or "count"; of YOLO "predictions" or masks' "prototypes"
    role: str = ""
    class_count: int = 0  # of a detector
    initial: Any = None  # of state: a number that fills it, or nested lists
    rows_per_box: int = 1  # of a detector that reports several classes for each box
    curves: tuple[tuple[float, ...], ...] = ()  # that calibrate each class's score
    problems: tuple[str, ...] = ()  # with the packed files that should have given its labels or curves
    anchors: AnchorDecoding | None = None  # of boxes that the app decodes
    yolo: YoloDecoding | None = None  # of predictions

    def label(self, number: int) -> str:
        return self.labels[number] if 0 <= number < len(self.labels) else ""


_DECODINGS: dict[str, Any] = {"anchors": AnchorDecoding, "yolo": YoloDecoding}


def is_normalized_by_the_app(port: Port) -> bool:
    """Returns whether a photo's pixels go through the metadata's mean and deviation on their way to this input.

    MediaPipe hands a uint8 input the pixels as they are. An int8 input gets them less 128, unless the metadata asks for
    something else that its codes can hold: a mean of 0 and a deviation of 1 is often written just to say "as they are".
    """
    mean, std = port.metadata.mean, port.metadata.std
    if not mean or not std or 0 in std:
        return False
    if port.codes is None:
        return "float" in port.dtype
    code_type, scale, zero_point = port.codes
    if code_type != "int8":
        return code_type != "uint8"
    moments = list(zip(mean * 4, std * 4))  # either may have one number for all channels
    black, white = ([(pixel - m) / s / scale + zero_point + 128 for m, s in moments] for pixel in (0, 255))
    is_plain = all(abs(code) <= 1.5 for code in black) and all(abs(code - 255) <= 1.5 for code in white)
    return not is_plain and all(-64 < code < 255 + 64 for code in (*black, *white))


class Ports(NamedTuple):
    inputs: dict[str, Port]
    outputs: dict[str, Port]


Card: TypeAlias = dict[str, Ports]  # by signature


def plain_shape(shape: Sequence[object] | None) -> tuple[int | None, ...] | None:
    """Returns the shape, with None for each size that is no number."""
    return None if shape is None else tuple(size if isinstance(size, int) else None for size in shape)


def card_to_json(card: Card) -> dict[str, Any]:
    """Returns it in dicts and lists, without the fields that have their defaults."""

    def fields(port: Port) -> dict[str, Any]:
        metadata = _changed(port.metadata._replace(description=""))
        changed = _changed(port._replace(metadata=TensorMetadata()))
        changed |= {name: changed[name]._asdict() for name in _DECODINGS if name in changed}
        return changed | ({"metadata": metadata} if metadata else {})

    return {key: [{name: fields(port) for name, port in side.items()} for side in ports] for key, ports in card.items()}


def _changed(fields: Port | TensorMetadata) -> dict[str, Any]:
    return {name: value for name, value in fields._asdict().items() if value != fields._field_defaults.get(name, ...)}


def card_from_json(document: Mapping[str, Any]) -> Card:
    """Raises TypeError or the like if it is no card."""

    def port(fields: dict[str, Any]) -> Port:
        metadata = TensorMetadata(**_known(fields.get("metadata", {}), TensorMetadata._fields))
        kinds = {name: kind for name, kind in _DECODINGS.items() if name in fields}
        decodings = {name: kind(**_known(fields[name], kind._fields)) for name, kind in kinds.items()}
        return Port(**_known(fields, Port._fields))._replace(metadata=metadata, **decodings)

    return {
        key: Ports(*({name: port(fields) for name, fields in side.items()} for side in sides))
        for key, sides in document.items()
    }


def _known(fields: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """Returns the fields of these names. A later release may write more."""
    return {name: _tuples(value) for name, value in fields.items() if name in names}


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def annotated(actual: Card, recorded: Card) -> Card:
    """Returns what a runtime finds in an export, with what the card adds. The export may have been edited since."""
    if len(actual) == len(recorded) == 1:  # Keras and ONNX have no key for their signature
        actual = dict(zip(recorded, actual.values()))
    return {
        key: Ports(*map(_annotated_side, ports, recorded[key])) if key in recorded else ports
        for key, ports in actual.items()
    }


def _annotated_side(actual: dict[str, Port], recorded: dict[str, Port]) -> dict[str, Port]:
    if len(actual) == len(recorded) and actual.keys() != recorded.keys():  # the format has made the names legal
        actual = dict(zip(recorded, actual.values()))
    merged = {}
    for name in dict.fromkeys([*(name for name in recorded if name in actual), *actual]):
        port = actual[name]
        known = recorded.get(name)
        if known is not None and _agree(port.shape, known.shape):
            shape = known.shape if port.shape is None else port.shape
            port = known._replace(dtype=port.dtype, shape=shape, tensor=port.tensor, role=port.role or known.role)
        merged[name] = port
    return merged


def _agree(first: tuple[int | None, ...] | None, second: tuple[int | None, ...] | None) -> bool:
    if first is None or second is None:
        return True
    return len(first) == len(second) and all(a is None or b is None or a == b for a, b in zip(first, second))
