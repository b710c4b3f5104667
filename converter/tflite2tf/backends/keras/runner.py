"""The class of session, for `Backend.runner`."""

from tflite2tf.backends.keras.session import KerasSession
from tflite2tf.backends.keras.workers import WORKERS as WORKERS


def KerasRunner() -> type[KerasSession]:
    return KerasSession
