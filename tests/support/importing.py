"""Shortcuts for tests that look at what the importer has read."""

import tflite2tf
from tests.support.models import build, op


def operators(data):
    return [node for node in tflite2tf.load(data).nodes() if node.op != "Const"]


def imported(tensor):
    """The value of a tensor that an unknown operator reads."""
    return operators(build(op("Reader", tensor, out="float32")).data)[0].input(0)


def exported(source):
    return tflite2tf.to_graph_def(source).SerializeToString(deterministic=True)
