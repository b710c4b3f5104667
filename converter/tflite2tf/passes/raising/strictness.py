"""How closely a layer must agree with a chain on extreme inputs, for the one to stand for the other."""

from typing import NamedTuple

from tflite2tf.ir import Model


class Strictness(NamedTuple):
    # The highest number that a mask may put into attention scores. The layer gives a masked source no weight. So does
    # this, unless scores are of its own size.
    hiding_fill: float = -1e9
    # Adding this rounds such scores away, so that a target with only masked sources weighs them as the layer does.
    absorbing_fill: float = -1e17
    # Whether an activation must agree where a step of its chain overflows, and where it is rounded near zero.
    checks_tails: bool = True


def strictness_of(model: Model) -> Strictness:
    if model.is_raised_as_in_format_2:
        return Strictness(hiding_fill=-1e4, absorbing_fill=-1e9, checks_tails=False)
    return Strictness()
