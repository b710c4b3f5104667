"""Features for text models: skip-grams and locality-sensitive hashes."""

from typing import Any

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node
from tflite2tf.limits import MOST_SKIP_GRAM_WORDS
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.op_specs import BYTE_TYPES
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.conversion import bitcast
from tflite2tf.lowering.registry import lowers
from tflite2tf.ops.features import SkipGramOptions


def _text(data: Any) -> Tensor:
    return emit.constant(data, DType.STRING)


def _true_positions(mask: Tensor) -> Tensor:
    return emit.op("Where", mask, out_shape=(None, mask.rank))


def _words(text: Tensor) -> Tensor:
    """LiteRT does not split at the first byte. If that is a space, the word after it is lost, unless it is all."""
    pieces = emit.ops("StringSplit", emit.reshape(text, [1]), _text(b" \t\n\v\f\r"), skip_empty=False)[1]
    count = emit.size(pieces, 0)
    first = emit.gather(emit.concat([pieces, _text([b""])], 0), emit.constant(0))
    follows_first_space = emit.op("Equal", first, _text(b"")) & emit.op("Equal", emit.arange(count), 1)
    pieces = emit.where(follows_first_space, emit.where(emit.op("Equal", count, 2), text, _text(b"")), pieces)
    is_word = emit.op("NotEqual", pieces, _text(b""), out_shape=(None,))
    return emit.op("GatherNd", pieces, _true_positions(is_word), out_shape=(None,))


def _patterns(options: SkipGramOptions) -> list[tuple[int, ...]]:
    """Each gram's words, as distances from its first. LiteRT lists a gram after all of those that extend it."""
    level: list[tuple[int, ...]] = [(0,)]
    found, skips = list(level), range(options.max_skip_size + 1)
    for _ in range(options.ngram_size - 1):
        if (len(found) + len(level) * len(skips)) * options.ngram_size > MOST_SKIP_GRAM_WORDS:
            raise UnsupportedError(f"{options} gives too many grams for each word")
        level = [(*gram, gram[-1] + 1 + skip) for gram in level for skip in skips]
        found += level
    return sorted(found if options.include_all_ngrams else level, key=lambda gram: (*gram, np.inf))


@lowers("SKIP_GRAM")
def _skip_gram(node: Node, x: Tensor) -> Tensor:
    longest, patterns = node.options.ngram_size, _patterns(node.options)
    if longest <= 0 or not patterns:
        return _text([])
    words = _words(emit.gather(emit.flatten(x), emit.constant(0)))
    count = emit.size(words, 0)
    # A short gram repeats its last word, which is then left out.
    distances = np.array([gram + gram[-1:] * (longest - len(gram)) for gram in patterns], np.int32)
    starts = emit.arange(emit.where(count < longest, 0, count))
    grams = _true_positions(emit.expand_dims(starts, 1) + distances[:, -1] < count)
    start, pattern = emit.ops("Unpack", emit.cast(grams, DType.INT32), num=2, axis=1)
    picked = emit.gather(words, emit.expand_dims(start, 1) + emit.gather(emit.constant(distances), pattern))
    is_new = emit.gather(emit.constant(np.diff(distances, prepend=-1) > 0), pattern)
    spaced = emit.op("Add", _text([b""] + [b" "] * (longest - 1)), picked)
    return emit.op("ReduceJoin", emit.where(is_new, spaced, _text(b"")), 1)


def _sign_bits(seeds: Tensor, x: Tensor, weights: Tensor | None) -> Tensor:
    """For each seed, whether the weighted sum is positive of the fingerprints of its bytes followed by a row's."""
    count, (rows, *row_shape) = emit.product(emit.sizes(seeds)), emit.sizes(x)
    width = emit.product([*row_shape, x.dtype.bits // 8])
    prefixes = emit.op("Tile", emit.reshape(bitcast(seeds, DType.UINT8), [count, 1, 4]), emit.vector([1, rows, 1]))
    items = emit.op("Tile", emit.reshape(bitcast(x, DType.UINT8), [1, rows, width]), emit.vector([count, 1, 1]))
    keys = emit.reshape(emit.concat([prefixes, items], 2), [count * rows, width + 4])
    fingerprints = bitcast(emit.op("Fingerprint", keys, _text(b"farmhash64")), DType.INT64)
    terms = emit.reshape(emit.cast(fingerprints, DType.FLOAT64), [count, rows])
    terms = terms if weights is None else terms * emit.cast(weights, DType.FLOAT64)
    return emit.cast(emit.reduction("Sum", terms, [1]) > 0, DType.INT32)


@lowers("LSH_PROJECTION", moves_codes=True)
def _lsh_projection(node: Node, seeds: Tensor, x: Tensor, weights: Tensor | None) -> Tensor:
    kind, source = node.options.type, node.input(1).dtype
    if kind not in ("SPARSE", "DENSE"):
        raise UnsupportedError(f"type {kind}, which LiteRT rejects")
    if source is DType.STRING or source in BYTE_TYPES:
        raise UnsupportedError(
            f"an input of {source}, whose buffer LiteRT cuts into equal parts regardless of its rows"
        )
    if any(operand is not None and operand.dtype is not DType.FLOAT32 for operand in (seeds, weights)):
        raise UnsupportedError("seeds or weights that are not float32")
    bits = _sign_bits(seeds, x, weights)
    if kind == "DENSE":
        return bits
    hashes, length = emit.sizes(seeds)
    signatures = emit.reduction("Sum", emit.reshape(bits, [hashes, length]) << (length - 1 - emit.arange(length)), [1])
    return signatures + (emit.arange(hashes) << length % 32)
