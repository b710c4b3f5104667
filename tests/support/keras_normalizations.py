"""Keras's normalization and attention layers, converted as users convert them. This runs in a worker."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def normalizations(batch):
    x = image = keras.Input((3, 5, 8), batch_size=batch)
    for layer in (
        layers.LayerNormalization(),
        layers.GroupNormalization(-1),
        layers.RMSNormalization(),
        layers.GroupNormalization(2),
        layers.BatchNormalization(),
    ):
        x = layers.Activation("tanh")(layer(x))
    return keras.Model(image, x)


def causal(batch):
    x = keras.Input((5, 6), batch_size=batch)
    return keras.Model(x, layers.MultiHeadAttention(2, 3, value_dim=4)(x, x, use_causal_mask=True))


def padded(batch, dropout=0.0):
    tokens = keras.Input((5 if batch else None,), batch_size=batch, dtype="int32")
    x = layers.Embedding(3, 6, mask_zero=True)(tokens)
    return keras.Model(tokens, layers.MultiHeadAttention(2, 3, dropout=dropout)(x, x))


def padded_with_dropout(batch):
    return padded(batch, dropout=0.1)


def convert(name, batch):
    """The file, an input of three rows, and Keras's result for it."""
    model, rng = globals()[name](batch), np.random.default_rng(0)
    model.set_weights([weight + rng.uniform(-0.5, 0.5, weight.shape) for weight in model.get_weights()])
    x = rng.uniform(0, 3, (3, *(size or 4 for size in model.input.shape[1:]))).astype(model.input.dtype)
    return tf.lite.TFLiteConverter.from_keras_model(model).convert(), x, model(x).numpy()
