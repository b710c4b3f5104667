"""Inputs that real data has and noise lacks: zeros, silence, the far tails, and large integers."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tflite2tf.analyses.integer_uses import largest_values
from tflite2tf.analyses.state_slots import written_slots
from tflite2tf.comparison.side_by_side import Call, Run
from tflite2tf.ir import Array, DType, Value
from tflite2tf.ops import traits_of
from tflite2tf.quantization.ranges import real_range
from tflite2tf.runtimes.worker import TIMEOUT_SECONDS, RuntimeUnavailable
from tflite2tf.validator.checks import Checks
from tflite2tf.validator.inputs import Feeds, InputPlan, as_input, sample, takes_real_numbers, with_symmetric_weights

_Draw = Callable[[np.random.Generator, tuple[int, ...]], Array]
_Draws = Mapping[Value, _Draw]

# LiteRT may refuse large integers that become indices, so these are tried in turn.
_INTEGER_CEILINGS = (2**63 - 1, 2**31 - 1, 2**15, 2**8)
_LARGEST_32_BITS = 2**31 - 1
# An input may set the length of a loop, so a call gets this many times the time of an ordinary one.
_PATIENCE = 20
_LEAST_SECONDS = 5


def _between(low: float, high: float) -> _Draw:
    """Returns a draw of numbers of both signs, whose magnitudes spread evenly over the powers of ten in a range."""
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
    checks: Checks  # in whose comparison LiteRT has made the calls
    run: Run


class Extremes:
    """Finds the extreme inputs that one signature takes."""

    def __init__(self, ordinary: Checks, key: str, plan: InputPlan, seed: int) -> None:
        self._ordinary = ordinary
        self._key = key
        self._plan = plan
        self._rng = np.random.default_rng([seed, 2])
        batching = ordinary.reference.batching
        self._batching = batching._replace(sizes=tuple(sorted(batching.sizes)))  # the first is used
        self._graph = ordinary.reference.original.model.signatures[key].graph
        self._reals = [value for value in plan.shapes if takes_real_numbers(value)]
        self._integers = {v: most for v, most in largest_values(self._graph).items() if not takes_real_numbers(v)}
        if any(traits_of(node).private_outputs for node in self._graph.nodes):
            self._reals = []  # all of these make ties, and kernels differ in the index that they give for one
        self._calls = 2 if written_slots([self._graph]) else 1  # the second starts from the first's state
        self._seconds = float(TIMEOUT_SECONDS)

    def accepted(self) -> Iterator[Extreme]:
        """Yields a run for each kind of input, if LiteRT runs one and gives numbers."""
        if any(node.op == "WHILE" for graph in self._graph.reachable() for node in graph.nodes):
            start = time.monotonic()
            self._try("noise", {})
            self._seconds = _LEAST_SECONDS + _PATIENCE * (time.monotonic() - start)
        for name, attempts in self._attempts():
            for draws in attempts:
                if draws and (extreme := self._try(name, draws)):
                    yield extreme
                    break

    def _attempts(self) -> Iterator[tuple[str, list[_Draws]]]:
        """Yields each kind of input, with the ways to feed it from the most telling on."""
        has_floats = any(value.dtype and value.dtype.is_float for value in self._reals)
        for name, draw in _REAL_NUMBERS.items():
            attempts: list[_Draws] = []
            if name == _ZEROS and self._integers:
                attempts.append(dict.fromkeys([*self._reals, *self._integers], draw))
            if has_floats or name in _FOR_CODES:
                attempts.append(dict.fromkeys(self._reals, draw))
            yield name, attempts
        steps = {value: real_range(value)[2] for value in self._reals if value.is_quantized}
        yield _QUIET, [{value: _between(step / 2, _QUIET_STEPS * step) for value, step in steps.items() if step}]
        yield "large integers", self._large_integers()

    def _large_integers(self) -> list[_Draws]:
        largest = max(self._integers.values(), default=0)
        if self._ordinary.comparison.second.narrows_64_bits:
            largest = min(largest, _LARGEST_32_BITS)
        if not largest:
            return []
        ceilings = dict.fromkeys(int(min(ceiling, largest)) for ceiling in _INTEGER_CEILINGS)
        return [{value: _up_to(min(most, ceiling)) for value, most in self._integers.items()} for ceiling in ceilings]

    def _call(self, draws: _Draws) -> Call:
        """Returns a call in which the inputs without a draw get noise."""

        def supply() -> Iterator[Feeds]:
            while True:
                feeds = sample(self._graph, self._plan, self._rng, 0)
                feeds |= {v: _fed(v, draw(self._rng, self._plan.shapes[v])) for v, draw in draws.items()}
                yield with_symmetric_weights(self._graph, feeds)

        return self._batching.call(self._key, 0, supply())

    def _try(self, name: str, draws: _Draws) -> Extreme | None:
        """Has LiteRT make the calls. Returns None if the model breaks down on them, and so was never meant for them."""
        checks = self._ordinary.for_extremes()
        run = [self._call(draws) for _ in range(self._calls)]
        try:
            with checks.reference.session.time_limit(self._seconds):
                parts = [part for expected in checks.comparison.first_calls(run) for part in expected.parts]
        except RuntimeUnavailable:
            return None
        if not parts or checks.comparison.refusals or any(map(self._has_broken_down, parts)):
            return None
        return Extreme(name, checks, run)

    def _has_broken_down(self, tensors: Mapping[int, Array]) -> bool:
        """Returns whether there is a NaN anywhere, or an infinite output."""
        floats = {index: array for index, array in tensors.items() if array.dtype.kind in "fc"}
        outputs = (floats[value.tensor_index] for value in self._graph.outputs if value.tensor_index in floats)
        return any(np.isnan(array).any() for array in floats.values()) or any(np.isinf(x).any() for x in outputs)


def _up_to(largest: int) -> _Draw:
    """Returns a draw of integers of every length from a third of the largest's, which is among them."""

    def draw(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        numbers = np.asarray(rng.integers(0, largest, shape, endpoint=True))
        numbers >>= rng.integers(0, 2 * largest.bit_length() // 3, shape, endpoint=True)
        numbers.flat[:1] = largest
        return numbers

    return draw


def _fed(value: Value, numbers: Array) -> Array:
    if takes_real_numbers(value):
        return as_input(np.asarray(numbers), value)
    return numbers.astype((value.dtype or DType.INT32).numpy)
