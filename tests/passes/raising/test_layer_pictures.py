"""The example that opens each raising pass is a test. Those of recurrent layers run with the tests of loops."""

import doctest
import importlib

import pytest

from tests.support.text_models import operators, parse
from tflite2tf.passes.raising import STAGES
from tflite2tf.passes.raising.recurrent import RECURRENT_PASSES

PASSES = {rewrite for passes in STAGES.values() for rewrite in passes} - set(RECURRENT_PASSES)


@pytest.mark.parametrize("name", sorted({rewrite.__module__ for rewrite in PASSES}))
def test_picture(name):
    module = importlib.import_module(name)
    failed, attempted = doctest.testmod(module, extraglobs={"parse": parse, "operators": operators})
    assert attempted and not failed
