"""Weights whose form decides which kernels are the reference, or how far a float form may be from them."""

import numpy as np
import pytest

import tflite2tf
from tests.importer.test_compression import compress
from tests.lowering.quantized.test_block_layers import FAMILIES
from tests.support.models import build, constant, feed, op
from tflite2tf.ir import Quantization


@pytest.mark.parametrize("family", ["int4", "uint8", "quant_spec"])
def test_blocks_and_specs_match_the_reference_kernels(family):
    found = tflite2tf.validate(build(FAMILIES[family]).data)
    assert (found.verdict, found.reference.endswith("reference kernels")) == ("match", True), found.reason


@pytest.mark.parametrize(("family", "factor"), [("int4", 1.01), ("quant_spec", 4)])
def test_their_float_forms_pass_unless_the_weights_are_wrong(family, factor, monkeypatch, tmp_path):
    """A `quant_spec` rounds the activations to four bits, so only a large fault stands out."""
    source = build(FAMILIES[family]).data
    right = tflite2tf.validate(source, quantization="float")
    assert right.passed, right.reason
    with monkeypatch.context() as patch:
        dequantize = Quantization.dequantize
        patch.setattr(Quantization, "dequantize", lambda self, codes: dequantize(self, codes) * np.float32(factor))
        tflite2tf.convert(source, tmp_path / "wrong.pb", quantization="float")
    assert tflite2tf.validate(source, tmp_path / "wrong.pb").verdict == "differs"


def test_compressed_weights_are_decoded_for_litert(tmp_path):
    def compressed(indices):
        table = np.float32([0.5, -2, 3, 7])
        plain = build(op("ADD", feed(5), constant(table[indices], name="weights"), table="AddOptions"))
        return compress(plain, indices, table, 2)

    source = compressed([0, 3, 1, 2, 1])
    tflite2tf.convert(compressed([0, 3, 1, 2, 2]), tmp_path / "other.pb")
    assert tflite2tf.validate(source).verdict == "match"
    assert tflite2tf.validate(source, tmp_path / "other.pb").verdict == "differs"
