"""The accuracy that an app gets of the original and of the new file, if the data is class folders."""

from contextlib import suppress

from tflite2tf.comparing.file_accuracy import file_accuracy
from tflite2tf.containers import ModelFile
from tflite2tf.errors import UsageError
from tflite2tf.inputs import Data, Fitting
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.updating.results import UpdateResult


def report_accuracy(
    result: UpdateResult,
    original: ModelFile,
    new: ModelFile,
    data: Data,
    fitting: Fitting | None,
    labels: tuple[str, ...] | None = None,
) -> None:
    # The checks have already said so if LiteRT cannot run the file, and data for a tuned part need not fit the whole.
    with suppress(RuntimeFailure, UsageError):
        result.accuracy, notes = file_accuracy(new, data, fitting, labels)
        result.notes += notes
        if result.accuracy:
            result.accuracy_before, _ = file_accuracy(original, data, fitting, labels)
