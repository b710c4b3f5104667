"""Flex ops in forms for which TensorFlow has no CPU kernel, or has one only with oneDNN."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from tests.support.cases import refusal
from tests.support.flex_nodes import flex
from tests.support.models import build, feed, given
from tests.support.runtimes import assert_same, calls_of, run_graph_def

Attr = tf.compat.v1.AttrValue


def embedded(name, *operands, out="float32", **attrs):
    def encoded(value):
        if isinstance(value, str):
            return Attr(s=value.encode())
        return Attr(list={"i": value}) if isinstance(value, list) else Attr(i=value)

    return flex(name, *operands, out=out, T=Attr(type=1), **{key: encoded(value) for key, value in attrs.items()})


def first(x):
    return np.moveaxis(np.asarray(x), -1, 1).copy()


def spaced(kernel, axes):
    """The kernel that a dilation of 2 stands for."""
    for axis in range(axes):
        kernel = np.insert(kernel, range(1, kernel.shape[axis]), 0, axis)
    return kernel


def cases():
    """Each op, and its result by TensorFlow's channels-last kernels."""
    x, volume, kernel, cube = feed(2, 6, 8, 4), feed(1, 4, 5, 6, 2), feed(2, 3, 4, 5), feed(2, 2, 2, 2, 3)
    image, nchw, window = given(first(x.data)), {"data_format": "NCHW", "padding": "SAME"}, [1, 1, 2, 3]
    margins, error = [[0, 0], [1, 0], [0, 2], [0, 0]], feed(2, 3, 8, 5).data
    steps = {"strides": [1, 1, 2, 1], **nchw}
    channels_first = [
        (embedded("MaxPool", image, ksize=window, **steps), tf.nn.max_pool2d(x.data, [2, 3], [2, 1], "SAME")),
        (embedded("MaxPoolV2", image, window, window, **nchw), tf.nn.max_pool2d(x.data, [2, 3], [2, 3], "SAME")),
        (embedded("AvgPool", image, ksize=window, **steps), tf.nn.avg_pool2d(x.data, [2, 3], [2, 1], "SAME")),
        (embedded("SpaceToDepth", image, block_size=2, data_format="NCHW"), tf.nn.space_to_depth(x.data, 2)),
        (
            embedded(
                "Conv2D", image, kernel, explicit_paddings=[0] * 4 + [1, 0, 0, 2], **steps | {"padding": "EXPLICIT"}
            ),
            tf.nn.conv2d(x.data, kernel.data, [2, 1], margins),
        ),
        (
            embedded("Conv2DBackpropInput", list(image.shape), kernel, given(first(error)), **steps),
            tf.nn.conv2d_transpose(error, kernel.data, x.shape, [2, 1]),
        ),
        (
            embedded("Conv3D", given(first(volume.data)), cube, strides=[1] * 5, padding="VALID", data_format="NCDHW"),
            tf.nn.conv3d(volume.data, cube.data, [1] * 5, "VALID"),
        ),
    ]
    return [
        *((case, first(want)) for case, want in channels_first),
        (
            embedded("Conv2DBackpropFilter", image, list(kernel.shape), given(first(error)), **steps),
            tf.compat.v1.nn.conv2d_backprop_filter(x.data, kernel.shape, error, [1, 2, 1, 1], "SAME"),
        ),
        (
            embedded("DepthwiseConv2dNative", x, kernel, strides=[1, 1, 2, 1], dilations=[1, 2, 2, 1], padding="VALID"),
            tf.nn.depthwise_conv2d(x.data, spaced(kernel.data, 2), [1] * 4, "VALID")[:, :, ::2],
        ),
        (
            embedded("Conv3D", volume, cube, strides=[1] * 5, dilations=[1, 2, 2, 2, 1], padding="SAME"),
            tf.nn.conv3d(volume.data, spaced(cube.data, 3), [1] * 5, "SAME"),
        ),
        (
            embedded("MaxPool", x, ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID"),
            x.data.reshape(2, 6, 8, 2, 2).max(-1),
        ),
    ]


def test_they_run():
    outputs, wants = zip(*cases())
    built = build(list(outputs))
    (got,) = run_graph_def(built.data, calls_of(built))
    for name, want in zip(built.signatures["serving_default"][2], wants, strict=True):
        assert_same(want, got[name])


def test_they_run_without_onednn():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"{__file__}::test_they_run"]
    child = subprocess.run(command, env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": "0"}, capture_output=True, text=True)
    assert child.returncode == 0, child.stdout[-3000:]


IMAGE, SAME = feed(2, 4, 4, 4), {"strides": [1] * 4, "padding": "SAME"}


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (embedded("SpaceToDepth", feed(1, 1, 2, 2, 4), block_size=2, data_format="NCHW_VECT_C"), "the data_format"),
        (embedded("MaxPool", IMAGE, ksize=[2, 1, 1, 1], **SAME), "ksize of [2, 1, 1, 1]"),
        (embedded("AvgPool", IMAGE, ksize=[1, 1, 1, 2], **SAME), "ksize of [1, 1, 1, 2]"),
        (embedded("Conv2DBackpropInput", [2, 4, 4, 4], feed(2, 2, 4, 4), IMAGE, dilations=[1, 2, 2, 1], **SAME), "dil"),
        (embedded("Conv2DBackpropInput", [2, 4, 4, 4], feed(2, 2, 2, 4), IMAGE, **SAME), "groups"),
    ],
)
def test_refused_by_name(case, reason):
    assert f"TensorFlow's {case.producer.name.removeprefix('Flex')} has no CPU kernel for {reason}" in refusal(case)
