"""Runs Keras exports, in the validator's child processes.

A model of a table runs as source, on one back end that its contents pick. With TFLITE2TF_ALL_KERAS=1 in the
environment, it runs in both formats on all three.
"""

import os
import zlib

import numpy as np

import tflite2tf
from tests.support.refusals import refused_if_listed
from tests.support.runtimes import assert_same_results, exported
from tflite2tf.backends.keras.wide_integers import casts_float_to_int64
from tflite2tf.backends.keras.workers import WORKERS
from tflite2tf.errors import UnsupportedError
from tflite2tf.options import KERAS_BACKENDS


def run_keras(source, calls, backend="torch", suffix=".py", **options):
    """Each call starts from fresh state."""
    with exported(source, suffix, **{"state": "reset", **options}) as conversion:
        WORKERS[backend].call("load", str(conversion.destination))
        [ends] = conversion.signatures.values()
        results = (WORKERS[backend].call("call", [feeds[name] for name in ends.inputs]) for _, feeds in calls)
        return [dict(zip(ends.outputs, arrays, strict=True)) for arrays in results]


def check_keras(data, calls, wants):
    """Requires that the export gives the first of these results, unless its refusal is listed.

    A quantized model is left out, since its export has other numbers.
    """
    model = tflite2tf.load(data)
    is_quantized = any(value.is_quantized for graph in model.graphs for value in graph.values())
    if is_quantized or len(model.signatures) > 1:
        return
    want = _saturated(model, wants[0])
    with refused_if_listed("keras", UnsupportedError):
        if os.environ.get("TFLITE2TF_ALL_KERAS"):
            _compare_everywhere(data, calls[0], want)
        else:
            _compare(data, calls[0], want, KERAS_BACKENDS[zlib.crc32(data) % len(KERAS_BACKENDS)], ".py")


def _saturated(model, want):
    """A float that is cast to int64 becomes the nearest int32, as the conversion says."""
    [signature] = model.signatures.values()
    casts = [
        name for name, value in signature.outputs.items() if value.producer and casts_float_to_int64(value.producer)
    ]
    return want | {name: np.clip(want[name], -(2**31), 2**31 - 1) for name in casts if name in want}


def _compare(data, call, want, backend, suffix):
    [got] = run_keras(data, [call], backend, suffix)
    widened = {name: x.astype("int64") if want[name].dtype == "int64" else x for name, x in got.items()}
    assert_same_results([want], [widened])


def _compare_everywhere(data, call, want):
    """Runs both formats on all back ends. A `.keras` file may be refused only for a class that the source has."""
    with exported(data, ".py", state="reset") as conversion:
        has_classes = "\nclass " in conversion.destination.read_text()
    for backend in KERAS_BACKENDS:
        _compare(data, call, want, backend, ".py")
        try:
            _compare(data, call, want, backend, ".keras")
        except UnsupportedError as error:
            assert has_classes and all("a layer class of its own" in problem for problem in error.problems), error
