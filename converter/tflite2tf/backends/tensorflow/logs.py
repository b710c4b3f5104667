"""Importing TensorFlow into this process, which only a trainable export needs."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tflite2tf.options import VERBOSE_VARIABLE

_REDIRECTING = threading.RLock()  # standard error belongs to the whole process


@contextmanager
def quiet_tensorflow() -> Iterator[Any]:
    """TensorFlow, with what it logs hidden, and its failures to write as OSError."""
    with _REDIRECTING:
        yield from _without_logs()


def _without_logs() -> Iterator[Any]:
    sys.stderr.flush()
    stderr = os.dup(2)
    try:
        if not os.environ.get(VERBOSE_VARIABLE):
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), 2)
        import tensorflow as tf

        try:
            yield tf
        except tf.errors.OpError as error:
            raise OSError(" ".join(error.message.split())) from error
    finally:
        sys.stderr.flush()
        os.dup2(stderr, 2)
        os.close(stderr)
