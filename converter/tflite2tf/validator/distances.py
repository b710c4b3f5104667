"""How far an export's outputs are from a file's in LiteRT, on the validator's inputs but without a verdict."""

from typing import NamedTuple, TypeAlias

from tflite2tf.comparison.distances import Distance, Distances
from tflite2tf.comparison.side_by_side import Run
from tflite2tf.containers import ModelFile
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.worker import RuntimeUnavailable
from tflite2tf.validator.exploration import computed_elements
from tflite2tf.validator.reference import Reference
from tflite2tf.validator.results import Difference
from tflite2tf.validator.sampling import sampled_runs
from tflite2tf.validator.validation import Request, validation_of

_LEAST_RANDOM_CALLS = 12  # of LiteRT, so that one input on which a rounding flips does not decide the mean
_MOST_WORK = 10**7  # bytes read and elements computed in a call; for a larger model the validator's few calls must do

OutputKey: TypeAlias = tuple[str, str]  # the signature and the output's name


class Measurement(NamedTuple):
    means: dict[OutputKey, Distance]
    worst: dict[OutputKey, Difference]
    notes: list[str]  # on what was done to the user's data
    obstacle: str = ""  # why nothing could be measured

    @staticmethod
    def prevented_by(obstacle: str) -> "Measurement":
        return Measurement({}, {}, [], obstacle)


def measure(file: ModelFile, export: ExportFile, request: Request) -> Measurement:
    """Runs both on the request's data, or on random inputs. Raises RuntimeFailure if only the export fails."""
    distances = Distances[OutputKey]()
    try:
        with validation_of(file, export, request) as validation:
            checks = validation.load()
            if checks is None:
                return Measurement.prevented_by(validation.result.reason)
            for expected in checks.comparison.expected_calls(_runs(checks.reference, len(file.data), request.seed)):
                outputs = checks.call_export(expected).outputs
                checks.check_outputs(checks.outputs, expected, outputs)
                for name, value in checks.comparison.pairings[expected.key].outputs.items():
                    if value in expected.wants:
                        distances.add((expected.key, name), value, expected.wants[value], outputs.get(name))
    except RuntimeUnavailable as cause:
        return Measurement.prevented_by(str(cause))
    means = distances.means()
    worst = {key: check.difference for key, check in checks.outputs.items() if check.difference and key in means}
    notes = validation.result.notes if request.data is not None else []
    return Measurement(
        {key: means[key] for key in worst}, worst, notes, "" if worst else "LiteRT made none of the calls"
    )


def _runs(reference: Reference, file_bytes: int, seed: int) -> list[Run]:
    """Returns the validator's runs, and more random ones if they are cheap."""
    model, runs = reference.original.model, list(reference.runs)
    work = file_bytes + sum(computed_elements(model.signatures[key].graph) for key in reference.plans)
    if reference.plans and work < _MOST_WORK:
        while sum(len(call.parts) for run in runs for call in run) < _LEAST_RANDOM_CALLS:
            runs += sampled_runs(model, reference.plans, reference.batching, seed + len(runs))
    return runs
