"""Random numbers. TensorFlow's random ops have the same Philox generator as LiteRT's, and take the same seeds."""

import math
from typing import Any

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.conversion import bitcast
from tflite2tf.lowering.registry import WIDE_INTEGERS, lowers


def _seeds(node: Node) -> dict[str, Any]:
    """LiteRT keeps them as int32."""
    return {name: (seed + 2**31) % 2**32 - 2**31 for name, seed in node.options._asdict().items()}


@lowers("RANDOM_UNIFORM RANDOM_STANDARD_NORMAL")
def _draw(node: Node, shape: Tensor) -> Tensor:
    return emit.op(node.op.title().replace("_", ""), shape, dtype=DType.FLOAT32, **_seeds(node))


@lowers("MULTINOMIAL", WIDE_INTEGERS)
def _multinomial(node: Node, logits: Tensor, count: Tensor) -> Tensor:
    """With seeds it is spelled out, because what TensorFlow's own op draws depends on its number of threads."""
    seeds, dtype = _seeds(node), node.output.dtype
    if not any(seeds.values()):
        return emit.op("Multinomial", logits, emit.scalar(count), output_dtype=dtype)
    logits = emit.cast(emit.where(emit.op("IsFinite", logits), logits, -math.inf), DType.FLOAT64)
    peak = emit.maximum(emit.reduction("Max", logits, [1], keep_dims=True), float(np.finfo(np.float32).min))
    cumulative = emit.op("Cumsum", emit.op("Exp", logits - peak), 1)
    rows, samples = emit.size(logits, 0), emit.element(count, 0)
    # Drawing this many moves the generator as far as LiteRT's moves in one call.
    drawn = emit.vector([rows * ((samples + 3) // 4 * 8)])
    uniform = emit.slice_(emit.op("RandomUniform", drawn, dtype=DType.FLOAT64, **seeds), [0], [rows * samples])
    targets = emit.reshape(uniform, [rows, samples]) * emit.reduction("Max", cumulative, [1], keep_dims=True)
    return emit.op("UpperBound", cumulative, targets, out_type=dtype)


def _halves(x: Tensor) -> list[Tensor]:
    """The low and high 32 bits of a uint64."""
    return [emit.cast(x, DType.UINT32), emit.cast(x >> 32, DType.UINT32)]


def _xor(a: Tensor, b: Tensor | int) -> Tensor:
    return emit.op("BitwiseXor", a, b)


def _threefry(key: list[Tensor], counter: list[Tensor]) -> list[Tensor]:
    """Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3")."""
    schedule = [*key, _xor(_xor(*key), 0x1BD11BDA)]
    a, b = counter[0] + key[0], counter[1] + key[1]
    for group in range(1, 6):
        for rotation in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            a = a + b
            b = _xor((b << rotation) | (b >> 32 - rotation), a)
        a, b = a + schedule[group % 3], b + (schedule[(group + 1) % 3] + group)
    return [a, b]


def _philox(key: list[Tensor], words: list[Tensor]) -> list[Tensor]:
    """Philox-4x32 with 10 rounds, from the same paper."""
    for _ in range(10):
        low_a, high_a = _halves(emit.cast(words[0], DType.UINT64) * 0xD2511F53)
        low_b, high_b = _halves(emit.cast(words[2], DType.UINT64) * 0xCD9E8D57)
        words = [_xor(_xor(high_b, words[1]), key[0]), low_b, _xor(_xor(high_a, words[3]), key[1]), low_a]
        key = [key[0] + 0x9E3779B9, key[1] + 0xBB67AE85]
    return words


@lowers("STABLEHLO_RNG_BIT_GENERATOR")
def _generate_bits(node: Node, state: Tensor) -> list[Tensor]:
    algorithm, dtype, shape = node.options.algorithm, node.outputs[1].dtype, node.outputs[1].shape
    if algorithm not in ("DEFAULT", "PHILOX", "THREEFRY"):
        raise UnsupportedError(f"algorithm {algorithm} is not in the schema")
    if (
        state.dtype is not DType.UINT64
        or not dtype
        or not dtype.is_integer
        or dtype.bits < 32
        or not dims.is_static(shape)
    ):
        raise UnsupportedError(f"no lowering from a state of {state.dtype} to {dtype}")
    count = emit.product([*shape, dtype.bits // 32])
    blocks = -(-count // (2 if algorithm == "THREEFRY" else 4))
    length = emit.size(state, 0)
    # A state of two numbers has its key stand in for the third, which is the high half of Philox's counter.
    key, counter, high = (emit.gather(state, emit.op("Identity", index % length, out_shape=())) for index in range(3))
    counters = _halves(counter + emit.cast(emit.arange(blocks), DType.UINT64))
    words = (
        _threefry(_halves(key), counters)
        if algorithm == "THREEFRY"
        else _philox(_halves(key), counters + _halves(high))
    )
    stream = emit.slice_(emit.flatten(emit.op("Pack", words, axis=1)), [0], [count])
    bits = bitcast(emit.reshape(stream, [*shape, 2] if dtype.bits == 64 else shape), dtype)
    return [emit.where(emit.op("Equal", emit.arange(length), 1), counter + blocks, state), bits]
