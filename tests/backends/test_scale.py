import subprocess
import sys

import numpy as np
import pytest

import tflite2tf
from tests.support.models import build, feed, op, random
from tests.support.runtimes import assert_same_results, calls_of, op_types, run_litert, run_saved_model
from tflite2tf.backends.tensorflow import checkpoint, graph_def, weights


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


@pytest.fixture
def oversized(monkeypatch):
    """A model that is past the limits, once those are lowered. Its first weights span several shards."""
    for module in (weights, graph_def):
        monkeypatch.setattr(module, "MOST_GRAPH_BYTES", 2**18)
    monkeypatch.setattr(checkpoint, "_SHARD_BYTES", 2**17)
    hidden = op("FULLY_CONNECTED", feed(2, 401), random(301, 401), random(301))
    return build(op("FULLY_CONNECTED", hidden, random(71, 301), None))


def test_an_oversized_model_keeps_its_weights_in_a_checkpoint(oversized, tmp_path):
    tflite2tf.convert(oversized.data, tmp_path / "out")
    shards = [path.stat().st_size for path in (tmp_path / "out" / "variables").glob("*.data-*")]
    assert sum(shards) >= np.float32().nbytes * 301 * (401 + 71)
    assert max(shards) <= 2**17
    assert (tmp_path / "out" / "saved_model.pb").stat().st_size < 2**14
    assert_same_results(run_litert(oversized), run_saved_model(oversized.data, calls_of(oversized)))


def test_an_oversized_model_is_refused_as_a_graph_def(oversized, tmp_path):
    with pytest.raises(tflite2tf.UnsupportedError, match="write a SavedModel"):
        tflite2tf.convert(oversized.data, tmp_path / "out.pb")
    assert not list(tmp_path.iterdir())
