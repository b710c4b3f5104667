"""What the expressions of `models.py` are made of."""

import itertools
from dataclasses import dataclass, field, replace

import numpy as np

_ORDER = itertools.count()


@dataclass(eq=False)
class Tensor:
    dtype: str = "float32"
    shape: tuple = ()
    data: np.ndarray | None = None
    role: str = "result"  # or "input", "constant", "variable"
    scale: object = None
    zero_point: object = 0
    axis: int = 0
    dynamic: tuple = ()  # the axes that `shape_signature` marks
    name: str | bytes | None = None
    fields: dict = field(default_factory=dict)  # set on the flatbuffer's table as they are
    blocks: tuple | None = None  # the scales' tensor, the block size or shape, and perhaps the zero points' tensor
    producer: "Op | None" = None
    order: int = field(default_factory=_ORDER.__next__)

    def but(self, **changes):
        return replace(self, **changes)

    def quantized(self, scale, zero_point=0, axis=0):
        return self.but(scale=scale, zero_point=zero_point, axis=axis)


@dataclass(eq=False)
class Op:
    name: str
    inputs: list
    outputs: list
    options: dict
    table: str | None
    custom_options: bytes | None
    intermediates: tuple
    version: int
    order: int = field(default_factory=_ORDER.__next__)


@dataclass(eq=False)
class Subgraph:
    """Pass one as the value of an option such as `body_subgraph_index`. `effects` are ops that return nothing."""

    outputs: list
    inputs: list | None = None  # by default, the fed tensors in the order of their making
    effects: tuple = ()
