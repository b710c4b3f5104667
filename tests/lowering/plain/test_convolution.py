import pytest

from tests.support.cases import check, refusal, table
from tests.support.models import build, feed, op, random
from tests.support.runtimes import op_types
from tflite2tf.errors import ShapeError

PADDINGS = ("SAME", "VALID")
GEOMETRIES = [((1, 1), (1, 1)), ((2, 2), (1, 1)), ((2, 3), (1, 1)), ((1, 1), (2, 3)), ((2, 3), (3, 2))]


def window(padding="SAME", strides=(1, 1), dilations=None, **others):
    dilation = dict(zip(("dilation_h_factor", "dilation_w_factor"), dilations or ()))
    return {"padding": padding, "stride_h": strides[0], "stride_w": strides[1], **dilation, **others}


def transpose_conv(size, image, bias=None, **options):
    operands = [[2, *size, 4], random(4, 3, 2, 5), feed(2, *image, 5)] + [bias] * (bias is not None)
    return op("TRANSPOSE_CONV", *operands, **window(**options))


@table(
    [
        *(
            op("CONV_2D", feed(2, 9, 10, 3), random(4, 3, 2, 3), random(4), **window(padding, *geometry))
            for padding in PADDINGS
            for geometry in GEOMETRIES
        ),
        *(
            op("CONV_2D", feed(1, 4, 5, 3), random(2, 1, 1, 3), random(2), **window(fused_activation_function=name))
            for name in ("RELU", "RELU6", "RELU_N1_TO_1", "TANH")
        ),
        op("CONV_2D", feed(1, 5, 6, 6), random(9, 2, 3, 2), random(9), **window(strides=(2, 1))),  # three groups
        *(
            op("DEPTHWISE_CONV_2D", feed(2, 9, 10, 3), random(1, 3, 2, 6), random(6), **window(padding, *geometry))
            for padding in PADDINGS
            for geometry in GEOMETRIES
        ),
        op("DEPTHWISE_CONV_2D", feed(1, 4, 5, 3), random(1, 2, 2, 3), **window(depth_multiplier=7)),
        op(
            "DEPTHWISE_CONV_2D",
            feed(1, 4, 5, 2),
            random(1, 3, 3, 2),
            random(2),
            **window(fused_activation_function="RELU6"),
        ),
        transpose_conv((4, 5), (4, 5)),
        transpose_conv((8, 15), (4, 5), random(4), strides=(2, 3), fused_activation_function="RELU"),
        transpose_conv((7, 13), (4, 5), strides=(2, 3)),
        transpose_conv((9, 14), (4, 5), random(4), padding="VALID", strides=(2, 3)),
        transpose_conv((10, 16), (4, 5), padding="VALID", strides=(2, 3)),
    ]
)
def test_convolution(case):
    check(case)


def test_transpose_conv_to_a_size_that_does_not_convolve_back_is_an_error():
    with pytest.raises(ShapeError, match=r"TRANSPOSE_CONV.*\[3,7\] and \[4,5\]"):
        op_types(build(transpose_conv((5, 20), (4, 5), strides=(2, 3))).data)


@pytest.mark.parametrize(
    ("name", "filter", "expected"),
    [("CONV_2D", (3, 2, 2, 3), "Conv2D"), ("DEPTHWISE_CONV_2D", (1, 2, 2, 3), "DepthwiseConv2dNative")],
)
def test_it_reads_as_written_by_hand(name, filter, expected):
    case = op(name, feed(1, 4, 5, 3), random(*filter), random(3), **window(fused_activation_function="RELU6"))
    computing = [kind for kind in op_types(build(case).data) if kind != "EnsureShape"]  # which checks the input
    assert computing == [expected, "BiasAdd", "Relu6"]


def test_an_unknown_padding_is_refused():
    assert "padding 5" in refusal(op("CONV_2D", feed(1, 4, 5, 3), random(2, 1, 1, 3), random(2), **window(5)))
