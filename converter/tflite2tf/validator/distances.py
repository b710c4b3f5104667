"""How far an export's outputs are from a file's in LiteRT, without a verdict."""

from collections import defaultdict
from typing import NamedTuple, TypeAlias

import numpy as np

from tflite2tf.analyses.ranges import real_range
from tflite2tf.containers import ModelFile
from tflite2tf.ir import Array, Value
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.worker import RuntimeUnavailable
from tflite2tf.validator.exploration import computed_elements
from tflite2tf.validator.results import Difference
from tflite2tf.validator.validation import Request, Validation, runtimes_for

_LEAST_RANDOM_CALLS = 12  # of LiteRT, so that one input near a tipping point does not decide the mean
_MOST_WORK = 10**7  # bytes read and elements computed in a call; for a larger model the validator's few calls must do


class Distance(NamedTuple):
    """Of one output. The figures are in real numbers; each is a root mean square, averaged over the calls."""

    worst: Difference
    error: float
    size: float  # of the export's output
    step: float  # between the output's codes, or 0


OutputKey: TypeAlias = tuple[str, str]  # the signature and the output's name


class Distances(NamedTuple):
    outputs: dict[OutputKey, Distance]
    notes: list[str]  # on what was done to the user's data
    obstacle: str = ""  # why nothing could be measured


def measure(file: ModelFile, export: ExportFile, request: Request) -> Distances:
    """Runs both on the request's data, or on random inputs. Raises RuntimeFailure if only the export fails."""
    try:
        with runtimes_for(export) as scratch:
            validation = Validation(file, export, request)
            sides = validation.sides(scratch)
            if sides is None:
                return Distances({}, [], validation.result.reason)
            comparison, candidate, runs = sides
            graphs = (signature.graph for signature in comparison.reference.signatures.values())
            is_cheap = request.data is None and len(file.data) + sum(map(computed_elements, graphs)) < _MOST_WORK
            while is_cheap and sum(len(call.parts) for run in runs for call in run) < _LEAST_RANDOM_CALLS:
                runs = runs + validation.random_runs(comparison.reference, request.seed + len(runs))
            figures: dict[OutputKey, list[tuple[float, float, float]]] = defaultdict(list)
            for made in comparison.reference_calls(candidate, runs):
                results = comparison.in_call(candidate, made).outputs(made.key, made.feeds)
                comparison.compare_outputs(comparison.outputs, made, results)
                for name, value in comparison.subject.model.signatures[made.key].outputs.items():
                    if value in made.wants:
                        figures[made.key, name].append(_figures(value, made.wants[value], results.get(name)))
    except RuntimeUnavailable as cause:
        return Distances({}, [], str(cause))
    outputs = {
        key: Distance(check.difference, *np.mean(figures[key], axis=0).tolist())
        for key, check in comparison.outputs.items()
        if check.difference and figures[key]
    }
    notes = validation.result.notes if request.data is not None else []
    return Distances(outputs, notes, "" if outputs else "LiteRT made none of the calls")


def _figures(value: Value, want: Array, got: Array | None) -> tuple[float, float, float]:
    """Returns the error, size and step of one call. For classes and other plain integers, the error is a share."""
    if got is None or got.shape != want.shape:
        return 1, 1, 0
    if value.is_quantized and value.quantization is not None:
        want, got = value.quantization.dequantize(want), value.quantization.dequantize(got)
    if want.dtype.kind not in "fc":
        return _root_mean_square(want != got) ** 2, 1, 0
    is_number = np.isfinite(want) & np.isfinite(got)
    size = _root_mean_square(got[is_number])
    is_lost = np.isfinite(want) != np.isfinite(got)
    error = _root_mean_square(want[is_number] - got[is_number]) if not is_lost.any() else max(size, 1)
    return error, size, real_range(value)[2]


def _root_mean_square(array: Array) -> float:
    return float(np.sqrt(np.mean(np.square(np.abs(array), dtype=np.float64)))) if array.size else 0.0
