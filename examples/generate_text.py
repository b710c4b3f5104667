"""Has a language model answer a prompt, as a SavedModel or as an ONNX model.

    pip install "tokenizers>=1"
    python examples/generate_text.py model.litertlm "What is the capital of France?" [--onnx]

The model is one of `litert-torch export_hf`, with a Hugging Face tokenizer. Its `decode` signature takes a token, its
position, a mask and the KV cache, and gives the logits and the next cache. The prompt is in ChatML, as SmolLM and Qwen
expect it; pass --template for another.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import tflite2tf

CHATML = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"


def in_tensorflow(export: Path, signature):
    import tensorflow as tf

    decode = tf.saved_model.load(str(export)).signatures["decode"]
    return lambda feeds: {name: y.numpy() for name, y in decode(**tf.nest.map_structure(tf.constant, feeds)).items()}


def in_onnx_runtime(export: Path, signature):
    import onnxruntime

    session = onnxruntime.InferenceSession(export)
    outputs = [info.tensor for info in signature.outputs.values()]

    def decode(feeds):
        fed = {signature.inputs[name].tensor: array for name, array in feeds.items()}
        return dict(zip(signature.outputs, session.run(outputs, fed)))

    return decode


def generate(decode, inputs, prompt: list[int], ends: set[int], most: int):
    """Yields the likeliest next token, up to `most` times, until it is one of `ends` or the cache is full."""
    feeds = {name: np.zeros(info.shape, info.dtype) for name, info in inputs.items()}
    tokens, positions = list(prompt), np.arange(feeds["mask"].shape[-1])
    for position in positions[: len(prompt) + most - 1]:
        feeds["tokens"][...], feeds["input_pos"][...] = tokens[position], position
        feeds["mask"][...] = np.where(positions <= position, 0, -1e9)
        results = decode(feeds)
        feeds |= {name: array for name, array in results.items() if name in feeds}
        if position + 1 >= len(prompt):
            tokens.append(int(results["logits"].argmax()))
            if tokens[-1] in ends:
                return
            yield tokens[-1]


def answer(model: Path, prompt: str, most: int, onnx: bool) -> str:
    packed = tflite2tf.load(model).packed_files["tokenizer.json"]
    tokenizer = Tokenizer.from_str(packed.numpy().tobytes().decode()).compile()
    ends = {token for token, added in tokenizer.added_tokens.items() if added.special}
    with tempfile.TemporaryDirectory() as folder:
        export = tflite2tf.convert(model, Path(folder, "decode.onnx" if onnx else "decode"), signature=["decode"])
        signature = export.signatures["decode"]
        decode = (in_onnx_runtime if onnx else in_tensorflow)(export.destination, signature)
        return tokenizer.decode(list(generate(decode, signature.inputs, tokenizer.encode(prompt).ids, ends, most)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("prompt")
    parser.add_argument("--template", default=CHATML, help="with {} for the prompt")
    parser.add_argument("--tokens", type=int, default=40, help="the most to generate (default 40)")
    parser.add_argument("--onnx", action="store_true", help="run it in ONNX Runtime")
    arguments = parser.parse_args()
    print(answer(arguments.model, arguments.template.format(arguments.prompt), arguments.tokens, arguments.onnx))
