"""Decodes on one thread, in ONNX Runtime or in XNNPACK: python one_thread_tokens.py MODEL FIGURES.json

It notes the CPU seconds from the file to the first token, and those of the quickest later one.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

_CALLS = 15


def _in_onnx_runtime(path: str) -> tuple[float, Callable[[], object]]:
    import onnxruntime

    start = time.process_time()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    feeds = {x.name: np.ones(x.shape, "int32" if "int" in x.type else "float32") for x in session.get_inputs()}
    return start, partial(session.run, None, feeds)


def _in_xnnpack(path: str) -> tuple[float, Callable[[], object]]:
    from ai_edge_litert.interpreter import Interpreter

    start = time.process_time()
    decode = Interpreter(path, num_threads=1).get_signature_runner("decode")
    feeds = {name: np.ones(x["shape"], x["dtype"]) for name, x in decode.get_input_details().items()}
    return start, partial(decode, **feeds)


def main(model: str, figures: str) -> None:
    start, decode = (_in_onnx_runtime if model.endswith(".onnx") else _in_xnnpack)(model)
    seconds = []
    for _ in range(_CALLS):
        decode()
        seconds.append(time.process_time() - start)
        start = time.process_time()
    Path(figures).write_text(json.dumps([seconds[0], min(seconds[1:])]))


if __name__ == "__main__":
    main(*sys.argv[1:])
