"""Runs Keras exports, in the validator's child processes.

A model of a table runs as source, on one back end that its contents pick. With TFLITE2TF_ALL_KERAS=1 in the
environment, it runs in both formats on all three.
"""

import os
import zlib

import numpy as np

import tflite2tf
from tests.support.runtimes import assert_same_results, exported
from tflite2tf.backends.keras.runner import WORKERS
from tflite2tf.backends.keras.wide_integers import casts_float_to_int64
from tflite2tf.errors import UnsupportedError
from tflite2tf.options import KERAS_BACKENDS

# All that the Keras export may refuse of the tables. docs/keras.md lists the same.
_BEYOND_KERAS = (
    "on some back ends",
    "on all of its back ends",
    "a Keras model needs an input",
    "Keras needs the rank of",
    "fixed size in Keras",
    "its axes and settings to be constants",
    "keras.ops cannot read the bits",
    "keras.ops has nothing for",
    "Keras computes integers in 32",
    "Keras draws other numbers",
    "of an empty tensor",
    "its condition changes a variable",
    "is zero or not fixed",
    "ARG_MAX: an axis that is not constant",
)


def run_keras(source, calls, backend="torch", suffix=".py", **options):
    """Each call starts from fresh state."""
    with exported(source, suffix, **{"state": "reset", **options}) as conversion:
        WORKERS[backend].call("load_whole", str(conversion.destination))
        [ends] = conversion.signatures.values()
        results = (WORKERS[backend].call("call", [feeds[name] for name in ends.inputs]) for _, feeds in calls)
        return [dict(zip(ends.outputs, arrays, strict=True)) for arrays in results]


def _needs_64_bits(feeds):
    """Then so do the sums and indices that are made of them."""
    return any(x.dtype.kind == "i" and np.abs(x.astype(float)).max(initial=0) > 2**30 for x in feeds.values())


def _saturated(model, want):
    """A float that is cast to int64 becomes the nearest int32, as the conversion says."""
    [signature] = model.signatures.values()
    casts = [
        name for name, value in signature.outputs.items() if value.producer and casts_float_to_int64(value.producer)
    ]
    return want | {name: np.clip(want[name], -(2**31), 2**31 - 1) for name in casts if name in want}


def check_keras(data, calls, wants):
    """Against the first of LiteRT's results. A quantized model is left out, since its export has other numbers."""
    model = tflite2tf.load(data)
    is_quantized = any(value.is_quantized for graph in model.graphs for value in graph.values())
    if is_quantized or len(model.signatures) > 1 or _needs_64_bits(calls[0][1]):
        return
    runs = [(KERAS_BACKENDS[zlib.crc32(data) % len(KERAS_BACKENDS)], ".py")]
    if os.environ.get("TFLITE2TF_ALL_KERAS"):
        runs = [(backend, suffix) for backend in KERAS_BACKENDS for suffix in (".py", ".keras")]
    for backend, suffix in runs:
        try:
            [got] = run_keras(data, calls[:1], backend, suffix)
        except UnsupportedError as error:
            reasons = (*_BEYOND_KERAS, "a layer class of its own") if suffix == ".keras" else _BEYOND_KERAS
            assert all(any(reason in problem for reason in reasons) for problem in error.problems), error
        else:
            widened = {name: x.astype("int64") if wants[0][name].dtype == "int64" else x for name, x in got.items()}
            assert_same_results([_saturated(model, wants[0])], [widened])
