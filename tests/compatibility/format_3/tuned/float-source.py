"""A Keras 3 model, recovered from a .tflite file by tflite2tf.

It runs on TensorFlow, JAX and PyTorch. Its weights are in the .weights.npz beside it.
"""

from contextlib import contextmanager, nullcontext
from pathlib import Path

import keras
import numpy as np
from keras import layers

WEIGHTS = Path(__file__).with_suffix(".weights.npz")


@contextmanager
def standard_settings():
    """Builds in float32 and channels-last, as the weights need. Yours come back."""
    config = keras.config
    policy, floatx = config.dtype_policy(), config.floatx()
    data_format = config.image_data_format()
    config.set_dtype_policy("float32")
    config.set_floatx("float32")
    config.set_image_data_format("channels_last")
    try:
        yield
    finally:
        config.set_dtype_policy(policy)
        config.set_floatx(floatx)
        config.set_image_data_format(data_format)


@standard_settings()
def build_model(weights=WEIGHTS, partial=False):
    """`weights=None` leaves the model untrained.

    `partial=True` loads the weights that still have a layer, after you edit this.
    """
    image = keras.Input((6, 8, 3), name="image")
    x = layers.Conv2D(4, 3, padding="same", activation="relu6", name="stem")(image)
    x = layers.DepthwiseConv2D(3, padding="same", name="deep")(x)
    x = layers.Flatten(name="features")(x)  # 192
    scores = layers.Dense(5, activation="softmax", name="logits")(x)  # 5

    model = keras.Model(image, scores, name="model")
    if weights is not None:
        load_weights(model, weights, partial)
    return model


def load_weights(model, path, partial=False):
    """Assigns each weight by its name. Unless `partial`, all names must pair up."""
    # Inside another layer, each weight's path begins with that layer's.
    probe = keras.Variable("zeros", shape=())
    scope = probe.path.removesuffix(probe.name)
    weights = {weight.path.removeprefix(scope): weight for weight in model.weights}
    with np.load(path) as archive:
        arrays = {name: archive[name] for name in archive if "/" in name}
        keep_record(model, [name for name in archive if "tflite2tf_record" in name])
    missing = sorted(weights.keys() - arrays.keys())
    unused = sorted(arrays.keys() - weights.keys())
    if (missing or unused) and not partial:
        raise ValueError(
            f"{path} lacks the weights {missing}, and has the unused {unused}. "
            "If you have added or removed layers, pass partial=True."
        )
    at_once = nullcontext
    if keras.backend.backend() == "tensorflow":  # `fit` builds in a trace that it drops
        from tensorflow import init_scope as at_once
    for name in weights.keys() & arrays.keys():
        weight, array = weights[name], arrays[name]
        with at_once():
            weight.assign(array)
        if weight._value is None:  # Keras is tracing shapes, and makes it later
            weight._initializer = lambda shape, dtype, array=array: array


def keep_record(model, keys):
    """Lets `tflite2tf update` find each weight's place once you have saved the model.

    Keras saves the keys of a policy map. These match no layer, so they change nothing.
    """
    unwrapped = [getattr(layer, "layer", layer) for layer in model.layers]
    holders = [
        layer
        for layer in unwrapped
        if type(layer).get_config is not keras.Layer.get_config  # which fails on a map
        and not isinstance(layer, keras.layers.InputLayer)
    ]
    if not keys or not holders:
        return
    holder = ([layer for layer in holders if layer.weights] or holders)[-1]
    policy = holder.dtype_policy
    if not isinstance(policy, keras.dtype_policies.DTypePolicyMap):
        holder.dtype_policy = keras.dtype_policies.DTypePolicyMap(
            policy.name, dict.fromkeys(keys, policy)
        )
