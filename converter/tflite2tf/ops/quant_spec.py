"""FULLY_CONNECTED's `quant_spec` option, a FlexBuffer map that names a kernel of its own.

LiteRT has two. Both multiply 4-bit activations by 2-bit weights that have a scale for each output channel.
"""

import math
import struct
from typing import NamedTuple

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Node
from tflite2tf.ops.custom_options import flexbuffer_map
from tflite2tf.text.quoting import quoted

# The "centered" one has weights of -1.5, -0.5, 0.5 and 1.5, though its tensor gives the zero point as 0.
_ZERO_POINTS = {"cint2_fp32_int4_e8m0_drq": -0.5, "int2_fp32_int4_e8m0_drq": 0.0}


class QuantSpec(NamedTuple):
    spec: str = ""
    act_dilation: float = math.nan  # a block's greatest activation may reach 7 steps and this many more

    @property
    def zero_point(self) -> float:
        """Of the weights."""
        return _ZERO_POINTS[self.spec]


def quant_spec_of(node: Node) -> QuantSpec | None:
    """None for an operator that names none. Raises UnsupportedError for one that LiteRT does not run."""
    data = getattr(node.options, "quant_spec", b"")
    if not data:
        return None
    try:
        spec: QuantSpec = flexbuffer_map(QuantSpec)(data)
    except (ValueError, LookupError, TypeError, struct.error) as error:
        raise UnsupportedError("its quant_spec cannot be read") from error
    if spec.spec not in _ZERO_POINTS:
        raise UnsupportedError(f"quant_spec {quoted(spec.spec)} is not supported")
    if not 0 <= spec.act_dilation < math.inf:
        raise UnsupportedError("its quant_spec needs an act_dilation that is finite and not negative")
    return spec
