"""A runtime that cannot answer says nothing of the export, and a validation is safe in threads and forks."""

import multiprocessing
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import tflite2tf
from tests.support.models import build, feed, op, random
from tests.support.runtimes import run_saved_model
from tflite2tf import validate
from tflite2tf.runtimes.worker import LITERT, Worker

SINE, COSINE = (build(op(name, feed(4, name="x"))).data for name in ("SIN", "COS"))


def test_a_missing_runtime_is_not_a_difference(monkeypatch):
    worker = Worker("tflite2tf.backends.tensorflow.child", "TensorFlow")
    monkeypatch.setattr("tflite2tf.backends.tensorflow.session.TENSORFLOW", worker)
    monkeypatch.setattr(worker, "_module", "a_module_that_is_not_installed")
    found = validate(SINE)
    assert (found.verdict, found.exit_status) == ("not validated", 3)
    assert "TensorFlow cannot be loaded" in found.reason and "is not installed" in found.reason


@pytest.mark.parametrize("after", [1, 4, 9])
def test_a_killed_runtime_is_not_a_difference(after, tmp_path, monkeypatch):
    tflite2tf.convert(SINE, tmp_path / "copy.tflite")
    calls = []

    def call(*arguments, call=LITERT.call, **settings):
        calls.append(arguments)
        answer = call(*arguments, **settings)
        if len(calls) == after:
            os.kill(LITERT.start().pid, signal.SIGKILL)
        return answer

    monkeypatch.setattr(LITERT, "call", call)
    found = validate(SINE, tmp_path / "copy.tflite")
    assert (found.verdict, found.exit_status) == ("not validated", 3) and "LiteRT was killed" in found.reason
    assert validate(SINE, tmp_path / "copy.tflite").verdict == "match"


def test_two_threads_get_their_own_verdicts(tmp_path):
    tflite2tf.convert(SINE, tmp_path / "sine.pb")
    with ThreadPoolExecutor(4) as pool:
        verdicts = list(pool.map(lambda source: validate(source, tmp_path / "sine.pb").verdict, [SINE, COSINE] * 4))
    assert verdicts == ["match", "differs"] * 4


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_validates_after_its_parent(tmp_path):
    copy = tflite2tf.convert(SINE, tmp_path / "copy.tflite").destination
    assert validate(SINE, copy).passed
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(validate(COSINE, copy).exit_status + 10)
    )
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 11 and validate(SINE, copy).passed


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_makes_and_validates_a_trainable_export():
    model = build(op("FULLY_CONNECTED", feed(2, 3), random(4, 3), random(4))).data
    run_saved_model(model, [])  # TensorFlow's threads do not survive a fork
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(validate(model, trainable=True, per_op=True).exit_status + 10)
    )
    child.start()
    child.join(300)
    child.kill()
    assert child.exitcode == 10


def test_a_package_is_hidden_only_while_the_runtime_loads(tmp_path, monkeypatch):
    runtime = """
def has_extra():
    try:
        import colorsys
    except ImportError:
        return False
    return True

had_extra = has_extra()
then_and_now = lambda: (had_extra, has_extra())
"""
    (tmp_path / "a_runtime.py").write_text(runtime)
    monkeypatch.syspath_prepend(tmp_path)
    worker = Worker("a_runtime", "a runtime", ["colorsys"])
    assert worker.call("then_and_now") == (False, True)
    worker.stop()
