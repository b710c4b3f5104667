"""The class of session, for `Backend.runner`."""

from tflite2tf.backends.tensorflow.session import TensorFlowSession


def TensorFlowRunner() -> type[TensorFlowSession]:
    return TensorFlowSession
