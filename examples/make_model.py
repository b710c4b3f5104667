"""Writes a small CNN and photos to try tflite2tf on: python examples/make_model.py [FILE] [--int8]"""

import argparse
import os
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf
from PIL import Image


def make_model(int8: bool = False) -> bytes:
    rng = np.random.default_rng(0)
    shapes = [(3, 3, 3, 8), (8,), (3, 3, 8, 1), (8,), (512, 4), (4,)]
    kernel, bias, depthwise, depthwise_bias, dense, dense_bias = (rng.normal(0, 0.15, s).astype("f4") for s in shapes)

    @tf.function(input_signature=[tf.TensorSpec([1, 16, 16, 3], name="image")])
    def classify(image):
        x = tf.nn.relu6(tf.nn.conv2d(image, kernel, 2, "SAME") + bias, name="stem")
        x = tf.nn.depthwise_conv2d(x, depthwise, [1, 1, 1, 1], "SAME") + depthwise_bias
        features = tf.reshape(tf.nn.relu(x), [1, 512], name="features")
        return {"scores": tf.nn.softmax(tf.matmul(features, dense) + dense_bias)}

    converter = tf.lite.TFLiteConverter.from_concrete_functions([classify.get_concrete_function()], tf.Module())
    if int8:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([rng.uniform(-1, 1, (1, 16, 16, 3)).astype("f4")] for _ in range(8))
        converter.inference_input_type = converter.inference_output_type = tf.int8
    return converter.convert()


def make_photos(folder: Path) -> None:
    """Writes noisy pictures of a sky, in a folder for each of two classes."""
    rng = np.random.default_rng(0)
    for label, colour in {"day": (130, 180, 230), "dusk": (200, 120, 110)}.items():
        (folder / label).mkdir(parents=True)
        for number in range(30):
            pixels = rng.normal(rng.normal(colour, 15), 25, (96, 128, 3)).clip(0, 255)
            Image.fromarray(pixels.astype(np.uint8)).save(folder / label / f"{number:02}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default="example.tflite")
    parser.add_argument("--int8", action="store_true", help="quantize it")
    arguments = parser.parse_args()
    arguments.file.write_bytes(make_model(arguments.int8))
    print(f"Wrote {arguments.file}")
    photos = arguments.file.with_name("example_photos")
    if not photos.exists():
        make_photos(photos)
        print(f"Wrote {photos}")
