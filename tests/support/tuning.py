"""Stands in for training: changes the weights of a Keras source export in its archive."""

import numpy as np

import tflite2tf
from tests.support.runtimes import exported


def nudged(name, weight):
    return (weight * np.random.default_rng(len(name)).uniform(0.8, 1.0, weight.shape)).astype(weight.dtype)


def only(wanted, change):
    return lambda name, weight: change(weight).astype(weight.dtype) if name == wanted else weight


def read_weights(source):
    """Without the tables, which belong to no layer."""
    with np.load(source.with_suffix(".weights.npz")) as arrays:
        return {name: arrays[name] for name in arrays if "/" in name}


def keras_weights(model, **options):
    with exported(model, ".py", **options) as conversion:
        return read_weights(conversion.destination)


def tuned_source(data, folder, change=nudged, **options):
    source = tflite2tf.convert(data, folder / "model.py", **options).destination
    arrays = dict(np.load(archive := source.with_suffix(".weights.npz")))
    np.savez(archive, **{name: change(name, array) if "/" in name else array for name, array in arrays.items()})
    return source


def updated(data, folder, change=nudged, **options):
    """The result of `update`, and the weights that it was given."""
    source = tuned_source(data, folder, change, **options)
    return tflite2tf.update(data, source.with_suffix(".weights.npz"), folder / "new.tflite"), read_weights(source)
