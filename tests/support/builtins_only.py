"""Runs what `--builtins-only` writes."""

import pytest

import tflite2tf
from tests.support.runtimes import assert_same_results, calls_of, exported
from tflite2tf.errors import UnsupportedError
from tflite2tf.runtimes.worker import LITERT


def rewritten(source, **options):
    with exported(source, ".tflite", builtins_only=True, **options) as conversion:
        return conversion.destination.read_bytes()


def operators_of(data):
    return [node.custom_code or node.op for node in tflite2tf.load(data).nodes() if node.op != "Const"]


def run_file(data, calls, resolver):
    """The outputs of each call, by name."""
    model = tflite2tf.load(data)
    LITERT.call("load", "test", data, resolver, False)
    results = []
    for key, feeds in calls:
        signature = model.signatures[key]
        fed = {signature.inputs[name].tensor_index: array for name, array in feeds.items()}
        wanted = {name: value.tensor_index for name, value in signature.outputs.items()}
        tensors = LITERT.call("invoke", "test", model.graphs.index(signature.graph), fed, list(wanted.values()))
        results.append({name: tensors[index] for name, index in wanted.items()})
    return results


def check_rewritten(source, calls, wants):
    """The rewritten file has no custom op, and gives these results in the reference kernels and in XNNPACK."""
    data = rewritten(source)
    assert not [node for node in tflite2tf.load(data).nodes() if node.op == "CUSTOM"]
    for resolver in ("BUILTIN_REF", "AUTO"):
        assert_same_results(wants, run_file(data, calls, resolver))


def check_built(built, *wants):
    names = built.signatures["serving_default"][2]
    check_rewritten(built.data, calls_of(built), [dict(zip(names, wants, strict=True))])


def refusal_of(source):
    with pytest.raises(UnsupportedError) as raised:
        rewritten(source)
    return str(raised.value)
