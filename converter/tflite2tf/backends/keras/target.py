"""The steps of lowering that are Keras's own."""

import math
from collections.abc import Callable

from tflite2tf.backends.source.target import SourceTarget
from tflite2tf.errors import UnsupportedError
from tflite2tf.lowering import high_ranks
from tflite2tf.lowering.builder.scope import Primitive, Tensor


class KerasTarget(SourceTarget):
    def __init__(self) -> None:
        super().__init__("Keras")

    def rewrite_for(self, primitive: Primitive) -> Callable[[Primitive], Tensor] | None:
        if primitive.op == "NextAfter":
            return _just_below
        return super().rewrite_for(primitive) or high_ranks.rewrite_for(primitive)

    def check(self, primitive: Primitive) -> None:
        high_ranks.require_rank_fits(primitive)


def _just_below(primitive: Primitive) -> Tensor:
    """Returns the next float32 below a positive one, which is all that the lowerings ask of `NextAfter`."""
    if primitive.inputs[1].known() != -math.inf:
        raise UnsupportedError("keras.ops has nothing for TensorFlow's NextAfter")
    return primitive.inputs[0] * (1 - 2**-24)
