"""From differences to a verdict."""

from collections.abc import Iterable

from tflite2tf.errors import quoted
from tflite2tf.runtimes.candidate import Candidate
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.validator.comparison import Comparison
from tflite2tf.validator.optimized import optimizer_fault
from tflite2tf.validator.results import OutputCheck, ValidationResult


def differing(outputs: Iterable[OutputCheck]) -> list[OutputCheck]:
    return [output for output in outputs if output.difference and not output.difference.is_within_tolerance]


def describe(output: OutputCheck) -> str:
    assert output.difference is not None
    problem = output.difference.detail or f"is off by {output.difference}"
    return f"output {quoted(output.name)} of {quoted(output.signature)} {problem}"


def judge(comparison: Comparison, candidate: Candidate, result: ValidationResult, per_op: bool) -> None:
    try:
        comparison.end_to_end(candidate)
        agrees = not differing(comparison.outputs.values()) and all(o.status != "differs" for o in comparison.operators)
        if per_op or not agrees:
            comparison.operator_by_operator(candidate)
        result.verdict, result.reason = _verdict(comparison, agrees, per_op)
        is_excused = result.verdict == "drift" and differing(comparison.outputs.values())
        if is_excused and candidate.optimizer and (fault := optimizer_fault(comparison, candidate)):
            result.verdict, result.reason = "differs", fault
    except RuntimeFailure as failure:
        result.verdict, result.reason = "differs", f"LiteRT runs the original, but the export fails: {failure}"
    result.calls, result.outputs, result.operators = (
        comparison.calls,
        [*comparison.outputs.values()],
        comparison.operators,
    )
    result.notes += [
        f"LiteRT refused a call, which was not compared: {why}" for why in dict.fromkeys(comparison.refusals)
    ]
    inner = (
        "inner tensors were compared too"
        if any(o.end_to_end for o in result.operators)
        else "pass real inputs with --data"
    )
    result.notes += [
        f"output {quoted(output.name)} was the same for every input, so it told nothing; {inner}"
        for output in result.outputs
        if output.difference and not output.is_informative
    ]


def _verdict(comparison: Comparison, agrees: bool, per_op: bool) -> tuple[str, str]:
    outputs, isolated_outputs = comparison.outputs.values(), comparison.isolated_outputs.values()
    for operator in comparison.operators:
        if (found := operator.isolated) and not found.is_within_tolerance:
            problem = found.detail or f"is off by {found}, where {found.tolerance:.3g} is allowed"
            return "differs", f"{operator.place}: from the reference's own inputs, {quoted(operator.tensor)} {problem}"
    if wrong := differing(isolated_outputs):
        return "differs", describe(wrong[0])
    if not agrees:
        # Drift needs a cause, and every operator and output compared by itself.
        has_unchecked = any(o.end_to_end and not o.isolated for o in comparison.operators)
        has_unchecked |= any(output.difference is None for output in isolated_outputs)
        if has_unchecked or not comparison.has_float_noise:
            first = next(
                (o.place for o in comparison.operators if o.end_to_end and not o.end_to_end.is_within_tolerance), ""
            )
            return "differs", next(map(describe, differing(outputs)), f"{first}: its output differs")
    if output := next((output for output in outputs if output.difference is None), None):
        return (
            "not validated",
            f"LiteRT gave no reference for output {quoted(output.name)} of {quoted(output.signature)}",
        )
    if not comparison.calls:
        return "not validated", "LiteRT made none of the calls"
    if per_op and comparison.operators and not any(operator.isolated for operator in comparison.operators):
        return "not validated", "the outputs agree, but the export's operators could not be compared one by one"
    if agrees:
        return "match", "every compared tensor is within its tolerance"
    return "drift", "rounding builds up past the tolerance, but every operator agrees given the reference's own inputs"
