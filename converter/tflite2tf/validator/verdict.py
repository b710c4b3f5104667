"""From differences to a verdict, and the sentence that explains it."""

from collections.abc import Iterable

from tflite2tf.comparison.side_by_side import Run
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.text.quoting import quoted
from tflite2tf.validator.checks import Checks
from tflite2tf.validator.evidence import gather_evidence, is_explained
from tflite2tf.validator.exploration import further_runs
from tflite2tf.validator.extremes import Extreme
from tflite2tf.validator.optimizer_faults import optimizer_fault
from tflite2tf.validator.results import OutputCheck, ValidationResult

_AGREES = "every operator agrees given the reference's own inputs"
_EXPORT_FAILS = "LiteRT runs the original, but the export fails"


def differing(outputs: Iterable[OutputCheck]) -> list[OutputCheck]:
    return [output for output in outputs if output.difference and not output.difference.is_within_tolerance]


def describe(output: OutputCheck) -> str:
    assert output.difference is not None
    problem = output.difference.detail or f"is off by {output.difference}"
    return f"output {quoted(output.name)} of {quoted(output.signature)} {problem}"


def judge(checks: Checks, result: ValidationResult, per_op: bool) -> None:
    """Fills in the result. The first runs are followed by others, for what they have left unexercised."""
    # Where roundings were changed on purpose, only the check by operator can tell a fault from their effect.
    by_operator = per_op or bool(result.changed_by)
    try:
        _check(checks, checks.reference.runs, by_operator, adds_coverage=True)
        if not _isolated_fault(checks):
            _check(checks, further_runs(checks.reference, checks.coverage, result.seed), by_operator)
        result.verdict, result.reason = _objection(checks, per_op) or _pass(checks, result.changed_by)
    except RuntimeFailure as failure:
        result.verdict = "differs"
        result.reason = f"{_EXPORT_FAILS}: {failure}"
    result.calls = checks.calls
    result.outputs = list(checks.outputs.values())
    result.operators = checks.operators
    refusals = dict.fromkeys(checks.comparison.refusals)
    result.notes += [f"LiteRT refused a call, which was not compared: {refusal}" for refusal in refusals]
    has_inner = any(operator.end_to_end for operator in result.operators)
    advice = "inner tensors were compared too" if has_inner else "pass real inputs with --data"
    result.notes += [
        f"output {quoted(output.name)} was the same for every input, so it told nothing; {advice}"
        for output in result.outputs
        if output.difference and not output.is_informative and result.calls != 1
    ]


def judge_extreme(extreme: Extreme, result: ValidationResult) -> None:
    """Overturns a pass if the export differs on this input. If not, the figures stay those of ordinary inputs."""
    checks = extreme.checks
    try:
        _check(checks, [extreme.run], by_operator=bool(result.changed_by))
        fault = _isolated_fault(checks)
        if fault is None and not checks.lacks_float_reference and differing(checks.outputs.values()):
            fault = _unexplained_drift(checks)
    except RuntimeFailure as failure:
        fault = f"{_EXPORT_FAILS}: {failure}"
    result.calls += checks.calls
    if fault:
        result.verdict = "differs"
        result.reason = f"on {extreme.name}: {fault}"
        outputs = zip(checks.outputs.values(), result.outputs)
        result.outputs = [new if new.difference else old for new, old in outputs]
        operators = zip(checks.operators, result.operators)
        result.operators = [new if new.status == "differs" else old for new, old in operators]


def _check(checks: Checks, runs: list[Run], by_operator: bool, adds_coverage: bool = False) -> None:
    checks.end_to_end(runs, adds_coverage=adds_coverage)
    if by_operator or not _agrees(checks):
        checks.operator_by_operator()


def _agrees(checks: Checks) -> bool:
    return not differing(checks.outputs.values()) and _first_built_up(checks) is None


def _first_built_up(checks: Checks) -> str | None:
    """Returns the place of the first operator at which the error from the model's inputs is past the tolerance."""
    for operator in checks.operators:
        if operator.end_to_end and not operator.end_to_end.is_within_tolerance:
            return operator.place
    return None


def _isolated_fault(checks: Checks) -> str | None:
    for operator in checks.operators:
        if (found := operator.isolated) and not found.is_within_tolerance:
            problem = found.detail or f"is off by {found}, where {found.tolerance:.3g} is allowed"
            return f"{operator.place}: from the reference's own inputs, {quoted(operator.tensor)} {problem}"
    return next(map(describe, differing(checks.isolated_outputs.values())), None)


