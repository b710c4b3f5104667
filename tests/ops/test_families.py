import subprocess
import sys

import pytest

from tests.support.models import build, feed, op
from tflite2tf.ops import DEFINITIONS


def in_a_fresh_process(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True).stdout


def test_a_conversion_imports_only_the_families_that_it_needs(tmp_path):
    (tmp_path / "model.tflite").write_bytes(build(op("ADD", feed(2, 3), feed(3))).data)
    code = "import sys, tflite2tf; tflite2tf.convert(*sys.argv[1:]); print(*sys.modules)"
    modules = set(in_a_fresh_process(code, tmp_path / "model.tflite", tmp_path / "out").split())
    assert "tflite2tf.lowering.plain.arithmetic" in modules
    assert not modules & {"tensorflow", "tflite2tf.ops.lstm", "tflite2tf.lowering.quantized", "tflite2tf.validator"}


def test_a_replacement_outlasts_the_import_of_its_family():
    code = "from tflite2tf.lowering.registry import PLAIN; PLAIN['SVDF'] = 'mine'; print(dict(PLAIN)['SVDF'])"
    assert in_a_fresh_process(code) == "mine\n"


def test_two_families_cannot_claim_one_operator():
    with pytest.raises(ValueError, match="ADD is registered twice"):
        DEFINITIONS.add("ADD", DEFINITIONS["ADD"])
