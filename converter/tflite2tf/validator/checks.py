"""Holds each paired tensor to its tolerance, and keeps the worst difference of every operator and output."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import TypeAlias

import numpy as np

from tflite2tf.comparison.side_by_side import Comparison, Expected, Found, Run
from tflite2tf.ir import Array, DType, Model, Node, Value
from tflite2tf.runtimes.session import INNER, PINNED, PLAIN, Named, Session, Way
from tflite2tf.validator.coverage import Coverage
from tflite2tf.validator.exploration import note_taken_branches
from tflite2tf.validator.float_references import FloatReference, FloatResult
from tflite2tf.validator.large_batches import LargeBatch
from tflite2tf.validator.pairing import expected_array
from tflite2tf.validator.reference import Reference
from tflite2tf.validator.results import Difference, OperatorCheck, OutputCheck
from tflite2tf.validator.rounding_flips import RoundingFlips, Suspect
from tflite2tf.validator.tolerances import (
    Rewrites,
    difference,
    difference_without_input_rounding,
    float_reference_difference,
)

OutputChecks: TypeAlias = dict[tuple[str, str], OutputCheck]  # by signature and name


class Checks:
    def __init__(
        self,
        comparison: Comparison,
        reference: Reference,
        model: Model,
        rewrites: Rewrites,
        float_references: Sequence[FloatReference],
    ) -> None:
        """`model` is the op graph that was exported."""
        self.comparison = comparison
        self.reference = reference
        self.model = model
        self.rewrites = rewrites
        self.float_references = float_references
        self.runs: list[Run] = []
        self.calls = 0
        self.has_float_noise = False
        self.lacks_float_reference: list[str] = []  # the places of such operators
        self.outputs = self._new_output_checks()
        self.isolated_outputs = self._new_output_checks()
        self.coverage: dict[str, Coverage] = {}
        self._isolated_runs = 0
        self._rounding_flips = RoundingFlips(reference.session)
        self._operators: dict[tuple[str, Node | None], OperatorCheck] = {}
        for key, pairing in comparison.pairings.items():
            graph = reference.original.model.signatures[key].graph
            self.coverage[key] = Coverage(graph, {value.tensor_index for value in pairing.inner})
            for value in pairing.inner:
                assert value.producer is not None
                node = rewrites.quantized_nodes.get(value, value.producer)
                check = OperatorCheck(key, node.place, node.label, value.name)
                self._operators.setdefault((key, value.producer), check)

    def for_extremes(self) -> Checks:
        """Returns checks of the same two models with no calls yet, and with the tolerances of extreme inputs."""
        rewrites = self.rewrites._replace(has_extreme_inputs=True)
        other = Checks(self.comparison.anew(), self.reference, self.model, rewrites, self.float_references)
        other._rounding_flips = self._rounding_flips
        return other

    def outputs_of(self, session: Session) -> list[OutputCheck]:
        """Returns how another model's outputs do in the export's place, on the runs so far."""
        other = copy(self)
        other.comparison = self.comparison.against(session)
        outputs = self._new_output_checks()
        for expected in other.comparison.expected_calls(self.runs):
            other.check_outputs(outputs, expected, other.call_export(expected).outputs)
        return list(outputs.values())

    @property
    def operators(self) -> list[OperatorCheck]:
        return list(self._operators.values())

    def _new_output_checks(self) -> OutputChecks:
        pairings = self.comparison.pairings.items()
        return {(key, name): OutputCheck(key, name) for key, pairing in pairings for name in pairing.outputs}

    def call_export(
        self, expected: Expected, wanted: Collection[Value] = (), way: Way = PLAIN, pinned: Iterable[Value] = ()
    ) -> Found:
        """Returns the export's results for the rows that LiteRT has computed. The `pinned` get LiteRT's values."""
        pins = {value: expected.wants[value] for value in pinned}
        if expected.call.repeated_to is None:
            return self.comparison.call_second(expected.key, expected.feeds, wanted, way=way, pins=pins)
        return LargeBatch(self.comparison, expected, partial(self._difference, expected)).call(wanted, way, pins)

    def check_outputs(self, checks: OutputChecks, expected: Expected, outputs: Named) -> None:
        for name, value in self.comparison.pairings[expected.key].outputs.items():
            check = checks[expected.key, name]
            if name not in outputs:
                check.difference = Difference(np.inf, 0, "", "is missing from the export")
            elif value in expected.wants:
                check.difference = self._difference(expected, value, outputs[name]).worse(check.difference)

    def end_to_end(self, runs: list[Run], *, adds_coverage: bool) -> None:
        """Checks the runs from the model's inputs. Raises RuntimeFailure if the export fails where LiteRT does not."""
        self.runs += runs
        for run in runs:
            made: Run = []
            for expected in self.comparison.expected_calls([run]):
                made.append(expected.call)
                self._check_whole(expected)
                if adds_coverage:
                    self.coverage[expected.key].observe(expected.parts)
            if adds_coverage:
                for coverage in self.coverage.values():
                    note_taken_branches(self.reference, coverage, made)
        self._note_exercised()

    def _check_whole(self, expected: Expected) -> None:
        self.calls += 1
        self.check_outputs(self.outputs, expected, self.call_export(expected).outputs)
        if not (wanted := self._comparable(expected)):
            return
        for value, got in self.call_export(expected, wanted, INNER).values.items():
            found = self._difference(expected, value, got)
            check = self._operators[expected.key, value.producer]
            check.end_to_end = found.worse(check.end_to_end)
            may_round = found.tolerance > 0 or expected.wants[value].dtype.kind not in "iubO"
            self.has_float_noise |= may_round and found.error > 0

    def _note_exercised(self) -> None:
        for check in self.operators:
            check.is_exercised = False
        for key, pairing in self.comparison.pairings.items():
            coverage = self.coverage[key]
            for value in pairing.inner:
                self._operators[key, value.producer].is_exercised |= coverage.is_exercised(value.tensor_index)
            for name, value in pairing.outputs.items():
                self.outputs[key, name].is_informative = value.origin is None or coverage.has_varied(value.tensor_index)

    def operator_by_operator(self) -> None:
        """Checks each operator from LiteRT's own operands, in the runs that have not been through this yet."""
        runs = self.runs[self._isolated_runs :]
        self._isolated_runs = len(self.runs)
        for run in runs:
            for position, expected in enumerate(self.comparison.expected_calls([run])):
                if position == 0 or self.comparison.resets_each_call:
                    for reference in self.float_references:
                        reference.reset()
                if wanted := self._comparable(expected):
                    self._check_pinned(expected, wanted)
                elif not self.comparison.pairings[expected.key].inner:  # it has no operators, only wiring
                    self.check_outputs(self.isolated_outputs, expected, self.call_export(expected).outputs)
        self._rounding_flips.settle()

    def _check_pinned(self, expected: Expected, wanted: list[Value]) -> None:
        outputs, values = self.call_export(expected, wanted, PINNED, wanted)
        differences = {value: self._difference(expected, value, got) for value, got in values.items()}
        too_far = {value.tensor_index for value, found in differences.items() if not found.is_within_tolerance}
        in_floats = self._float_results(expected, too_far)
        judged_apart = set(in_floats)
        for value, got in values.items():
            found = differences[value]
            check = self._operators[expected.key, value.producer]
            if value.is_quantized and found.is_within_tolerance:
                pass  # codes that are LiteRT's need no other judge
            elif result := in_floats.get(value):
                found = float_reference_difference(value, result, got, expected.wants, self.rewrites)
            elif value in in_floats and not found.is_within_tolerance:
                self.lacks_float_reference.append(check.place)
                check.end_to_end = None
                continue
            elif not found.is_within_tolerance and (
                explained := difference_without_input_rounding(value, got, expected.wants, self.rewrites)
            ):
                found = explained
                judged_apart.add(value)
            elif self._rounding_flips.defer(Suspect(expected, value, got, found, check)):
                judged_apart.add(value)
                continue
            check.isolated = found.worse(check.isolated)
        for name, value in self.comparison.pairings[expected.key].outputs.items():
            # An output that is its operator's very result has just been judged with it.
            if value in judged_apart and value in values and np.array_equal(outputs.get(name, ()), values[value]):
                outputs[name] = expected.wants[value]
        self.check_outputs(self.isolated_outputs, expected, outputs)

    def _float_results(self, expected: Expected, too_far: set[int]) -> Mapping[Value, FloatResult | None]:
        """Returns the float reference of each value that needs one, or None if LiteRT cannot give it."""
        found: dict[Value, FloatResult | None] = {}
        for reference in self.float_references:
            is_needed = reference.is_sole_judge or not too_far.isdisjoint(reference.tensors)
            if reference.key != expected.key or not is_needed:
                continue
            parts = [reference.results(tensors, part) for part, tensors in enumerate(expected.parts)]
            arrays = [{index: result.array for index, result in part.items()} for part in parts]
            for value in self.comparison.pairings[expected.key].inner:
                if value.tensor_index not in reference.tensors:
                    continue
                found[value] = None
                if (array := expected_array(value, arrays, expected.call.rows)) is not None:
                    found[value] = FloatResult(array, max(part[value.tensor_index].slack for part in parts))
        return found

    def _comparable(self, expected: Expected) -> list[Value]:
        """Returns the inner values that both runtimes give in this call."""
        taps, wants = self.comparison.second.taps, expected.wants
        return [
            value
            for value in self.comparison.pairings[expected.key].inner
            if value in taps and value in wants and DType.of(wants[value]).numpy == (value.dtype or DType.STRING).numpy
        ]

    def _difference(self, expected: Expected, value: Value, got: Array) -> Difference:
        return difference(value, expected.wants[value], got, expected.wants, self.rewrites)
