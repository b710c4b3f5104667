"""Runs a language model's `decode` signature: python -m benchmarks.tokens EXPORT [MODEL.tflite]

With a model, it takes turns with LiteRT's reference kernels, and prints the fastest call of each, in seconds.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial

import tensorflow as tf

_CALLS = 12


def _fastest(calls: list[Callable[[], object]]) -> list[float]:
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(_CALLS):
        for call, taken in zip(calls, times):
            start = time.perf_counter()
            call()
            taken.append(time.perf_counter() - start)
    return list(map(min, times))


def main(export: str, model: str | None = None) -> None:
    signatures = tf.saved_model.load(export).signatures
    for key in sorted(signatures, key=lambda key: key == "decode"):
        specs = signatures[key].structured_input_signature[1]
        feeds = {name: tf.ones(spec.shape, spec.dtype) for name, spec in specs.items()}
        signatures[key](**feeds)
    calls: list[Callable[[], object]] = [partial(signatures["decode"], **feeds)]
    if model:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        runner = Interpreter(model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF).get_signature_runner
        calls.append(partial(runner("decode"), **{name: tensor.numpy() for name, tensor in feeds.items()}))
    print(json.dumps(_fastest(calls)))


if __name__ == "__main__":
    main(*sys.argv[1:])
