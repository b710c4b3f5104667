"""Feeds the reference and the export the same calls, and keeps the worst difference of every tensor."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from tflite2tf.ir import Array, DType, Model, Node, Value
from tflite2tf.runtimes.candidate import Candidate
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.validator.coverage import Coverage
from tflite2tf.validator.exploration import note_taken_branches
from tflite2tf.validator.float_references import FloatReference, FloatResult
from tflite2tf.validator.large_batches import Repeating, row_order
from tflite2tf.validator.reference import Call, Reference
from tflite2tf.validator.results import Difference, OperatorCheck, OutputCheck
from tflite2tf.validator.tipping import Doubt, Tipping
from tflite2tf.validator.tolerances import Rewrites, difference, float_reference_difference
from tflite2tf.validator.views import expected

_KEPT_BYTES = 2**29


class Subject(NamedTuple):
    """What is validated: the op graph that was exported, and how it relates to the original."""

    model: Model
    values: dict[str, list[Value]]  # the inner tensors that LiteRT has too, by signature
    rewrites: Rewrites
    resets_each_call: bool


class ReferenceCall(NamedTuple):
    """A call that LiteRT has made."""

    call: Call
    parts: list[dict[int, Array]]  # its tensors by index, for each part of a batch
    feeds: dict[str, Array]  # the export's inputs
    wants: dict[Value, Array]  # what the export's tensors should be

    @property
    def key(self) -> str:
        return self.call.key

    @property
    def nbytes(self) -> int:
        arrays = [*(array for part in self.parts for array in part.values()), *self.wants.values()]
        return sum({id(array): array.nbytes for array in arrays}.values())


class _HasState(Protocol):
    def reset(self) -> None: ...


class Comparison:
    def __init__(self, subject: Subject, reference: Reference, float_references: Sequence[FloatReference]) -> None:
        self.subject, self.reference, self.float_references = subject, reference, float_references
        self.runs: list[list[Call]] = []
        self.calls = 0
        self.refusals: list[str] = []  # LiteRT's, of calls that were then not compared
        self.has_float_noise = False
        self.lacks_float_reference: list[str] = []  # the places of such operators
        self.outputs = self.new_output_checks()
        self.isolated_outputs = self.new_output_checks()
        self.coverage = {
            key: Coverage(reference.signatures[key].graph, {value.tensor_index for value in values})
            for key, values in subject.values.items()
        }
        self._isolated_runs, self._tipping = 0, Tipping(reference)
        self._kept_calls: dict[int, list[ReferenceCall]] = {}  # by the identity of one of `runs`
        self._room = _KEPT_BYTES
        self._operators: dict[tuple[str, Node], OperatorCheck] = {}
        for key, values in subject.values.items():
            for value in values:
                assert value.producer is not None
                node = subject.rewrites.quantized_nodes.get(value, value.producer)
                check = OperatorCheck(key, node.place, node.label, value.name)
                self._operators.setdefault((key, value.producer), check)

    def for_extremes(self) -> "Comparison":
        """Returns a comparison of the same two models with no calls yet. This one forgets the tensors it has kept."""
        self._kept_calls.clear()
        subject = self.subject._replace(rewrites=self.subject.rewrites._replace(has_extreme_inputs=True))
        other = Comparison(subject, self.reference, self.float_references)
        other._tipping = self._tipping
        return other

    @property
    def operators(self) -> list[OperatorCheck]:
        return list(self._operators.values())

    def new_output_checks(self) -> dict[tuple[str, str], OutputCheck]:
        signatures = self.subject.model.signatures.items()
        return {(key, name): OutputCheck(key, name) for key, signature in signatures for name in signature.outputs}

    def end_to_end(self, candidate: Candidate, runs: list[list[Call]], *, are_observed: bool = False) -> None:
        """Adds the runs to the comparison. Raises RuntimeFailure if the export fails where LiteRT does not."""
        self.runs += runs
        for run in runs:
            made_calls = []
            for made in self.reference_calls(candidate, [run]):
                made_calls.append(made.call)
                self._compare_whole(candidate, made)
                for tensors in () if are_observed else made.parts:
                    self.coverage[made.key].observe(tensors)
            for coverage in () if are_observed else self.coverage.values():
                note_taken_branches(self.reference, coverage, made_calls)
        self._note_exercised()

    def in_call(self, candidate: Candidate, made: ReferenceCall) -> Candidate:
        """The export, with as many rows as LiteRT has computed."""
        call, signature = made.call, self.subject.model.signatures[made.key]
        if call.rows is None or call.repeated_to is None:
            return candidate
        order = row_order(call.rows, call.repeated_to)
        return Repeating(candidate, signature, order, made.parts, made.wants, partial(self._difference, made=made))

    def _compare_whole(self, candidate: Candidate, made: ReferenceCall) -> None:
        self.calls += 1
        export = self.in_call(candidate, made)
        self.compare_outputs(self.outputs, made, export.outputs(made.key, made.feeds))
        if wanted := self._wanted(candidate, made):
            for value, got in export.inner(made.key, made.feeds, wanted, None)[0].items():
                found, check = self._difference(value, got, made), self._check(made.key, value)
                check.end_to_end = found.worse(check.end_to_end)
                self.has_float_noise |= found.error > 0 and (
                    found.tolerance > 0 or made.wants[value].dtype.kind not in "iubO"
                )

    def _note_exercised(self) -> None:
        for check in self.operators:
            check.is_exercised = False
        for key, values in self.subject.values.items():
            for value in values:
                self._check(key, value).is_exercised |= self.coverage[key].is_exercised(value.tensor_index)
        for (key, name), output in self.outputs.items():
            origin = self.subject.model.signatures[key].outputs[name].origin
            output.is_informative = origin is None or self.coverage[key].has_varied(origin.tensor)

    def operator_by_operator(self, candidate: Candidate) -> None:
        """For the runs that have not been through this yet."""
        runs, self._isolated_runs = self.runs[self._isolated_runs :], len(self.runs)
        for run in runs:
            for position, made in enumerate(self.reference_calls(candidate, [run])):
                for reference in self.float_references if not position or self.subject.resets_each_call else ():
                    reference.reset()
                if wanted := self._wanted(candidate, made):
                    self._compare_pinned(self.in_call(candidate, made), made, wanted)
                elif not self.subject.values[made.key]:  # it has no operators, only wiring
                    outputs = self.in_call(candidate, made).outputs(made.key, made.feeds)
                    self.compare_outputs(self.isolated_outputs, made, outputs)
        self._tipping.settle()

    def _compare_pinned(self, candidate: Candidate, made: ReferenceCall, wanted: list[Value]) -> None:
        tensors, outputs = candidate.inner(made.key, made.feeds, wanted, {value: made.wants[value] for value in wanted})
        differences = {value: self._difference(value, got, made) for value, got in tensors.items()}
        doubted = {value.tensor_index for value, found in differences.items() if not found.is_within_tolerance}
        in_floats = self._float_results(made, doubted)
        judged_apart = set(in_floats)
        for value, got in tensors.items():
            found, check = differences[value], self._check(made.key, value)
            if value.is_quantized and found.is_within_tolerance:
                pass  # codes that are LiteRT's need no other judge
            elif result := in_floats.get(value):
                found = float_reference_difference(
                    value, result.array, got, result.slack, made.wants, self.subject.rewrites
                )
            elif value in in_floats and not found.is_within_tolerance:
                self.lacks_float_reference.append(check.place)
                check.end_to_end = None
                continue
            elif self._tipping.defer(Doubt(made.key, value, found, check, made.parts, made.wants[value], got)):
                judged_apart.add(value)
                continue
            check.isolated = found.worse(check.isolated)
        for name, value in self.subject.model.signatures[made.key].outputs.items():
            # An output that is its operator's very result has just been judged with it.
            if value in judged_apart and value in tensors and np.array_equal(outputs.get(name, ()), tensors[value]):
                outputs[name] = made.wants[value]
        self.compare_outputs(self.isolated_outputs, made, outputs)

    def _float_results(self, made: ReferenceCall, doubted: set[int]) -> dict[Value, FloatResult | None]:
        """For each value that needs a float reference; None if there is none."""
        found: dict[Value, FloatResult | None] = {}
        for reference in (reference for reference in self.float_references if reference.key == made.key):
            if not reference.is_sole_judge and doubted.isdisjoint(reference.tensors):
                continue
            parts = [reference.results(tensors, part) for part, tensors in enumerate(made.parts)]
            arrays = [{index: result.array for index, result in part.items()} for part in parts]
            for value in (value for value in self.subject.values[made.key] if value.tensor_index in reference.tensors):
                array = expected(value, arrays, made.call.rows)
                slack = 0 if array is None else max(part[value.tensor_index].slack for part in parts)
                found[value] = None if array is None else FloatResult(array, slack)
        return found

    def reference_calls(self, other: _HasState, runs: list[list[Call]] | None = None) -> Iterator[ReferenceCall]:
        """Each call that LiteRT makes, by default of all runs. `other` starts each run afresh, as LiteRT does."""
        for run in self.runs if runs is None else runs:
            other.reset()
            yield from self._kept_calls.get(id(run)) or self._make_calls(run)

    def _make_calls(self, run: list[Call]) -> Iterator[ReferenceCall]:
        """A run is gone through several times, and reference kernels are slow, so it is kept if there is room."""
        kept: list[ReferenceCall] = []
        room = self._room
        self.reference.reset()
        for call in run:
            if self.subject.resets_each_call:
                self.reference.reset()
            try:
                parts = [self.reference.call(call.key, feeds, part) for part, feeds in enumerate(call.parts)]
            except RuntimeFailure as failure:
                self.refusals.append(str(failure))
                break  # the state is no longer to be trusted
            signature = self.subject.model.signatures[call.key]
            values = (*signature.inputs.values(), *self.subject.values[call.key], *signature.outputs.values())
            wants = {v: array for v in values if (array := expected(v, parts, call.rows)) is not None}
            feeds = {name: wants[value] for name, value in signature.inputs.items() if value in wants}
            made = ReferenceCall(call, parts, feeds, wants)
            room -= made.nbytes
            kept = [*kept, made] if room >= 0 else []
            yield made
        if room >= 0:
            self._kept_calls[id(run)], self._room = kept, room

    def compare_outputs(
        self, checks: dict[tuple[str, str], OutputCheck], made: ReferenceCall, results: Mapping[str, Array]
    ) -> None:
        for name, value in self.subject.model.signatures[made.key].outputs.items():
            check = checks[made.key, name]
            if name not in results:
                check.difference = Difference(np.inf, 0, "", "is missing from the export")
            elif value in made.wants:
                check.difference = self._difference(value, results[name], made).worse(check.difference)

    def _wanted(self, candidate: Candidate, made: ReferenceCall) -> list[Value]:
        return [
            value
            for value in self.subject.values[made.key]
            if value in candidate.reachable
            and value in made.wants
            and DType.of(made.wants[value]).numpy == (value.dtype or DType.STRING).numpy
        ]

    def _check(self, key: str, value: Value) -> OperatorCheck:
        assert value.producer is not None
        return self._operators[key, value.producer]

    def _difference(self, value: Value, got: Array, made: ReferenceCall) -> Difference:
        return difference(value, made.wants[value], got, made.wants, self.subject.rewrites)
