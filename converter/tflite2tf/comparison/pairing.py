"""Which tensors of two models stand for each other. Whoever compares them knows that, and passes it in."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from tflite2tf.ir import Array, Value
from tflite2tf.runtimes.session import Tensor, Tensors


class Output(NamedTuple):
    """The key of an output among the first model's tensors, where an input may have the same name."""

    name: str


# Gets a value of the second model, the first model's tensors for each part of a batch, and the batch's rows.
# Returns what the value should hold, in its own layout and type, or None if the first model does not tell.
Expectation: TypeAlias = Callable[[Value, Sequence[Tensors], int | None], Array | None]


class Pairing(NamedTuple):
    """One signature of the second model, and how its values follow from the first model's tensors."""

    first_key: str  # the first model's signature
    first_tensors: Collection[Tensor]  # the inner ones that `expected` needs; it always gets the feeds and the outputs
    inputs: Mapping[str, Value]
    outputs: Mapping[str, Value]
    inner: Sequence[Value]
    expected: Expectation
