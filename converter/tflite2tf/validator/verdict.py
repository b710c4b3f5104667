"""From differences to a verdict, and the sentence that explains it."""

from collections.abc import Callable, Iterable

from tflite2tf.runtimes.candidate import Candidate
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.text.quoting import quoted
from tflite2tf.validator.comparison import Comparison
from tflite2tf.validator.evidence import gather_evidence, is_explained
from tflite2tf.validator.extremes import Extreme
from tflite2tf.validator.optimized import optimizer_fault
from tflite2tf.validator.reference import Call
from tflite2tf.validator.results import OutputCheck, ValidationResult

Runs = list[list[Call]]
_AGREES = "every operator agrees given the reference's own inputs"


def differing(outputs: Iterable[OutputCheck]) -> list[OutputCheck]:
    return [output for output in outputs if output.difference and not output.difference.is_within_tolerance]


def describe(output: OutputCheck) -> str:
    assert output.difference is not None
    problem = output.difference.detail or f"is off by {output.difference}"
    return f"output {quoted(output.name)} of {quoted(output.signature)} {problem}"


def judge(
    comparison: Comparison,
    candidate: Candidate,
    result: ValidationResult,
    runs: Runs,
    explore: Callable[[], Runs],
    per_op: bool,
) -> None:
    """`explore` gives further runs, for what the first ones have left unexercised."""

    def compare(runs: Runs, are_observed: bool) -> None:
        comparison.end_to_end(candidate, runs, are_observed=are_observed)
        # Where roundings were changed on purpose, only the comparison by operator can tell a fault from their effect.
        if per_op or result.changed_by or not _agrees(comparison):
            comparison.operator_by_operator(candidate)

    try:
        compare(runs, False)
        if not _isolated_fault(comparison):
            compare(explore(), True)
        result.verdict, result.reason = _objection(comparison, candidate, per_op) or _pass(
            comparison, result.changed_by
        )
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
    has_inner = any(operator.end_to_end for operator in result.operators)
    advice = "inner tensors were compared too" if has_inner else "pass real inputs with --data"
    result.notes += [
        f"output {quoted(output.name)} was the same for every input, so it told nothing; {advice}"
        for output in result.outputs
        if output.difference and not output.is_informative and result.calls != 1
    ]


def judge_extreme(extreme: Extreme, candidate: Candidate, result: ValidationResult) -> None:
    """Overturns a pass if the export differs on this input. If not, the figures stay those of ordinary inputs."""
    comparison = extreme.comparison
    try:
        comparison.end_to_end(candidate, [extreme.run], are_observed=True)
        if result.changed_by or not _agrees(comparison):
            comparison.operator_by_operator(candidate)
        fault = _isolated_fault(comparison)
        if fault is None and not comparison.lacks_float_reference and differing(comparison.outputs.values()):
            fault = _unexplained_drift(comparison, candidate)
    except RuntimeFailure as failure:
        fault = f"LiteRT runs the original, but the export fails: {failure}"
    result.calls += comparison.calls
    if fault:
        result.verdict, result.reason = "differs", f"on {extreme.name}: {fault}"
        result.outputs = [
            new if new.difference else old for new, old in zip(comparison.outputs.values(), result.outputs)
        ]
        result.operators = [
            new if new.status == "differs" else old for new, old in zip(comparison.operators, result.operators)
        ]


def _agrees(comparison: Comparison) -> bool:
    return not differing(comparison.outputs.values()) and _first_built_up(comparison) is None


def _first_built_up(comparison: Comparison) -> str | None:
    return next((o.place for o in comparison.operators if o.end_to_end and not o.end_to_end.is_within_tolerance), None)


def _isolated_fault(comparison: Comparison) -> str | None:
    for operator in comparison.operators:
        if (found := operator.isolated) and not found.is_within_tolerance:
            problem = found.detail or f"is off by {found}, where {found.tolerance:.3g} is allowed"
            return f"{operator.place}: from the reference's own inputs, {quoted(operator.tensor)} {problem}"
    return next(map(describe, differing(comparison.isolated_outputs.values())), None)


