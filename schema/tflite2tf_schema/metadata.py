"""What the flatbuffer that a model stores as TFLITE_METADATA says, in plain values."""

from typing import NamedTuple

NAME = "TFLITE_METADATA"
ANCHOR_OFFSETS = "anchor offsets"


class TensorMetadata(NamedTuple):
    name: str = ""
    description: str = ""
    content: str = ""  # "image", "audio", "boxes", or ANCHOR_OFFSETS for boxes that the app has yet to decode
    color: str = ""
    sample_rate: int = 0
    channels: int = 0  # of audio
    box: tuple[str, ...] = ()  # what a box's four numbers are
    box_in_pixels: bool = False  # and not as shares of the image's size
    mean: tuple[float, ...] = ()  # one, or one for each channel
    std: tuple[float, ...] = ()
    min: tuple[float, ...] = ()
    max: tuple[float, ...] = ()
    threshold: float | None = None  # lower scores are to be dropped
    tokenizer: str = ""
    axes: tuple[str, ...] = ()
    files: tuple[tuple[str, str], ...] = ()  # the kind and the name of each
    calibration: str = ""  # what is done to a score before its class's curve; empty if there are no curves
    default_score: float = 0  # of a class without a curve
    activation: str = ""  # that the app applies to a segmenter's output

    def file(self, *kinds: str) -> str | None:
        """Further ones of a kind are translations."""
        return next((name for kind, name in self.files if kind in kinds), None)


class ModelMetadata(NamedTuple):
    """`inputs` and `outputs` are in the order of the first subgraph's."""

    name: str = ""
    description: str = ""
    version: str = ""
    author: str = ""
    license: str = ""
    tokenizer: str = ""  # that makes all of the inputs
    inputs: tuple[TensorMetadata, ...] = ()
    outputs: tuple[TensorMetadata, ...] = ()
