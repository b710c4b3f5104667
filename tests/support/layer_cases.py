"""Operators with their usual options, and a closer look at raised models, for the tests of the passes for layers."""

from tests.support.models import build, op, random
from tests.support.raising import raised
from tflite2tf.analyses.parameters import parameters


def windowed(name, *operands, padding="VALID", strides=(1, 1), activation="NONE", **options):
    if name in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        options = {"dilation_h_factor": 1, "dilation_w_factor": 1} | options
    steps = {"stride_h": strides[0], "stride_w": strides[1]}
    return op(name, *operands, padding=padding, fused_activation_function=activation, **steps, **options)


def conv(x, *filter_shape, bias=None, **options):
    return windowed("CONV_2D", x, random(*filter_shape), bias or random(filter_shape[0]), **options)


def depthwise(x, *filter_shape, bias=None, **options):
    return windowed("DEPTHWISE_CONV_2D", x, random(*filter_shape), bias or random(filter_shape[3]), **options)


def reshape(x, *shape):
    return op("RESHAPE", x, list(shape))


def size(x, axis):
    """One of the sizes, as a vector that is computed when the model runs."""
    return op("SLICE", op("SHAPE", x, out="int32", out_type="int32"), [axis], [1])


def joined(*sizes):
    return op("CONCATENATION", *sizes, axis=0)


def raised_nodes(case):
    return [node for node in raised(build(case).data).nodes() if node.op != "Const"]


def parameter_names(model):
    return {value.name for value in parameters(model)}
