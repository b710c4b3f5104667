"""The class of session, for `Backend.runner`."""

from tflite2tf.backends.tflite.session import TfliteSession


def LiteRunner() -> type[TfliteSession]:
    return TfliteSession
