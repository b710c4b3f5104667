"""Feeds the reference and the export the same calls, and keeps the worst difference of every tensor."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tflite2tf.ir import Array, DType, Model, Node, Value
from tflite2tf.runtimes.candidate import Candidate
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.validator.reference import Call, Reference
from tflite2tf.validator.results import Difference, OperatorCheck, OutputCheck
from tflite2tf.validator.tolerances import Rewrites, difference
from tflite2tf.validator.views import expected


class Subject(NamedTuple):
    """What is validated: the op graph that was exported, and how it relates to the original."""

    model: Model
    values: dict[str, list[Value]]  # the inner tensors that LiteRT has too, by signature
    rewrites: Rewrites
    resets_each_call: bool


class Comparison:
    def __init__(self, subject: Subject, reference: Reference, runs: list[list[Call]]) -> None:
        self.subject, self._reference, self._runs = subject, reference, runs
        self.calls = 0
        self.refusals: list[str] = []  # LiteRT's, of calls that were then not compared
        self.has_float_noise = False
        self.outputs = self.new_output_checks()
        self.isolated_outputs = self.new_output_checks()
        self._operators: dict[tuple[str, Node], OperatorCheck] = {}
        for key, values in subject.values.items():
            for value in values:
                assert value.producer is not None
                node = subject.rewrites.quantized_nodes.get(value, value.producer)
                self._operators.setdefault(
                    (key, value.producer), OperatorCheck(key, node.place, node.label, value.name)
                )

    @property
    def operators(self) -> list[OperatorCheck]:
        return list(self._operators.values())

    def new_output_checks(self) -> dict[tuple[str, str], OutputCheck]:
        signatures = self.subject.model.signatures.items()
        return {(key, name): OutputCheck(key, name) for key, signature in signatures for name in signature.outputs}

    def end_to_end(self, candidate: Candidate) -> None:
        """Raises RuntimeFailure if the export fails where LiteRT does not."""
        first_results: dict[tuple[str, str], Array] = {}
        varying = set()
        for key, feeds, wants in self.reference_calls(candidate):
            self.calls += 1
            self.compare_outputs(self.outputs, key, candidate.outputs(key, feeds), wants)
            for name, value in self.subject.model.signatures[key].outputs.items():
                if value in wants and not np.array_equal(
                    first_results.setdefault((key, name), wants[value]), wants[value]
                ):
                    varying.add((key, name))
            if wanted := self._wanted(key, candidate, wants):
                for value, found in self._differences(candidate.inner(key, feeds, wanted, None)[0], wants):
                    check = self._check(key, value)
                    check.end_to_end = found.worse(check.end_to_end)
                    self.has_float_noise |= found.error > 0 and wants[value].dtype.kind not in "iubO"
        for (key, name), output in self.outputs.items():
            is_constant = self.subject.model.signatures[key].outputs[name].constant is not None
            output.is_informative = is_constant or (key, name) in varying or self.calls <= len(self.subject.values)

    def operator_by_operator(self, candidate: Candidate) -> None:
        for key, feeds, wants in self.reference_calls(candidate):
            if wanted := self._wanted(key, candidate, wants):
                tensors, outputs = candidate.inner(key, feeds, wanted, {value: wants[value] for value in wanted})
                self.compare_outputs(self.isolated_outputs, key, outputs, wants)
                for value, found in self._differences(tensors, wants):
                    check = self._check(key, value)
                    check.isolated = found.worse(check.isolated)
            elif not self.subject.values[key]:  # it has no operators, only wiring
                self.compare_outputs(self.isolated_outputs, key, candidate.outputs(key, feeds), wants)

    def reference_calls(self, candidate: Candidate) -> Iterator[tuple[str, dict[str, Array], dict[Value, Array]]]:
        """For each call that LiteRT makes: the export's inputs, and what its tensors should be."""
        for run in self._runs:
            self._reference.reset()
            candidate.reset()
            for call in run:
                if self.subject.resets_each_call:
                    self._reference.reset()
                try:
                    parts = [self._reference.call(call.key, feeds, part) for part, feeds in enumerate(call.parts)]
                except RuntimeFailure as failure:
                    self.refusals.append(str(failure))
                    break  # the state is no longer to be trusted
                signature = self.subject.model.signatures[call.key]
                values = (*signature.inputs.values(), *self.subject.values[call.key], *signature.outputs.values())
                wants = {v: array for v in values if (array := expected(v, parts, call.rows)) is not None}
                yield call.key, {name: wants[v] for name, v in signature.inputs.items() if v in wants}, wants

    def compare_outputs(
        self,
        checks: dict[tuple[str, str], OutputCheck],
        key: str,
        results: Mapping[str, Array],
        wants: dict[Value, Array],
    ) -> None:
        for name, value in self.subject.model.signatures[key].outputs.items():
            if name not in results:
                checks[key, name].difference = Difference(np.inf, 0, "", "is missing from the export")
            elif value in wants:
                for _, found in self._differences({value: results[name]}, wants):
                    checks[key, name].difference = found.worse(checks[key, name].difference)

    def _wanted(self, key: str, candidate: Candidate, wants: dict[Value, Array]) -> list[Value]:
        return [
            value
            for value in self.subject.values[key]
            if value in candidate.reachable
            and value in wants
            and DType.of(wants[value]).numpy == (value.dtype or DType.STRING).numpy
        ]

    def _check(self, key: str, value: Value) -> OperatorCheck:
        assert value.producer is not None
        return self._operators[key, value.producer]

    def _differences(
        self, tensors: Mapping[Value, Array], wants: dict[Value, Array]
    ) -> Iterator[tuple[Value, Difference]]:
        for value, got in tensors.items():
            yield value, difference(value, wants[value], got, wants, self.subject.rewrites)
