"""Raising: chains of operators become the layers that they were made from, for the back ends that have those.

Each pass takes a float model whose constants are folded, and declines wherever it is not sure. A raised operator is
defined under `ops/` and has a lowering like any other, so a back end needs no native form for it.
"""

from collections.abc import Callable

from tflite2tf.ir import Model
from tflite2tf.passes.pipeline import run_pass
from tflite2tf.passes.raising.recurrent import RECURRENT_PASSES

_PASSES: tuple[Callable[[Model], Model], ...] = (*RECURRENT_PASSES,)


def raise_layers(model: Model) -> Model:
    for rewrite in _PASSES:
        run_pass(model, rewrite)
    return model
