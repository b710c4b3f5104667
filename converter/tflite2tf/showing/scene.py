"""All that a picture is drawn from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tflite2tf.cards import Port
from tflite2tf.inputs.fitting import Frame
from tflite2tf.ir import Array
from tflite2tf.showing.findings import Detection


@dataclass(frozen=True, eq=False)
class Scene:
    frame: Frame | None  # None if the model was fed no photo
    photos: Sequence[Path]  # that one, and any others that it was fed
    black_and_white: Array | None  # what the input got for those
    outputs: Mapping[str, Array]  # in real numbers, of the first call
    ports: Mapping[str, Port]
    detections: Sequence[Detection] | None
    best_classes: Sequence[tuple[str, int, float | None]] | None  # a classifier's labels, numbers and scores

    def __repr__(self) -> str:
        return "<Scene>"
