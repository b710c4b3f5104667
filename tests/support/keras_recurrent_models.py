"""Recurrent Keras models, converted as users convert them. This runs in a worker, since TFLiteConverter can abort."""

import tempfile

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def between_dense_layers():
    return (1, 4, 3), [layers.Dense(6), layers.Bidirectional(layers.LSTM(5)), layers.Dense(2)]


def stacked_for_any_length():
    return (1, None, 3), [
        layers.GRU(5, return_sequences=True, recurrent_activation="hard_sigmoid", recurrent_dropout=0.1),
        layers.Activation("tanh"),
        layers.GRU(4, go_backwards=True, reset_after=False, activation="softsign"),
    ]


def any_batch():
    simple = layers.SimpleRNN(4, "relu", use_bias=False, return_sequences=True)
    return (None, None, 3), [layers.Bidirectional(simple, "ave"), layers.GRU(5)]


def convert(name, lists):
    """The file, an input, its result, and the weights of each recurrent layer."""
    keras.utils.set_random_seed(0)
    (shape, stack), rng = globals()[name](), np.random.default_rng(0)
    model = keras.Sequential([keras.Input(batch_shape=shape), *stack], name="net")
    model.set_weights([weight + rng.uniform(0, 0.1, weight.shape) for weight in model.get_weights()])
    with tempfile.TemporaryDirectory() as folder:
        model.export(folder, verbose=False, input_signature=[tf.TensorSpec(shape, name="x")])
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        if lists:
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
            converter._experimental_lower_tensor_list_ops = False
            converter.legalize_custom_tensor_list_ops = converter.allow_custom_ops = lists == "custom"
        data = converter.convert()
    x = rng.uniform(-1, 1, (3, shape[1] or 6, shape[2])).astype(np.float32)
    weights = {
        layer.name: layer.get_weights() for layer in stack if isinstance(layer, layers.RNN | layers.Bidirectional)
    }
    return data, x, model(x).numpy(), weights
