"""The processes in which Keras runs, by the name of its back end."""

from tflite2tf.options import KERAS_BACKENDS
from tflite2tf.runtimes.worker import Worker

WORKERS = {
    name: Worker("tflite2tf.backends.keras.child", f"Keras on {name}", KERAS_BACKEND=name) for name in KERAS_BACKENDS
}
