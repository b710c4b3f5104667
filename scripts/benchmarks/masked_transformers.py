"""Small transformers with attention masks, as TFLiteConverter writes them. This runs in a worker."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def _block(x: Any, **masking: Any) -> Any:
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x, **masking))
    return layers.LayerNormalization()(x + layers.Dense(16)(layers.Dense(32, "gelu")(x)))


def _causal() -> Any:
    x = keras.Input((8, 16), batch_size=1)
    return keras.Model(x, _block(_block(x, use_causal_mask=True), use_causal_mask=True))


def _padded() -> Any:
    tokens, mask = keras.Input((8,), batch_size=1, dtype="int32"), keras.Input((8, 8), batch_size=1, dtype="bool")
    return keras.Model([tokens, mask], _block(layers.Embedding(40, 16)(tokens), attention_mask=mask))


def _added_mask() -> Any:
    """The mask is a term of the scores, and another one bans some tokens from the logits."""
    x = keras.Input((8, 16), batch_size=1)
    query, key, value = (layers.Dense(16)(x) for _ in range(3))
    scores = keras.ops.matmul(query, keras.ops.transpose(key, (0, 2, 1))) * 0.25
    weights = keras.ops.softmax(scores + np.triu(np.full((8, 8), -1e9, np.float32), 1))
    logits = layers.Dense(20)(layers.ReLU()(keras.ops.matmul(weights, value)) - x)
    return keras.Model(x, logits + np.array([-1e4, 0, 0, 0] * 5, np.float32))


def converted() -> dict[str, bytes]:
    keras.utils.set_random_seed(0)
    rng, models = np.random.default_rng(0), {}
    for make in (_causal, _padded, _added_mask):
        model = make()
        model.set_weights([weights + rng.normal(0, 0.2, weights.shape) for weights in model.get_weights()])
        models[f"transformer{make.__name__}"] = bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())
    return models
