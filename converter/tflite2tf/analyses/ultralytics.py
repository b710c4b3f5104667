"""What Ultralytics packs into its exports: the task and the classes' names, as JSON or as a Python literal."""

import ast
import json
import re
from collections.abc import Mapping
from typing import Any

from tflite2tf.cards import Port, YoloDecoding
from tflite2tf.errors import UsageError
from tflite2tf.ir.dims import format_shape
from tflite2tf.text.quoting import quoted

_MOST_BYTES = 2**20
_TASKS = ("detect", "segment", "pose")
_BODY_KEYPOINTS = 17  # COCO's


def read_facts(contents: bytes) -> dict[str, Any] | None:
    """Returns the file's fields, with the names as a tuple; or None if it is not Ultralytics'."""
    text = contents[:_MOST_BYTES].decode("utf-8-sig", errors="replace").strip()
    for parse in (json.loads, ast.literal_eval):
        try:
            facts = parse(text)
            names = facts["names"]
            by_number = {int(number): name for number, name in names.items()} if isinstance(names, dict) else names
            labels = tuple(str(by_number[number]) for number in range(len(names)))
            if labels and isinstance(facts["task"], str) and isinstance(names, dict | list) and "imgsz" in facts:
                return {**facts, "names": labels}
        except (ValueError, SyntaxError, TypeError, LookupError, ArithmeticError, RecursionError, MemoryError):
            continue
    return None


def with_yolo_roles(outputs: Mapping[str, Port], image: Port, facts: Mapping[str, Any]) -> dict[str, Port]:
    """Returns a detector's outputs with their roles. Raises UsageError, with the cause, if they cannot be decoded."""
    task, labels = facts["task"], facts["names"]
    if task not in _TASKS:
        raise UsageError(f"its task is {quoted(task)}, and only {', '.join(_TASKS)} are decoded")
    if re.search(r"(?i)\brt-?detr", f"{facts.get('head')} {str(facts.get('description')).partition(' model')[0]}"):
        raise UsageError("it is an RT-DETR, and only YOLO's outputs are decoded")
    by_rank = {len(port.shape or ()): name for name, port in outputs.items()}
    shapes = " and ".join(format_shape(port.shape) for port in outputs.values())
    misfit = UsageError(f"it says {quoted(task)} with {len(labels)} classes, which does not fit {shapes}")
    if by_rank.keys() != ({3, 4} if task == "segment" else {3}) or len(by_rank) != len(outputs):
        raise misfit
    described = {}
    decoding = YoloDecoding()
    extras = 0  # numbers after the scores
    if task == "segment":
        prototypes = outputs[by_rank[4]]
        is_first = prototypes.channels_first or _has_channels_first_in_the_file(image)
        described[by_rank[4]] = prototypes._replace(role="prototypes", channels_first=is_first)
        extras = (prototypes.shape or ())[1 if is_first else 3] or 0
    elif task == "pose":
        count, values = _keypoint_shape(facts)
        extras = count * values
        decoding = YoloDecoding(keypoint_shape=(count, values), is_body=count == _BODY_KEYPOINTS and "person" in labels)
    predictions = outputs[by_rank[3]]
    _, rows, columns = predictions.shape or ()
    has_columns = rows == 4 + len(labels) + extras
    if not has_columns and columns != 6 + extras:
        raise misfit
    is_final = not has_columns or (columns == 6 + extras and _says_final(facts))
    decoding = decoding._replace(is_final=is_final)
    predictions = predictions._replace(role="predictions", labels=labels, class_count=len(labels), yolo=decoding)
    return {name: described.get(name, predictions) for name in outputs}


def _has_channels_first_in_the_file(image: Port) -> bool:
    shape = image.shape or ()
    return len(shape) == 4 and shape[1] in (1, 3) and not image.channels_first


def _keypoint_shape(facts: Mapping[str, Any]) -> tuple[int, int]:
    match facts.get("kpt_shape"):
        case [int(count), int(values)] if count > 0 and values in (2, 3):
            return count, values
    raise UsageError("it has no kpt_shape")


def _says_final(facts: Mapping[str, Any]) -> bool:
    arguments = facts.get("args")
    return bool(facts.get("end2end") or (isinstance(arguments, dict) and arguments.get("nms")))
