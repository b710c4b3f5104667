"""Small float models that stand in for what a user's framework gives, and a way to run any file in real numbers."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import tflite2tf
from tests.support.models import build, constant, feed, op, result
from tests.support.networks import SAME

IMAGES = np.random.default_rng(0).uniform(-1, 1, (40, 6, 8, 3)).astype("float32")


def weights(seed, *shape):
    return constant(np.random.default_rng(seed).uniform(-0.4, 0.4, shape).astype("float32"))


def stem(x, activation="RELU6"):
    kernel, bias = weights(1, 24, 3, 3, 3), weights(2, 24)
    return op("CONV_2D", x, kernel, bias, out=result(name="stem"), fused_activation_function=activation, **SAME)


def features(x=None, activation="RELU6"):
    x = stem(x or feed(1, 6, 8, 3, name="image"), activation)
    x = op("MAX_POOL_2D", x, padding="VALID", stride_h=3, stride_w=4, filter_height=3, filter_width=4)
    return op("RESHAPE", x, [1, 96], out=result(name="features"))


def dense(x, units, seed=3, name="logits", depth=96):
    kernel, bias = weights(seed, units, depth), weights(seed + 100, units)
    return op("FULLY_CONNECTED", x, kernel, bias, out=result(name=name), table="FullyConnectedOptions")


def softmax(x, name="scores"):
    return op("SOFTMAX", x, beta=1.0, out=result(name=name))


def saved(graph, folder, name="tuned.tflite"):
    (folder / name).write_bytes(graph if isinstance(graph, bytes) else build(graph).data)
    return folder / name


def quantized(graph, folder, **options):
    source = saved(graph, folder, "float.tflite")
    return tflite2tf.quantize(source, folder / "original.tflite", data=IMAGES, **options).destination


def ends(path):
    """The name, type and quantization of each input and output, in the file's order, and the signatures."""
    model = Interpreter(str(path))
    details = (*model.get_input_details(), *model.get_output_details())
    return [(each["name"], each["dtype"], each["quantization"]) for each in details], model.get_signature_list()


def outputs(path, *inputs):
    """Each output for all rows of the inputs, in the file's order. Both are real numbers."""
    model = Interpreter(str(path))
    model.allocate_tensors()
    calls = []
    for rows in zip(*inputs or [IMAGES]):
        for each, row in zip(model.get_input_details(), rows, strict=True):
            scale, zero_point = each["quantization"]
            if scale:
                limits = np.iinfo(each["dtype"])
                row = np.rint(row / scale + zero_point).clip(limits.min, limits.max)
            model.set_tensor(each["index"], row[None].astype(each["dtype"]))
        model.invoke()
        found = [(model.get_tensor(each["index"]), *each["quantization"]) for each in model.get_output_details()]
        calls.append([(array.astype(float) - zero_point) * (scale or 1) for array, scale, zero_point in found])
    return [np.concatenate(series) for series in zip(*calls)]


def error(found, wanted):
    assert found.shape == wanted.shape
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def operators(path):
    return [node.custom_code or node.op for node in tflite2tf.load(path).nodes() if node.op != "Const"]
