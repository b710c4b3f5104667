"""A Keras 3 model, recovered from a .tflite file by tflite2tf.

It runs on TensorFlow, JAX and PyTorch. Its weights are in the .weights.npz beside it.
"""

from pathlib import Path

import keras
import numpy as np
from keras import layers

WEIGHTS = Path(__file__).with_suffix(".weights.npz")


def build_model(weights=WEIGHTS):
    """`weights=None` leaves the model untrained."""
    image = keras.Input((6, 8, 3), name="image")
    x = layers.Conv2D(4, 3, padding="same", activation="relu6", name="stem")(image)
    x = layers.DepthwiseConv2D(3, padding="same", name="deep")(x)
    x = layers.Flatten(name="features")(x)  # 192
    scores = layers.Dense(5, activation="softmax", name="logits")(x)  # 5

    model = keras.Model(image, scores, name="model")
    if weights is not None:
        load_weights(model, weights)
    return model


def load_weights(model, path):
    """By name, so the others keep theirs when you add or remove a layer."""
    with np.load(path) as arrays:
        for weight in model.weights:
            if weight.path in arrays:
                weight.assign(arrays[weight.path])
            else:
                print(f"{weight.path} is not in {path}, and stays untrained")