def _objection(comparison: Comparison, candidate: Candidate, per_op: bool) -> tuple[str, str] | None:
    if fault := _isolated_fault(comparison):
        return "differs", fault
    if comparison.lacks_float_reference:
        place = comparison.lacks_float_reference[0]
        return "not validated", f"{place}: the options change its rounding, and LiteRT cannot run it alone in floats"
    if not _agrees(comparison) and (fault := _unexplained_drift(comparison, candidate)):
        return "differs", fault
    if output := next((output for output in comparison.outputs.values() if output.difference is None), None):
        return (
            "not validated",
            f"LiteRT gave no reference for output {quoted(output.name)} of {quoted(output.signature)}",
        )
    if not comparison.calls:
        return "not validated", "LiteRT made none of the calls"
    if per_op and comparison.operators and not any(operator.isolated for operator in comparison.operators):
        return "not validated", "the outputs agree, but the export's operators could not be compared one by one"
    return None


def _unexplained_drift(comparison: Comparison, candidate: Candidate) -> str | None:
    """Drift needs a cause, every operator and output compared by itself, and a size that LiteRT's own can reach."""
    wrong = differing(comparison.outputs.values())
    has_unchecked = any(operator.end_to_end and not operator.isolated for operator in comparison.operators)
    has_unchecked |= any(output.difference is None for output in comparison.isolated_outputs.values())
    if has_unchecked or not comparison.has_float_noise:
        return describe(wrong[0]) if wrong else f"{_first_built_up(comparison)}: its output differs"
    if not wrong:
        return None
    # That search has no allowance for the noise of extreme inputs. There, an optimizer's fault lacks evidence below.
    is_ordinary = not comparison.subject.rewrites.has_extreme_inputs
    if is_ordinary and candidate.optimizer and (fault := optimizer_fault(comparison, candidate)):
        return fault
    gather_evidence(comparison)
    if unexplained := [output for output in wrong if not is_explained(output, comparison)]:
        return f"{_AGREES}, but {describe(unexplained[0])}, and {_evidence(unexplained[0], 'only ')}"
    return None


def _evidence(output: OutputCheck, qualifier: str = "") -> str:
    if output.evidence is None:
        return "LiteRT's own was not seen to do that"
    return f"LiteRT's own moves {qualifier}by {output.evidence} {output.evidence_from}"


def _pass(comparison: Comparison, changed_by: list[str]) -> tuple[str, str]:
    outputs = [output for output in comparison.outputs.values() if output.difference]
    furthest = max(differing(outputs) or outputs, key=lambda o: o.difference.error if o.difference else 0, default=None)
    moved = f"output {quoted(furthest.name)} moved by {furthest.difference}" if furthest else "no output moved"
    moved += f", and {_evidence(furthest)}" if furthest and furthest.evidence else ""
    verdict = "match" if _agrees(comparison) else "drift"
    if changed_by:
        has_operators = any(operator.isolated for operator in comparison.operators)
        reason = (
            f"the numbers are changed on purpose by {' '.join(changed_by)}: {moved}" + f"; {_AGREES}" * has_operators
        )
    elif verdict == "drift" and not differing(outputs):
        reason = f"rounding builds up past the tolerance in {_first_built_up(comparison)}, but in no output; {_AGREES}"
    elif verdict == "drift":
        reason = f"rounding builds up past the tolerance: {moved}; {_AGREES}"
    else:
        reason = "every compared tensor is within its tolerance"
    if wrapped := [
        each.overflowing.place for each in comparison.float_references if each.has_wrapped and each.overflowing
    ]:
        reason += f"; on these inputs LiteRT's 32-bit accumulator overflows in {wrapped[0]}, where floats do not"
    if idle := [operator for operator in comparison.operators if not operator.is_exercised]:
        reason += (
            f"; no input exercised {len(idle)} of {len(comparison.operators)} operators, from {idle[0].place},"
            " so they count as not compared (try --data)"
        )
    return verdict, reason
