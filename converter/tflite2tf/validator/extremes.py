"""Inputs that real data has and noise lacks: zeros, silence, the far tails, and large integers."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tflite2tf.analyses.integer_uses import largest_values
from tflite2tf.analyses.ranges import real_range
from tflite2tf.analyses.state_slots import written_slots
from tflite2tf.ir import Array, DType, Value
from tflite2tf.ops import traits_of
from tflite2tf.runtimes.candidate import Candidate
from tflite2tf.runtimes.worker import TIMEOUT_SECONDS, RuntimeUnavailable
from tflite2tf.validator.comparison import Comparison
from tflite2tf.validator.inputs import Feeds, InputPlan, as_input, holds_real_numbers, sample, with_symmetric_weights
from tflite2tf.validator.reference import Batching, Call

_Draw = Callable[[np.random.Generator, tuple[int, ...]], Array]

# LiteRT may refuse large integers that become indices, so these are tried in turn.
_INTEGER_CEILINGS = (2**63 - 1, 2**31 - 1, 2**15, 2**8)
_LARGEST_32_BITS = 2**31 - 1
# An input may set the length of a loop, so a call gets this many times the time of an ordinary one.
_PATIENCE, _LEAST_SECONDS = 20, 5


def _between(low: float, high: float) -> _Draw:
    """Numbers of both signs, whose magnitudes spread evenly over the powers of ten in a range."""
    return lambda rng, shape: rng.choice([-1, 1], shape) * low * (high / low) ** rng.random(shape)


def _ending_in_silence(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    noise = np.asarray(rng.uniform(-1, 1, shape))
    if shape:
        along_time = np.moveaxis(noise, int(np.argmax(shape)), 0)
        along_time[len(along_time) // 2 :] = 0
    return noise


_ZEROS = "zeros"
_REAL_NUMBERS: dict[str, _Draw] = {
    _ZEROS: lambda rng, shape: np.zeros(shape),
    "noise that ends in silence": _ending_in_silence,
    "small numbers": _between(1e-5, 1e-2),
    "large numbers": _between(4, 200),
    "huge numbers": _between(1e3, 1e5),
}
# For a model that takes only codes. Huge numbers are the two ends of their range, and quiet noise saturates nothing.
_QUIET = "quiet noise"
_FOR_CODES = (_ZEROS, "noise that ends in silence", "huge numbers")
_QUIET_STEPS = 8


class Extreme(NamedTuple):
    name: str  # completes "on ..."
    comparison: Comparison  # in which LiteRT has made the call
    run: list[Call]


class Extremes:
    """Of one signature."""

    def __init__(self, ordinary: Comparison, key: str, plan: InputPlan, batching: Batching, seed: int) -> None:
        self._ordinary, self._key, self._plan = ordinary, key, plan
        self._batching = batching._replace(sizes=tuple(sorted(batching.sizes)))  # the first is used
        reference = ordinary.reference
        self._graph, self._rng = reference.signatures[key].graph, np.random.default_rng([seed, 2])
        self._reals = [value for value in plan.shapes if holds_real_numbers(value)]
        self._integers = {v: most for v, most in largest_values(self._graph).items() if not holds_real_numbers(v)}
        if any(traits_of(node).private_outputs for node in self._graph.nodes):
            self._reals = []  # all of these make ties, and kernels differ in the index that they give for one
        self._calls = 2 if written_slots([self._graph]) else 1  # the second starts from the first's state
        self._seconds = float(TIMEOUT_SECONDS)

    def accepted(self, candidate: Candidate) -> Iterator[Extreme]:
        """Yields a call for each kind of input, if LiteRT runs one and gives numbers."""
        if any(node.op == "WHILE" for graph in self._graph.reachable() for node in graph.nodes):
            start = time.monotonic()
            self._tried("noise", {}, candidate)
            self._seconds = _LEAST_SECONDS + _PATIENCE * (time.monotonic() - start)
        for name, attempts in self._attempts(candidate.narrows_64_bits):
            if extreme := next(
                filter(None, (self._tried(name, draws, candidate) for draws in attempts if draws)), None
            ):
                yield extreme

    def _attempts(self, has_32_bit_integers: bool) -> Iterator[tuple[str, list[Mapping[Value, _Draw]]]]:
        """Yields each kind of input, with the ways to feed it from the most telling on."""
        has_floats = any(value.dtype and value.dtype.is_float for value in self._reals)
        for name, draw in _REAL_NUMBERS.items():
            groups = [self._reals] if self._reals and (has_floats or name in _FOR_CODES) else []
            if name == _ZEROS and self._integers:
                groups.insert(0, [*self._reals, *self._integers])
            yield name, [dict.fromkeys(group, draw) for group in groups]
        steps = {value: real_range(value)[2] for value in self._reals if value.is_quantized}
        yield _QUIET, [{value: _between(step / 2, _QUIET_STEPS * step) for value, step in steps.items() if step}]
        largest = min(max(self._integers.values(), default=0), _LARGEST_32_BITS if has_32_bit_integers else np.inf)
        ceilings = dict.fromkeys(int(min(ceiling, largest)) for ceiling in _INTEGER_CEILINGS if largest)
        yield (
            "large integers",
            [{value: _up_to(min(most, ceiling)) for value, most in self._integers.items()} for ceiling in ceilings],
        )

    def _call(self, draws: Mapping[Value, _Draw]) -> Call:
        """The other inputs get noise."""

        def parts() -> Iterator[Feeds]:
            while True:
                feeds = sample(self._graph, self._plan, self._rng, 0)
                feeds |= {v: _fed(v, draw(self._rng, self._plan.shapes[v])) for v, draw in draws.items()}
                yield with_symmetric_weights(self._graph, feeds)

        return self._batching.call(self._key, 0, parts())

    def _tried(self, name: str, draws: Mapping[Value, _Draw], candidate: Candidate) -> Extreme | None:
        """Has LiteRT make the call. Returns None if the model breaks down on it, and so was never meant for it."""
        comparison, run = self._ordinary.for_extremes(), [self._call(draws) for _ in range(self._calls)]
        interpreters = comparison.reference.interpreters
        interpreters.timeout = self._seconds
        try:
            parts = [part for made in comparison.reference_calls(candidate, [run]) for part in made.parts]
        except RuntimeUnavailable:
            return None
        finally:
            interpreters.timeout = TIMEOUT_SECONDS
        outputs = {value.tensor_index for value in self._graph.outputs}
        for index, array in (entry for part in parts for entry in part.items() if entry[1].dtype.kind in "fc"):
            if np.isnan(array).any() or (index in outputs and np.isinf(array).any()):
                return None
        return Extreme(name, comparison, run) if parts and not comparison.refusals else None


def _up_to(largest: int) -> _Draw:
    """Integers of every length from a third of the largest's, which is among them."""

    def draw(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        numbers = np.asarray(rng.integers(0, largest, shape, endpoint=True))
        numbers >>= rng.integers(0, 2 * largest.bit_length() // 3, shape, endpoint=True)
        numbers.flat[:1] = largest
        return numbers

    return draw


def _fed(value: Value, numbers: Array) -> Array:
    if holds_real_numbers(value):
        return as_input(np.asarray(numbers), value)
    return numbers.astype((value.dtype or DType.INT32).numpy)
