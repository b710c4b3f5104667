"""The accuracy that an app gets of a .tflite."""

from tflite2tf.backends.tflite.app_session import AppSession
from tflite2tf.comparison.accuracy import Accuracy, Tally
from tflite2tf.containers import ModelFile
from tflite2tf.inputs import Data, Fitting, read_samples
from tflite2tf.planning import typed_model
from tflite2tf.runtimes.worker import LITERT, started


def file_accuracy(
    file: ModelFile, data: Data, fitting: Fitting | None, labels: tuple[str, ...] | None = None
) -> tuple[Accuracy | None, list[str]]:
    """Returns what `Tally.result` does. Raises RuntimeFailure if LiteRT cannot run the file on the data."""
    session = AppSession("accuracy", file, typed_model(file))
    card = session.card
    tally = Tally(card, labels)
    with started(LITERT):
        for sample in read_samples(data, {key: ports.inputs for key, ports in card.items() if ports.inputs}, fitting):
            if not sample.title:  # it is no file
                break
            if session.has_state:
                session.reset()
            tally.add(sample, [session.call(sample.signature, feeds).outputs for feeds in sample.calls])
    return tally.result()
