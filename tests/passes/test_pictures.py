"""The example that opens each pass is a test."""

import doctest
import importlib

import pytest

from tests.support.text_models import operators, parse
from tflite2tf.passes import remove_dead_nodes

PASSES = """channels_first constant_folding cutting dead_nodes dense_as_convolution dequantization dtype_propagation
explicit_state half_weights inlining input_shapes new_sizes qdq raising.blocks raising.blocks.ranges reading_order
rebatching reshape_targets shape_inference transposes unrelated_weights unsigned_codes untying""".split()


@pytest.mark.parametrize("name", PASSES)
def test_picture(name):
    names = {"parse": parse, "operators": operators, "remove_dead_nodes": remove_dead_nodes}
    failed, attempted = doctest.testmod(importlib.import_module(f"tflite2tf.passes.{name}"), extraglobs=names)
    assert attempted and not failed
