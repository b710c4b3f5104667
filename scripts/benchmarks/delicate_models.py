"""Small models in which plain noise hides faults, as TFLiteConverter writes them. This runs in a worker.

They are transformers with attention masks, front ends that rely on a small term or a far clamp, and a hash of ids.
"""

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


def _log_filter_bank() -> Any:
    sound = keras.Input((400, 1), batch_size=1)
    energies = keras.ops.abs(layers.Conv1D(8, 40, strides=20, use_bias=False)(sound))
    return keras.Model(sound, layers.Dense(4)(keras.ops.log(energies + 1e-6)))


def _guarded_features() -> Any:
    x = keras.Input((64,), batch_size=1)
    features = [
        x / (keras.ops.abs(x) + 1e-7),
        keras.ops.log(keras.ops.softplus(keras.ops.minimum(x, 60.0)) + 1e-6),
        keras.ops.log(keras.ops.maximum(x * x, 1e-10)),
        keras.ops.maximum(keras.ops.minimum(x * 0.01, 20.0), -30.0),
    ]
    return keras.Model(x, [layers.Dense(4)(feature) for feature in features])


def _hashed_ids() -> Any:
    ids = keras.Input((16,), batch_size=1, dtype="int64")
    rows = layers.Lambda(lambda x: (x * 100_003 + 7) % 97, output_shape=(16,))(ids)
    return keras.Model(ids, layers.Embedding(97, 8)(rows))


def converted() -> dict[str, bytes]:
    keras.utils.set_random_seed(0)
    rng, models = np.random.default_rng(0), {}
    for make in (_causal, _padded, _added_mask, _log_filter_bank, _guarded_features, _hashed_ids):
        model = make()
        model.set_weights([weights + rng.normal(0, 0.2, weights.shape) for weights in model.get_weights()])
        models[make.__name__.lstrip("_")] = bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())
    return models
