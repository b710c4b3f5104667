"""The original in LiteRT, and the state of every kind of session."""

import subprocess
import sys

import numpy as np
import pytest

import tflite2tf
from tests.support.models import build, feed, op, result
from tests.support.networks import cnn
from tests.support.state_models import accumulator
from tflite2tf.backends.tflite.original import Original
from tflite2tf.containers import open_source
from tflite2tf.runtimes.kernels import KERNEL_NAMES
from tflite2tf.runtimes.litert import NoKernels
from tflite2tf.runtimes.session import Way
from tflite2tf.runtimes.worker import LITERT, started

KEY = "serving_default"


def original_of(ends):
    data = build(ends).data
    return Original(open_source(data), tflite2tf.load(data))


@pytest.mark.parametrize("kernels", KERNEL_NAMES)
def test_many_calls_give_chosen_inner_tensors_from_one_interpreter(kernels, monkeypatch):
    original = original_of(cnn())
    stem = tflite2tf.find_tensor(original.model, "stem").tensor_index
    requests, call = [], LITERT.call
    monkeypatch.setattr(LITERT, "call", lambda name, *rest, **more: requests.append(name) or call(name, *rest, **more))
    with started(LITERT):
        session = original.session({KEY: [stem]}, kernels)
        for level in range(5):
            outputs, tensors = session.call(KEY, {"image": np.full((1, 6, 8, 3), 4.0**level, np.float32)}, [stem])
            assert outputs["scores"].shape == (1, 5) and len(tensors) == 2
    assert tensors[stem].shape == (1, 6, 8, 4) and tensors[stem].max() == 6
    assert session.runtime.endswith(KERNEL_NAMES[kernels]) and requests.count("load") == 1


def test_a_model_that_no_kernels_run_gives_the_first_refusal():
    original = original_of(op("Unknown", feed(2, name="x")))
    with started(LITERT), pytest.raises(NoKernels, match="Unknown"):
        original.session().call(KEY, {"x": np.float32([1, 2])})


def test_each_way_has_its_own_state_until_a_reset():
    with started(LITERT):
        session = original_of(accumulator(np.zeros(3, np.float32))).session()

        def total(part):
            return -session.call(KEY, {"x": np.ones(3, np.float32)}, way=Way(part=part)).outputs["y"][0]

        assert [total(0), total(0), total(1), total(0)] == [1, 2, 1, 3]
        session.reset()
        assert [total(0), total(1)] == [1, 1]


@pytest.mark.parametrize(("name", "tensor"), [("export", "sum"), ("export.pb", "sum"), ("export.onnx", "sum/Add")])
def test_state_goes_on_where_only_an_inner_tensor_is_asked_for(name, tensor, tmp_path):
    model = tflite2tf.load(build(accumulator(np.zeros(3, np.float32))).data)
    next(node for node in model.nodes() if node.op == "ADD").output.name = "sum"
    export = tflite2tf.convert(model, tmp_path / name).destination
    ran = tflite2tf.run(export, {"x": np.ones((3, 3), np.float32)}, outputs=tensor)
    assert ran.outputs[tensor][:, 0].tolist() == [1, 2, 3]


def test_running_does_not_load_the_validator(tmp_path):
    (tmp_path / "m.tflite").write_bytes(build(op("NEG", feed(2, name="x"), out=result(name="y"))).data)
    program = "import sys, tflite2tf; tflite2tf.run('m.tflite', 'x=1'); print('tflite2tf.validator' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).strip() == "False"
