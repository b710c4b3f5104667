"""The state with which a runner makes the first call of an export whose state is explicit."""

import numpy as np

from tflite2tf.ir import Array, Signature
from tflite2tf.runtimes.candidate import Named


def initial_state(signature: Signature, feeds: Named) -> list[Array]:
    """In the order of the inputs. Each row of a batch starts from a copy of its own."""
    sizes = {
        size: fed for name, value in signature.inputs.items() for size, fed in zip(value.shape or (), feeds[name].shape)
    }
    arrays = []
    for state, value in zip(signature.state, signature.state_inputs.values()):
        array = state.initial.numpy()
        if value.shape and array.shape[0]:
            rows = value.shape[0] if isinstance(value.shape[0], int) else sizes.get(value.shape[0], array.shape[0])
            array = np.take(array, np.arange(rows) % array.shape[0], axis=0)
        arrays.append(array)
    return arrays
