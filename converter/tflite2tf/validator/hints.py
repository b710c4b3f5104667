"""Other ranges of input to try, where plain noise leaves operators unexercised. The likeliest come first."""

from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import TypeAlias

import numpy as np

from tflite2tf.ir import DType, Graph, Model, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Axes
from tflite2tf.quantization.ranges import real_range
from tflite2tf.validator.inputs import takes_real_numbers
from tflite2tf_schema import metadata
from tflite2tf_schema.metadata_reading import input_ranges

Range: TypeAlias = tuple[float, float]

_MOST_CONSTANTS = 6
_WIDER = [(-8.0, 8.0), (-64.0, 64.0)]
_POWERS_OF_TEN = [(sign * 10.0**power, sign * 10.0 ** (power + 1)) for power in range(6) for sign in (1, -1)]
_ONE_SIDED = [(-1.0, 0.0), (0.0, 255.0), (-0.01, 0.01), *_POWERS_OF_TEN]


def trial_ranges(model: Model, graph: Graph, stuck: Iterable[Node]) -> Iterator[dict[Value, Range]]:
    """Yields trials, each with a range of real numbers to draw from for some of the inputs."""
    reals = [value for value in graph.inputs if takes_real_numbers(value)]
    integers = [value for value in graph.inputs if value.dtype and value.dtype.is_integer and value not in reals]
    thresholds = list(islice(_constants_before(stuck), _MOST_CONSTANTS))
    near = [found for _, number in thresholds for found in _around(number)]
    ranges = [*_WIDER[:1], *_declared(model, graph), *near, *_WIDER[1:], *_ONE_SIDED]
    ranges = list(dict.fromkeys((min(pair), max(pair)) for pair in ranges if np.isfinite(pair).all()))
    # Other integers may be sizes or indices, which LiteRT does not always check; they only follow a comparison.
    compared = [number for node, number in thresholds if node.output.dtype is DType.BOOL]
    beside_compared = [float(round(number) + step) for number in compared for step in (0, 1, -1)]
    yield from ({value: (number, number)} for number in beside_compared for value in integers)
    if reals:
        yield from (dict.fromkeys(reals, pair) for pair in ranges)
    if len(reals) > 1:
        yield from ({value: pair} for pair in ranges for value in reals)


def _constants_before(nodes: Iterable[Node]) -> Iterator[tuple[Node, float]]:
    """Yields what the values that reach these operators were shifted by or compared with, the nearest first."""
    pending = list(nodes)
    seen = set(pending)
    numbers: set[float] = set()
    for node in pending:
        inner = (inner for graph in node.graphs for inner in graph.nodes if inner.outputs)
        tests = [test for test in inner if test.graphs or test.output.dtype is DType.BOOL]
        for earlier in (*(value.producer for value in node.operands), *tests):
            if earlier is not None and earlier not in seen:
                seen.add(earlier)
                pending.append(earlier)
        if traits_of(node).axes in (Axes.BROADCASTING, Axes.ALIGNED):
            for number in (number for value in node.operands for number in _extremes(value)):
                if number not in numbers and (1e-3 < abs(number) < 1e8 or node.output.dtype is DType.BOOL):
                    numbers.add(number)
                    yield node, number


def _extremes(value: Value) -> list[float]:
    data = value.constant.numpy() if value.constant else None
    if data is None or not data.size or data.dtype.kind not in "fiu":
        return []
    if value.quantization and value.is_quantized:
        data = value.quantization.dequantize(data)
    return [float(number) for number in (data.max(), data.min()) if np.isfinite(number)]


def _around(number: float) -> list[Range]:
    """Returns ranges above and below it and its negative, as `x + 2` and `x - 2` turn at opposite places."""
    width = max(abs(number), 1)
    return [(center, center + side * width) for center in (number, -number) for side in (1, -1)]


def _declared(model: Model, graph: Graph) -> Iterator[Range]:
    """Yields the ranges that the metadata and the scales give, and parts of them, as noise over a whole one is grey."""
    if metadata.NAME in model.metadata:
        yield from input_ranges(model.metadata[metadata.NAME].numpy().tobytes())
    quantizers = [node.output for node in graph.nodes if node.op == "QUANTIZE" and node.input(0) in graph.inputs]
    for value in (*graph.inputs, *quantizers):
        low, high, step = real_range(value)
        if step:
            marks = np.linspace(low, high, 5).tolist()
            yield from [(low, high), *pairwise(marks), (-8 * step, 8 * step)]
