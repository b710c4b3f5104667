"""Quantizes built models, and runs the results in LiteRT apart from the product's own check."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import tflite2tf

RESOLVERS = {"reference": OpResolverType.BUILTIN_REF, "xnnpack": OpResolverType.AUTO}


def normal(count, *shape, seed=0):
    return np.random.default_rng(seed).normal(0, 1, (count, *shape)).astype("f")


def interpreter(model, kernels="xnnpack"):
    content = model if isinstance(model, bytes) else model.read_bytes()
    found = Interpreter(model_content=content, experimental_op_resolver_type=RESOLVERS[kernels])
    found.allocate_tensors()
    return found


def answers(model, *rows, kernels="xnnpack"):
    """Returns each output for all calls. `rows` has the calls' data for each input."""
    runner, calls = interpreter(model, kernels), []
    for feeds in zip(*rows):
        for detail, feed in zip(runner.get_input_details(), feeds, strict=True):
            runner.set_tensor(detail["index"], feed)
        runner.invoke()
        calls.append([runner.get_tensor(detail["index"]) for detail in runner.get_output_details()])
    return [np.stack(output) for output in zip(*calls)]


def relative_error(want, got):
    return float(np.linalg.norm(np.float64(got) - want) / np.linalg.norm(np.float64(want)))


def errors(original, new, *rows, kernels="xnnpack"):
    pairs = zip(answers(original, *rows), answers(new, *rows, kernels=kernels), strict=True)
    return [relative_error(want, got) for want, got in pairs]


def operators(model):
    return [node for node in tflite2tf.load(model).nodes() if node.op != "Const"]


def staying(result):
    return {each.tensor: each.reason for each in result.float_operators}
