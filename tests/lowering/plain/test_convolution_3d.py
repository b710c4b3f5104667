from tests.support.cases import check, table
from tests.support.models import feed, op, random


def options(padding, strides=(1, 1, 1), dilations=(1, 1, 1), activation="NONE"):
    found = {"padding": padding, "fused_activation_function": activation}
    for axis, stride, dilation in zip("dhw", strides, dilations):
        found |= {f"stride_{axis}": stride, f"dilation_{axis}_factor": dilation}
    return found


@table(
    [
        op("CONV_3D", feed(2, 5, 6, 7, 3), random(2, 3, 4, 3, 2), random(2), **options("SAME", (1, 2, 3))),
        op("CONV_3D", feed(1, 5, 6, 7, 2), random(3, 2, 1, 2, 4), **options("VALID", (2, 1, 2), activation="RELU6")),
        op("CONV_3D", feed(2, 5, 6, 7, 2), random(2, 3, 2, 2, 3), None, **options("SAME", (2, 1, 3), (3, 2, 1))),
        op("CONV_3D", feed(1, 7, 6, 8, 2), random(3, 2, 2, 2, 3), random(3), **options("VALID", dilations=(2, 3, 4))),
        *(
            op("CONV_3D_TRANSPOSE", shape, random(2, 3, 2, 4, 3), feed(2, 3, 2, 4, 3), *bias, out="float32", **settings)
            for shape, bias, settings in [
                ([2, 5, 6, 4, 4], [random(4)], options("SAME", (2, 3, 1), activation="RELU")),
                ([2, 7, 4, 8, 4], [], options("VALID", (2, 1, 2))),
                ([2, 6, 3, 4, 4], [], options("SAME", (2, 2, 1), (3, 2, 4))),
                ([2, 5, 7, 7, 4], [random(4)], options("VALID", (1, 2, 1), (2, 2, 3))),
            ]
        ),
    ]
)
def test_convolution_3d(case):
    check(case)
