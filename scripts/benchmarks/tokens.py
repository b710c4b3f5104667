"""Runs a language model's signatures: python -m benchmarks.tokens EXPORT MODEL.tflite FIGURES.json

It notes its peak memory. Then `decode` takes turns with LiteRT's reference kernels, if they run the model, and it notes
the fastest call of each, in seconds on the clock and of CPU time.
"""

import json
import resource
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import tensorflow as tf

_CALLS = 12


def _fastest(calls: list[Callable[[], object]]) -> dict[str, list[float]]:
    wall, cpu = [float("inf")] * len(calls), [float("inf")] * len(calls)
    for _ in range(_CALLS):
        for index, call in enumerate(calls):
            start, used = time.perf_counter(), time.process_time()
            call()
            wall[index] = min(wall[index], time.perf_counter() - start)
            cpu[index] = min(cpu[index], time.process_time() - used)
    return {"time": wall, "CPU time": cpu}


def main(export: str, model: str, figures: str) -> None:
    signatures = tf.saved_model.load(export).signatures
    for key in sorted(signatures, key=lambda key: key == "decode"):
        specs = signatures[key].structured_input_signature[1]
        feeds = {name: tf.ones(spec.shape, spec.dtype) for name, spec in specs.items()}
        for _ in range(3):
            signatures[key](**feeds)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)

    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    seconds = {}
    with suppress(RuntimeError, ValueError):
        runner = Interpreter(model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF).get_signature_runner
        theirs = partial(runner("decode"), **{name: tensor.numpy() for name, tensor in feeds.items()})
        seconds = _fastest([partial(signatures["decode"], **feeds), theirs])
    Path(figures).write_text(json.dumps([peak, seconds]))


if __name__ == "__main__":
    main(*sys.argv[1:])
