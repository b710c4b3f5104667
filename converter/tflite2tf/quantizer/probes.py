"""What the worker that calibrates is told of a subgraph. Tensors go by their index in the model that it gets."""

from typing import NamedTuple

from tflite2tf.quantization.statistics import Slide


class Nested(NamedTuple):
    """A WHILE or an IF."""

    op: str
    operands: list[int]
    probes: list[int]  # of its subgraphs


class Probe(NamedTuple):
    model: int  # the signatures share one, as they share their state; each subgraph that they call has its own
    subgraph: int
    inputs: list[int]
    outputs: list[int]  # only if another probe needs them
    tensors: dict[int, int]  # the number of channels of each that is watched
    layers: list[tuple[int, int, int, tuple[Slide, ...], bool]]  # each one's input, and what `PatchWatcher` takes
    nested: list[Nested]


class Stretch(NamedTuple):
    """Some operators, written as a model. The worker holds the tensors between stretches under numbers of their own."""

    inputs: dict[int, int]  # the index of each held tensor that it reads
    outputs: dict[int, int]  # and of each that is held from now on
    dropped: list[int]  # those that are no longer held afterward
    watched: list[int]