def _objection(checks: Checks, per_op: bool) -> tuple[str, str] | None:
    """Returns the verdict and its reason, unless it is a pass."""
    if fault := _isolated_fault(checks):
        return "differs", fault
    if checks.lacks_float_reference:
        place = checks.lacks_float_reference[0]
        return "not validated", f"{place}: the options change its rounding, and LiteRT cannot run it alone in floats"
    if not _agrees(checks) and (fault := _unexplained_drift(checks)):
        return "differs", fault
    if uncompared := [output for output in checks.outputs.values() if output.difference is None]:
        name, signature = quoted(uncompared[0].name), quoted(uncompared[0].signature)
        return "not validated", f"LiteRT gave no reference for output {name} of {signature}"
    if not checks.calls:
        return "not validated", "LiteRT made none of the calls"
    if per_op and checks.operators and not any(operator.isolated for operator in checks.operators):
        return "not validated", "the outputs agree, but the export's operators could not be compared one by one"
    return None


def _unexplained_drift(checks: Checks) -> str | None:
    """Returns why the differences are a fault, if they are.

    Drift needs a cause, every operator and output checked by itself, and a size that LiteRT's own can reach.
    """
    wrong = differing(checks.outputs.values())
    has_unchecked = any(operator.end_to_end and not operator.isolated for operator in checks.operators)
    compared = (key for key, output in checks.outputs.items() if output.difference)  # an extreme has one signature
    has_unchecked |= any(checks.isolated_outputs[key].difference is None for key in compared)
    if has_unchecked or not checks.has_float_noise:
        return describe(wrong[0]) if wrong else f"{_first_built_up(checks)}: its output differs"
    if not wrong:
        return None
    # That search has no allowance for the noise of extreme inputs. There, an optimizer's fault lacks evidence below.
    searches_optimizer = checks.comparison.second.optimizer and not checks.rewrites.has_extreme_inputs
    if searches_optimizer and (fault := optimizer_fault(checks)):
        return fault
    gather_evidence(checks)
    if unexplained := [output for output in wrong if not is_explained(output, checks)]:
        return f"{_AGREES}, but {describe(unexplained[0])}, and {_evidence(unexplained[0], 'only ')}"
    return None


def _evidence(output: OutputCheck, qualifier: str = "") -> str:
    if output.evidence is None:
        return "LiteRT's own was not seen to do that"
    return f"LiteRT's own moves {qualifier}by {output.evidence} {output.evidence_from}"


def _pass(checks: Checks, changed_by: list[str]) -> tuple[str, str]:
    """Returns the verdict and its reason."""
    verdict = "match" if _agrees(checks) else "drift"
    if changed_by:
        clauses = [f"the numbers are changed on purpose by {' '.join(changed_by)}: {_furthest_move(checks)}"]
        if any(operator.isolated for operator in checks.operators):
            clauses.append(_AGREES)
    elif verdict == "match":
        clauses = ["every compared tensor is within its tolerance"]
    elif differing(checks.outputs.values()):
        clauses = [f"rounding builds up past the tolerance: {_furthest_move(checks)}", _AGREES]
    else:
        clauses = [f"rounding builds up past the tolerance in {_first_built_up(checks)}, but in no output", _AGREES]
    if wrapped := [each.overflowing for each in checks.float_references if each.has_wrapped and each.overflowing]:
        place = wrapped[0].place
        clauses.append(f"on these inputs LiteRT's 32-bit accumulator overflows in {place}, where floats do not")
    if idle := [operator for operator in checks.operators if not operator.is_exercised]:
        clauses.append(
            f"no input exercised {len(idle)} of {len(checks.operators)} operators, from {idle[0].place},"
            " so they count as not compared (try --data)"
        )
    return verdict, "; ".join(clauses)


def _furthest_move(checks: Checks) -> str:
    compared = [output for output in checks.outputs.values() if output.difference]
    if not compared:
        return "no output moved"
    furthest = max(differing(compared) or compared, key=lambda each: each.difference.error if each.difference else 0)
    moved = f"output {quoted(furthest.name)} moved by {furthest.difference}"
    return f"{moved}, and {_evidence(furthest)}" if furthest.evidence else moved
