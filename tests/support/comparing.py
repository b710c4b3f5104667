"""A chain of dense layers that can be built with faults, other names and other forms."""

import numpy as np

from tests.support.models import build, constant, feed, op, result

WIDTH = 8
_RNG = np.random.default_rng(5)
KERNELS = _RNG.normal(0, 0.5, (4, WIDTH, WIDTH)).astype("f")
BIASES = _RNG.normal(0.3, 0.2, (4, WIDTH)).astype("f")
ROWS = _RNG.uniform(-1, 1, (20, 1, WIDTH)).astype("f")


def dense(x, kernel, bias, name, activation="RELU", **details):
    weights = constant(np.float32(kernel), name=f"{name}/kernel")
    offsets = None if bias is None else constant(np.float32(bias), name=f"{name}/bias")
    out = result(name=name, **details)
    return op("FULLY_CONNECTED", x, weights, offsets, out=out, fused_activation_function=activation)


def rounded(x, step, name):
    codes = op("QUANTIZE", x, out=result("int8", scale=step, name=f"{name}/codes"))
    return op("DEQUANTIZE", codes, out=result(name=f"{name}/rounded"))


def chain(kernels=KERNELS, biases=BIASES, prefix="", after=lambda x, number: x):
    """From "x" through "layer0" to "layer3". `after` may put operators behind each layer."""
    x = feed(1, WIDTH, name=f"{prefix}x")
    for number, (kernel, bias) in enumerate(zip(kernels, biases)):
        activation = "RELU" if number < len(kernels) - 1 else "NONE"
        x = after(dense(x, kernel, bias, f"{prefix}layer{number}", activation), number)
    return build(x).data


def changed(number, factor=1.2):
    kernels = KERNELS.copy()
    kernels[number] *= factor
    return kernels


def in_numpy(kernels=KERNELS):
    """Returns what each layer gives for ROWS."""
    x, found = ROWS.astype(float), []
    for number, (kernel, bias) in enumerate(zip(kernels, BIASES)):
        x = x @ kernel.T + bias
        found.append(x := np.maximum(x, 0) if number < 3 else x)
    return found


def errors(comparison, kind):
    return {layer.a: getattr(layer, kind).relative for layer in comparison.layers}


def erring(comparison, kind, least=1e-5):
    return [name for name, error in errors(comparison, kind).items() if error > least]
