"""Small models that repeat a block."""

import numpy as np

from tests.support.layer_cases import windowed
from tests.support.models import feed, op, random, result


class Layers:
    def __init__(self):
        self.rng = np.random.default_rng(5)

    def weights(self, *shape, name=""):
        return random(*shape, low=-0.45, high=0.45, rng=self.rng, **({"name": name} if name else {}))

    def image(self):
        return feed(1, 8, 8, 4, name="image", low=-1, high=1, rng=self.rng)

    def conv(self, x, channels, filters, size=1, scope="", **options):
        kernel = self.weights(filters, size, size, channels, name=scope and f"{scope}/Conv2D")
        return windowed("CONV_2D", x, kernel, self.weights(filters), padding="SAME", **options)

    def depthwise(self, x, channels, stride, scope=""):
        kernel = self.weights(1, 3, 3, channels, name=scope and f"{scope}/depthwise")
        options = {"padding": "SAME", "strides": (stride, stride), "activation": "RELU6"}
        return windowed("DEPTHWISE_CONV_2D", x, kernel, self.weights(channels), **options)


def add(a, b, **options):
    return op("ADD", a, b, table="AddOptions", **options)


def separable_blocks():
    """As MobileNetV1, with TensorFlow's scopes."""
    layers = Layers()
    x, channels = layers.conv(layers.image(), 4, 6, 3, "Net/Conv2d_0", activation="RELU6"), 6
    for number, (filters, stride) in enumerate([(6, 1), (8, 2), *[(12, 1)] * 4], 1):
        x = layers.depthwise(x, channels, stride, f"Net/Conv2d_{number}_depthwise")
        x, channels = (
            layers.conv(x, channels, filters, 1, f"Net/Conv2d_{number}_pointwise", activation="RELU6"),
            filters,
        )
    return x


def bottlenecks(last_name="", layers=None):
    """As MobileNetV2, with names that tell nothing. The shortcut is now the first operand, and now the second."""
    layers = layers or Layers()
    x, channels = layers.conv(layers.image(), 4, 6, 3, activation="RELU6"), 6
    for number, (filters, stride) in enumerate([(4, 1), (4, 1), (6, 2), (6, 1), (6, 1), (8, 1)]):
        y = layers.conv(x, channels, 2 * channels, activation="RELU6")
        y = layers.depthwise(y, 2 * channels, stride)
        name = last_name if last_name and number == 5 else f"conv2d_{number}"
        y = layers.conv(y, 2 * channels, filters, scope=f"net/{name}")
        if filters == channels:
            y = add(x, y) if number % 2 else add(y, x)
        x, channels = y, filters
    return x


def with_heads():
    """Blocks, and then many layers that are no block."""
    layers = Layers()
    x = bottlenecks(layers=layers)
    for number in range(16):
        x = layers.conv(
            x, 8, 8, 1, f"net/a_layer_whose_name_makes_its_line_too_long_{number}", activation="RELU_N1_TO_1"
        )
    return [layers.conv(x, 8, 2), op("TANH", x)]


def decoder(depth, kind="ToyLayer"):
    """Layers with numbered caches and a shared mask, and with the scopes that litert-torch gives."""
    layers = Layers()
    x, mask = (feed(1, 4, name=name, rng=layers.rng) for name in ("tokens", "mask"))
    caches = []

    def linear(x, scope, attribute):
        name = f"{scope}/torch.nn.modules.linear.Linear_{attribute};"
        kernel = layers.weights(4, 4, name=name)
        return op("FULLY_CONNECTED", x, kernel, None, table="FullyConnectedOptions", out=result(name=f"{name}1"))

    for number in range(depth):
        layer = f"toy.models.Toy/toy.models.ToyModel_model/toy.models.{kind}_{number}"
        cache = feed(1, 4, name=f"cache_{number}", rng=layers.rng)
        caches.append(add(cache, linear(x, layer, "k_proj"), out=result(name=f"next_{number}")))
        y = op("MUL", caches[-1], mask, table="MulOptions", out=result(name=f"{layer};"))
        mlp = f"{layer}/toy.models.ToyMLP_mlp"
        y = op("SIN", linear(y, mlp, "up_proj"), out=result(name=f"{mlp};"))
        x = add(x, linear(y, mlp, "down_proj"), out=result(name=f"{layer};1"))
    return [x, *caches]
