"""The example writes the text that LiteRT writes, with a small model of the benchmark's."""

import json

import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import tflite2tf
from benchmarks.decoder import Size, write_decoder
from examples.generate_text import answer, generate
from tests.support.containers import HUGGING_FACE, hugging_face, litertlm

WORDS = [f"w{number}" for number in range(96)]
TOKENIZER = {
    "version": "1.0",
    "pre_tokenizer": {"type": "Whitespace"},
    "model": {"type": "WordLevel", "vocab": {word: number for number, word in enumerate(WORDS)}, "unk_token": "w0"},
}


@pytest.mark.parametrize("onnx", [False, True])
def test_the_text_is_that_of_litert(onnx, tmp_path):
    bare = write_decoder(Size(len(WORDS), 64, 96, 2, 32), "int8", tmp_path / "m.tflite")
    sections = [(HUGGING_FACE, None, hugging_face(json.dumps(TOKENIZER).encode())), (3, None, bare.read_bytes())]
    (tmp_path / "m.litertlm").write_bytes(litertlm(sections))
    interpreter = Interpreter(str(bare), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    decode = interpreter.get_signature_runner("decode")
    inputs = tflite2tf.convert(bare, tmp_path / "m.pb").signatures["decode"].inputs
    want = [WORDS[token] for token in generate(lambda feeds: decode(**feeds), inputs, [5, 9, 70], set(), 8)]
    assert len(want) == 8 and len(set(want)) > 2
    assert answer(tmp_path / "m.litertlm", "w5 w9 w70", 8, onnx).split() == want
