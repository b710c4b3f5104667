"""Makes a right export look wrong to the validator."""

from tflite2tf.backends.tensorflow.session import TensorFlowSession
from tflite2tf.runtimes.session import PLAIN


def spoil_outputs(patch, spoil):
    """Changes each output of a TensorFlow export that is run as users run it. `patch` is a MonkeyPatch."""
    call = TensorFlowSession.call

    def spoilt(*arguments, way=PLAIN, **settings):
        results = call(*arguments, way=way, **settings)
        if way != PLAIN:
            return results
        return results._replace(outputs={name: spoil(array) for name, array in results.outputs.items()})

    patch.setattr(TensorFlowSession, "call", spoilt)
