"""The example that opens each pass for layers and activations is a test."""

import doctest
import importlib

import pytest

from tests.support.text_models import operators, parse

PASSES = "activations biases clips dense dilation layers_1d softmax tidying transposed_convolutions upsampling".split()


@pytest.mark.parametrize("name", PASSES)
def test_picture(name):
    module = importlib.import_module(f"tflite2tf.passes.raising.{name}")
    failed, attempted = doctest.testmod(module, extraglobs={"parse": parse, "operators": operators})
    assert attempted and not failed
