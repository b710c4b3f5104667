"""Runs PyTorch exports, in the validator's child process.

A third of the tables' rows run, and a tenth of their variants, which their names pick. With TFLITE2TF_ALL_TORCH=1 in
the environment, all do.
"""

import os
import zlib

import numpy as np

import tflite2tf
from tests.support.models import build
from tests.support.refusals import LISTING, refused_if_listed
from tests.support.runtimes import assert_same_results, calls_of, exported
from tflite2tf.backends.torch.session import PYTORCH
from tflite2tf.errors import UnsupportedError
from tflite2tf.runtimes.worker import Worker

USER = Worker("tests.support.torch_user", "PyTorch")


def run_torch(source, calls, **options):
    """Each call starts from fresh state, and has the file's own layout."""
    with exported(source, ".py", **{"format": "torch", "state": "reset", "channels_first": False, **options}) as made:
        PYTORCH.call("load", str(made.destination))
        [ends] = made.signatures.values()
        results = (PYTORCH.call("call", [feeds[name] for name in ends.inputs]) for _, feeds in calls)
        return [dict(zip(ends.outputs, arrays, strict=True)) for arrays in results]


def check_torch(data, calls, wants, variant=""):
    """Requires that the export gives the first of these results, unless its refusal is listed.

    A quantized model is left out, since its export has other numbers.
    """
    is_picked = zlib.crc32(f"torch {LISTING.test} {variant}".encode()) % (10 if variant else 3) == 0
    if not (is_picked or LISTING.is_recording or os.environ.get("TFLITE2TF_ALL_TORCH")):
        return
    model = tflite2tf.load(data)
    if len(model.signatures) > 1 or any(value.is_quantized for graph in model.graphs for value in graph.values()):
        return
    with refused_if_listed("torch", UnsupportedError, variant):
        assert_same_results(wants[:1], run_torch(data, calls[:1]))


def torch_export(case, folder, **options):
    """Returns the model's bytes, the source's path, and the feeds in the order of `forward`, in the file's layout."""
    built = build(case)
    made = tflite2tf.convert(built.data, folder / "net.py", format="torch", **options)
    [(_, feeds)] = calls_of(built)
    inputs = made.signatures["serving_default"].inputs
    reals = [_as_real(feeds[name], info) for name, info in inputs.items() if name in feeds]
    return built.data, made.destination, reals


def _as_real(array, info):
    return array if info.scale is None else (array.astype("float32") - info.zero_point) * np.float32(info.scale)
