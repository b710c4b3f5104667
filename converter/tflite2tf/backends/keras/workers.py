"""The processes in which Keras runs, by the name of its back end."""

from tflite2tf.options import KERAS_BACKENDS
from tflite2tf.runtimes.worker import TENSORFLOW_EXTRAS, Worker

_HIDDEN = {"tensorflow": TENSORFLOW_EXTRAS}
WORKERS = {
    name: Worker("tflite2tf.backends.keras.child", f"Keras on {name}", _HIDDEN.get(name, ()), KERAS_BACKEND=name)
    for name in KERAS_BACKENDS
}
