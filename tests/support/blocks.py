"""Weights that are quantized in blocks of a `block_shape`, and the options that name a `quant_spec`."""

import numpy as np
from flatbuffers import flexbuffers

from tests.support.models import random
from tflite2tf.ir import DType

BLOCK_TYPES = ("int2", "int4", "uint4", "int8", "uint8", "int16")


def in_blocks(rng, dtype, shape, block, scales="float32", zero_points=None, shared_scales=(), shared_zero_points=()):
    """Random weights of about unit size. `shared_*` list the axes along which one entry serves all blocks."""
    counts, (low, high) = [-(-size // step) for size, step in zip(shape, block)], DType(dtype).limits

    def entries(shared, dtype, low, high):
        return random(
            *(1 if i in shared else n for i, n in enumerate(counts)), dtype=dtype, low=low, high=high, rng=rng
        )

    scale = entries(shared_scales, scales, 0.5 / (high - low), 2 / (high - low))
    offsets = zero_points and entries(shared_zero_points, zero_points, max(low, -100), min(high, 100))
    return random(*shape, dtype=dtype, rng=rng, blocks=(scale, tuple(block), offsets))


def quant_spec(name="cint2_fp32_int4_e8m0_drq", **entries):
    return np.frombuffer(bytes(flexbuffers.Dumps({"spec": name, **entries})), np.uint8).tolist()
