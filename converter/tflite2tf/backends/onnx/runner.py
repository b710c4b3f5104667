"""The class of session, for `Backend.runner`."""

from tflite2tf.backends.onnx.session import OnnxSession


def OnnxRunner() -> type[OnnxSession]:
    return OnnxSession
