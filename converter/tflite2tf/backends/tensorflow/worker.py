"""The process in which TensorFlow runs."""

from pathlib import Path

from tflite2tf.runtimes.worker import TENSORFLOW_EXTRAS, RuntimeFailure, RuntimeUnavailable, Worker, exclusive_use

TENSORFLOW = Worker("tflite2tf.backends.tensorflow.child", "TensorFlow", TENSORFLOW_EXTRAS)


def save_with_objects(graph_style: Path, folder: Path, record: str, frozen: list[str]) -> None:
    """In our own process TensorFlow would log, and would hang in a fork of a process that has used it."""
    with exclusive_use():
        try:
            TENSORFLOW.call("save_with_objects", str(graph_style.absolute()), str(folder.absolute()), record, frozen)
        except (RuntimeFailure, RuntimeUnavailable) as error:
            raise OSError(str(error)) from error
        finally:
            TENSORFLOW.release()
