"""Runs a model in TFLite Micro, in an environment that has `tflite-micro` and need not have tflite2tf.

    python scripts/micro_answers.py MODEL CALLS.npy

Prints as JSON the first output of each call.
"""

import json
import sys
from importlib import import_module
from typing import Any

import numpy as np

_ARENA_BYTES = 2**20


def answers(model: str, calls: str) -> list[Any]:
    runtime: Any = import_module("tflite_micro.python.tflite_micro.runtime")
    interpreter = runtime.Interpreter.from_file(model, arena_size=_ARENA_BYTES)
    outputs = []
    for call in np.load(calls):
        interpreter.set_input(call, 0)
        interpreter.invoke()
        outputs.append(interpreter.get_output(0).ravel().tolist())
    return outputs


if __name__ == "__main__":
    print(json.dumps(answers(*sys.argv[1:])))
