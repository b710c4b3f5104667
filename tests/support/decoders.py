"""The parts of a language model, in the spellings of several converters."""

import numpy as np

from tests.support.layer_cases import reshape
from tests.support.models import constant, feed, given, op, random

HEADS, GROUPS, DEPTH, TARGETS, SOURCES = 6, 2, 4, 3, 5
SHARING = HEADS // GROUPS
SWAP = [0, 2, 1, 3]


def add(a, b):
    return op("ADD", a, b)


def mul(a, b):
    return op("MUL", a, b)


def concat(*parts, axis=-1):
    return op("CONCATENATION", *parts, axis=axis)


def swapped(x):
    return op("TRANSPOSE", x, SWAP)


def softmax(x):
    return op("SOFTMAX", x, beta=1.0)


def columns(x, start, stop, step=1):
    """`x[..., start:stop:step]` of a tensor with four axes."""
    return op("STRIDED_SLICE", x, [0, 0, 0, start], [0, 0, 0, stop], [1, 1, 1, step], begin_mask=7, end_mask=7)


def waves(*shape):
    angles = feed(*shape)
    return op("COS", angles), op("SIN", angles)


def rotate_half(x, cos, sin, sign=-1.0):
    """As Hugging Face's Llama does, with tables as wide as the input."""
    turned = concat(mul(columns(x, DEPTH // 2, DEPTH), sign), columns(x, 0, DEPTH // 2))
    return add(mul(x, cos), mul(turned, sin))


def turned_pairs(a, b, cos, sin):
    return op("SUB", mul(a, cos), mul(sin, b)), add(mul(a, sin), mul(cos, b))


def stacked_queries(query, key, value, mask, targets=TARGETS, scale=0.5):
    """As litert-torch does: heads that share a key count as further rows, and the value has its positions last."""
    rows = reshape(mul(query, scale), 1, GROUPS, SHARING * targets, DEPTH)
    scores = add(op("BATCH_MATMUL", rows, key, adj_y=True), concat(*[mask] * SHARING, axis=2))
    return reshape(op("BATCH_MATMUL", softmax(scores), value, adj_y=True), 1, HEADS, targets, DEPTH)


def decoder(layers=2, vocabulary=11, width=8, hidden=10):
    """The step of a Llama that takes one token, as litert-torch exports it. Gives the logits and the caches."""

    def dense(x, units, inputs):
        return op("FULLY_CONNECTED", x, random(units, inputs, low=-0.5, high=0.5), None, keep_num_dims=True)

    def norm(x):
        mean = op("MEAN", mul(x, x), [2], keep_dims=True)
        return mul(mul(x, op("RSQRT", add(mean, 1e-6))), random(width))

    tokens = given([[7]], name="tokens")
    position = given([2], name="position")
    mask = given(np.float32([[[[0, 0, 0, -1e38, -1e38]]]]), name="mask")
    table = random(vocabulary, width, name="table")
    x = reshape(op("EMBEDDING_LOOKUP", reshape(tokens, 1), table, out="float32"), 1, 1, width)
    angles = mul(op("CAST", reshape(position, 1, 1, 1), out="float32"), [1.0, 0.01])
    cos, sin = (op(name, concat(angles, angles)) for name in ("COS", "SIN"))
    start = op("RESHAPE", position, constant([], "int32"))
    caches = []
    for _ in range(layers):
        h = norm(x)
        query = rotate_half(reshape(dense(h, HEADS * DEPTH, width), 1, HEADS, 1, DEPTH), cos, sin)
        key = rotate_half(reshape(dense(h, GROUPS * DEPTH, width), 1, GROUPS, 1, DEPTH), cos, sin)
        value = reshape(dense(h, GROUPS * DEPTH, width), 1, GROUPS, DEPTH, 1)
        keys = updated(feed(1, GROUPS, SOURCES, DEPTH), key, 0, 0, start, 0)
        values = updated(feed(1, GROUPS, DEPTH, SOURCES), value, 0, 0, 0, start)
        attended = stacked_queries(query, keys, values, mask, targets=1)
        x = add(x, dense(reshape(attended, 1, HEADS * DEPTH), width, HEADS * DEPTH))
        h = norm(x)
        gate = dense(h, hidden, width)
        x = add(x, dense(mul(mul(gate, op("LOGISTIC", gate)), dense(h, hidden, width)), width, hidden))
        caches += [keys, values]
    return [op("FULLY_CONNECTED", norm(x), table, None, keep_num_dims=True), *caches]


def updated(cache, entries, *start):
    return op("DYNAMIC_UPDATE_SLICE", cache, entries, op("PACK", *start, values_count=len(start)))
