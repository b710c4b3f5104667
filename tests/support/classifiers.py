"""Small classifiers with all sorts of endings, and folders of photos and sounds for them."""

import numpy as np
import soundfile
from PIL import Image

from tests.support.models import feed, op, random, result

SIDE = 8
DEPTH = 40
OLD_CLASSES = 5
COLOURS = {"red": (200, 60, 60), "green": (60, 200, 60), "blue": (60, 60, 200)}
_STEP = {"padding": "VALID", "stride_h": 1, "stride_w": 1}
_MIDDLES = {"int8": 0, "uint8": 128, "int16": 0}


class Parts:
    """Makes the layers of a classifier whose weights are stored in one way."""

    def __init__(self, storage="float32"):
        self.storage = storage
        self.dtype = storage if storage in _MIDDLES else "float32"
        self.rng = np.random.default_rng(3)

    def holding(self, largest, name=None, dtype=None):
        dtype = dtype or self.dtype
        if dtype == "float32":
            return result(name=name)
        return result(
            dtype, scale=largest / (2**15 if dtype == "int16" else 2**7), zero_point=_MIDDLES[dtype], name=name
        )

    def probabilities(self, name="scores", dtype=None):
        dtype = dtype or self.dtype
        scale, zero_point = {"int8": (2**-8, -128), "uint8": (2**-8, 0), "int16": (2**-15, 0)}.get(dtype, (None, 0))
        return result(dtype, scale=scale, zero_point=zero_point, name=name)

    def operands(self, x, *shape):
        def floats(*sizes, dtype="float32"):
            return random(*sizes, dtype=dtype, low=-0.5, high=0.5, rng=self.rng)

        if self.storage == "float32":
            return floats(*shape), floats(shape[0])
        if self.storage == "float16":
            return [op("DEQUANTIZE", floats(*sizes, dtype="float16"), out="float32") for sizes in (shape, shape[:1])]
        dtype = "uint8" if self.storage == "uint8" else "int8"
        scale = np.full(shape[0] if len(shape) == 4 and dtype == "int8" else 1, 0.004, np.float32)
        weights = random(*shape, dtype=dtype, low=_MIDDLES[dtype] - 127, rng=self.rng).quantized(scale, _MIDDLES[dtype])
        if self.storage == "dynamic-range":
            return weights, floats(shape[0])
        bias = random(shape[0], dtype="int64" if self.dtype == "int16" else "int32", rng=self.rng)
        return weights, bias.quantized(scale * np.float32(x.scale))

    def feature_map(self, **details):
        image = feed(1, SIDE, SIDE, 3, dtype=self.dtype, name="image", rng=self.rng, **details)
        if self.dtype != "float32":
            like = self.holding(1)
            image = image.quantized(like.scale, like.zero_point)
        rectified = {"fused_activation_function": "RELU"}
        return op(
            "CONV_2D", image, *self.operands(image, DEPTH, 5, 5, 3), out=self.holding(8, "map"), **_STEP, **rectified
        )

    def pool(self, x, kind="AVERAGE_POOL_2D", name="pooled"):
        out = result(x.dtype, scale=x.scale, zero_point=x.zero_point, name=name)
        return op(kind, x, filter_height=4, filter_width=4, out=out, **_STEP)

    def features(self, **details):
        return self.pool(self.feature_map(**details))

    def dense(self, x, classes=OLD_CLASSES, name="logits", depth=DEPTH, **options):
        operands = self.operands(x, classes, depth)
        return op(
            "FULLY_CONNECTED", x, *operands, out=self.holding(0.25, name), table="FullyConnectedOptions", **options
        )

    def pointwise(self, x, **options):
        return op("CONV_2D", x, *self.operands(x, OLD_CLASSES, 1, 1, DEPTH), out=self.holding(0.25), **_STEP, **options)

    def softmax(self, x, name="scores", beta=1.0):
        return op("SOFTMAX", x, beta=beta, out=self.probabilities(name))

    def classifier(self, **details):
        return self.softmax(self.dense(self.features(**details)))


def photo(colour, rng):
    return rng.normal(colour, 25, (SIDE, SIDE, 3)).clip(0, 255).astype(np.uint8)


def photo_folders(folder, counts=(7, 7, 7), colours=COLOURS, seed=0):
    rng = np.random.default_rng(seed)
    for (name, colour), count in zip(colours.items(), counts):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(photo(colour, rng)).save(folder / name / f"{number}.png")
    return folder


def sound_folders(folder, samples, rate=8000):
    """Recordings of a low and a high tone."""
    rng = np.random.default_rng(0)
    for name, pitch in {"high": 2130, "low": 300}.items():
        (folder / name).mkdir(parents=True)
        for number in range(5):
            tone = np.sin(2 * np.pi * pitch * np.arange(samples) / rate + rng.uniform(0, 6))
            soundfile.write(folder / name / f"{number}.wav", tone / 2 + rng.normal(0, 0.02, samples), rate)
    return folder
