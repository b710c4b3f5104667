import subprocess
import sys

import pytest

import tflite2tf
from tests.support.models import build, feed, op, random
from tests.support.runtimes import op_types
from tflite2tf.backends.tensorflow import graph_def, program


def test_a_chain_longer_than_the_recursion_limit():
    x = feed(2, 3)
    for index in range(3000):
        x = op("ADD", x, random(3)) if index % 2 else op("NEG", x)
    assert op_types(build(x).data).count("BiasAdd") == 1500


def test_more_models_than_files_that_may_be_open(tmp_path):
    data = build(op("ADD", feed(2, 3), random(3))).data
    for index in range(150):
        (tmp_path / f"{index}.tflite").write_bytes(data)
    code = (
        "import os, resource, runpy; os.cpu_count = lambda: 1; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64));"
        "runpy.run_module('tflite2tf', run_name='__main__')"
    )
    arguments = ["convert", tmp_path, "-o", tmp_path / "out", "--format", "graphdef"]
    subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, check=True)
    assert len(list((tmp_path / "out").iterdir())) == 150


@pytest.mark.parametrize("weights_dtype", ["float32", "float16"])
def test_an_oversized_model_is_refused_as_a_graph_def(weights_dtype, tmp_path, monkeypatch):
    for module in (graph_def, program):
        monkeypatch.setattr(module, "MOST_GRAPH_BYTES", 2**17)
    model = build(op("FULLY_CONNECTED", feed(2, 401), random(301, 401), None))
    with pytest.raises(tflite2tf.UnsupportedError, match="write a SavedModel"):
        tflite2tf.convert(model.data, tmp_path / "out.pb", weights_dtype=weights_dtype)
    assert not list(tmp_path.iterdir())
