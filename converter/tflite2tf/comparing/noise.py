"""Seeded random inputs that two models both accept."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from tflite2tf.cards import Port
from tflite2tf.comparing.feeding import Call, Round, handed_over
from tflite2tf.comparing.pairs import Pairs
from tflite2tf.errors import LimitError
from tflite2tf.ir import DType, Graph, Quantization, Shape, Value, dims
from tflite2tf.limits import SAMPLED_ELEMENTS
from tflite2tf.runtimes.session import Named
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.text.quoting import quoted
from tflite2tf.validator.exploration import computed_elements
from tflite2tf.validator.inputs import INTEGER_STYLES, InputPlan, sample, trial_shapes

_ROUNDS = 3
_CALLS = 3  # in a round, so that state counts
_MOST_ELEMENTS = 10**7  # that a call computes; a larger model gets one round


class Noise:
    def __init__(self, signatures: Sequence[Pairs], seed: int) -> None:
        self._signatures = signatures
        self._seed = seed
        self.notes: dict[str, None] = {}

    def rounds(self) -> Iterator[Round]:
        for pairs in self._signatures:
            source = _Source(pairs)
            plan = source.accepted_plan(self._seed)
            if plan is None:
                where = f"In {quoted(pairs.keys[0])}, " if len(self._signatures) > 1 else ""
                self.notes[f"{where}{source.refusal}"] = None
                continue
            rng = np.random.default_rng(self._seed)
            for _ in range(_ROUNDS if source.is_cheap else 1):
                yield Round(pairs, filter(None, (source.call(plan, rng, number) for number in range(_CALLS))))


class _Inputs:
    """One model's inputs as values. Where there is an op graph, it also tells the bounds of indices."""

    def __init__(self, pairs: Pairs, side: int) -> None:
        model, key = pairs.sides[side].model, pairs.keys[side]
        self.ports = pairs.input_ports[side]
        if model is not None and pairs.sides[side].is_file:
            self.values = model.signatures[key].inputs
            self.graph = model.signatures[key].graph
        else:
            self.values = {name: _value_of(port) for name, port in self.ports.items()}
            self.graph = Graph(inputs=list(self.values.values()))

    def feeds(self, plan: InputPlan, rng: np.random.Generator, number: int) -> Named:
        own = plan._replace(shapes={value: shape for value, shape in plan.shapes.items() if value in self.graph.inputs})
        arrays = sample(self.graph, own, rng, number)
        return {name: arrays[value] for name, value in self.values.items() if value in arrays}


class _Source:
    """Draws the inputs for the model that says most of their ranges, and hands them over to the other."""

    def __init__(self, pairs: Pairs) -> None:
        self._pairs = pairs
        self._inputs = _Inputs(pairs, 0), _Inputs(pairs, 1)
        ranks = [
            (sum(value.is_quantized for value in inputs.values.values()), side.is_file)
            for inputs, side in zip(self._inputs, pairs.sides)
        ]
        self._giver = int(ranks[1] > ranks[0])
        self.refusal = ""
        self.is_cheap = all(computed_elements(inputs.graph) < _MOST_ELEMENTS for inputs in self._inputs)

    def accepted_plan(self, seed: int) -> InputPlan | None:
        shapes = self._shapes()
        has_integers = any(value.dtype and value.dtype.is_integer for value in shapes)
        styles = INTEGER_STYLES if has_integers else INTEGER_STYLES[:1]
        plans = (InputPlan(sizes, style) for sizes, style in product(trial_shapes(shapes), styles))
        return next((plan for plan in plans if self._accepts(plan, seed)), None)

    def _shapes(self) -> dict[Value, Shape]:
        """Returns the giver's inputs, with the sizes that either model fixes; and the other's that have no partner."""
        giver, taker = self._inputs[self._giver], self._inputs[1 - self._giver]
        shapes = {value: value.shape for inputs in (giver, taker) for value in inputs.values.values()}
        for pair in self._pairs.inputs:
            ours, theirs = (pair.b, pair.a) if self._giver else (pair.a, pair.b)
            value, other = giver.values[ours], shapes.pop(taker.values[theirs])
            if other and len(other) == 4 and taker.ports[theirs].channels_first > giver.ports[ours].channels_first:
                other = (other[0], *other[2:], other[1])
            if value.shape and other and dims.compatible(value.shape, other):
                shapes[value] = tuple(b if isinstance(b, int) else a for a, b in zip(value.shape, other))
        return shapes

    def _accepts(self, plan: InputPlan, seed: int) -> bool:
        sizes = [side.model.file_bytes or 0 for side in self._pairs.sides if side.model]
        try:
            SAMPLED_ELEMENTS.budget(max(sizes, default=0)).spend(sum(map(math.prod, plan.shapes.values())))
        except LimitError as error:
            return self._refuse(f"Random inputs are too large: {error}; pass your own inputs with --data")
        call = self.call(plan, np.random.default_rng(seed), 0)
        if call is None:
            a, b = map(_shapes, self._inputs)
            return self._refuse(f"A takes {a}, and B {b}; with photos for --data, each gets its own size.")
        for model, side, key, feeds in zip("AB", self._pairs.sides, self._pairs.keys, call.feeds):
            try:
                side.outputs(key, feeds)
            except RuntimeFailure as failure:
                side.session.reset()
                return self._refuse(f"{model} fails on random inputs: {failure}")
        return True

    def _refuse(self, reason: str) -> bool:
        self.refusal = self.refusal or reason
        return False

    def call(self, plan: InputPlan, rng: np.random.Generator, number: int) -> Call | None:
        feeds = [inputs.feeds(plan, rng, number) for inputs in self._inputs]
        others = handed_over(self._pairs, self._giver, feeds[self._giver])
        if others is None:
            return None
        feeds[1 - self._giver] |= others
        return Call.of(self._pairs, *feeds)


def _shapes(inputs: _Inputs) -> str:
    return " ".join(dims.format_shape(port.shape) for port in inputs.ports.values())


def _value_of(port: Port) -> Value:
    value = Value("", DType(port.dtype), port.shape or port.default_shape)
    if port.codes and value.dtype and value.dtype.is_integer:
        _, scale, zero_point = port.codes
        value.quantization = Quantization(value.dtype, np.array([scale]), np.array([zero_point]))
    return value
