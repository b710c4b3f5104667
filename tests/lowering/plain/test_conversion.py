import itertools

import numpy as np

from tests.support.cases import check, table
from tests.support.models import feed, given, op, random

TYPES = ("float32", "float64", "float16", "int8", "uint8", "int16", "uint16", "int32", "int64", "bool", "complex64")
EXTREMES = np.float32([300, -300, 1.9, -1.9, 0, 7e4, 3e9, -3e9, 1e19, -1e19, np.inf, -np.inf, np.nan])


@table(
    [
        *(
            op("CAST", feed(2, 5, dtype=source), out=target)
            for source, target in itertools.product(TYPES, repeat=2)
            if {source, target} & {"float32", "int32"}
        ),
        *(op("CAST", given(EXTREMES), out=target) for target in ("uint8", "int8", "int16", "int32", "uint32", "int64")),
        op("ADD", feed(9, 11), op("DEQUANTIZE", random(9, 11, dtype="float16"), out="float32"), table="AddOptions"),
        op("DEQUANTIZE", feed(2, 3, dtype="float16"), out="float32"),
        op("FAKE_QUANT", feed(3, 7), min=-1.3, max=0.9, num_bits=8),
        op("FAKE_QUANT", feed(3, 7), min=0.2, max=1.5, num_bits=4),
        *(
            op("BITCAST", feed(3, 4, dtype=source), out=target)
            for source, target in [("float32", "uint32"), ("int64", "int16"), ("uint8", "int32"), ("bool", "int8")]
        ),
    ]
)
def test_conversion(case):
    check(case)
