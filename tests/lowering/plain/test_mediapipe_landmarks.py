"""Nothing installed runs these ops, so each is held to a plain statement of its definition."""

import numpy as np
import pytest

import tflite2tf
from tests.support.cases import refusal, table
from tests.support.custom import assert_differentiable, check_with_builtins, option_map
from tests.support.models import build, feed, given, op
from tflite2tf.errors import ShapeError

SUBSET = [7, 1, 4, 2, 8]
ENDS = dict(left_rotation_idx=3, right_rotation_idx=5)
V1 = dict(subset=SUBSET, dimensions=3, landmarks_range=20, bbox_size_multiplier=1.5, input_hw=[9, 14], output_hw=[5, 7])
V2 = dict(subset_idxs=SUBSET, target_rotation_radians=0.3, output_height=5, output_width=7, scale_x=1.5, scale_y=2.0)


def turn(angle):
    return np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])


def move(x, y):
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])


def stretch(x, y):
    return np.diag([x, y, 1])


def crop_matrix_of(points, version):
    run, rise = points[5, :2] - points[3, :2]
    angle = -np.arctan(rise / run) if version == 1 else 0.3 - np.arctan2(rise, run)
    upright = points[SUBSET, :2] @ turn(angle)[:2, :2].T
    center, size = turn(-angle)[:2, :2] @ (upright.min(0) + upright.max(0)) / 2, np.ptp(upright, axis=0)
    if version == 1:
        relative = move(*center / 20 * 2 - 1) @ turn(-angle) @ stretch(*size * 1.5 / 20)
        plane = stretch(13 / 2, 8 / 2) @ move(1, 1) @ relative @ move(-1, -1) @ stretch(2 / 6, 2 / 4)
    else:
        plane = move(*center) @ turn(-angle) @ stretch(*size * [1.5 / 7, 2 / 5]) @ move(-3.5, -2.5)
    matrix = np.eye(4, dtype=np.float32)
    matrix[np.ix_([0, 1], [0, 1, 3])] = plane[:2]
    return matrix


def crop_matrix(x, version, **changes):
    options = option_map(**ENDS | (V1 if version == 1 else V2) | changes)
    return op("Landmarks2TransformMatrix", x, version=version, custom_options=options)


@pytest.mark.parametrize(("version", "shape"), [(1, (3, 1, 1, 27)), (2, (3, 9, 3))])
def test_crop_matrix(version, shape):
    x = feed(*shape, low=0, high=20)
    want = np.stack([crop_matrix_of(points, version) for points in x.data.reshape(3, 9, 3)])
    check_with_builtins(crop_matrix(x, version), want)


def crop(image, matrix, version, **changes):
    options = dict(output_size=[5, 7]) if version == 1 else dict(output_height=5, output_width=7)
    return op("TransformTensorBilinear", image, matrix, version=version, custom_options=option_map(**options | changes))


@pytest.mark.parametrize("version", [1, 2])
def test_crop(version):
    image, matrices = feed(3, 4, 6, 2), feed(3, 4, 4, low=-0.3, high=1)
    matrices.data[2] = np.eye(4)  # lands on the last row and column exactly
    want, half = np.zeros((3, 5, 7, 2), np.float32), 0.5 * (version - 1)
    for item, row, column in np.ndindex(3, 5, 7):
        x, y = matrices.data[item, :2] @ [column + half, row + half, 0, 1] - half
        if 0 <= x <= 5 and 0 <= y <= 3:
            across, down = (np.maximum(1 - abs(np.arange(size) - place), 0) for size, place in ((6, x), (4, y)))
            want[item, row, column] = np.einsum("h,w,hwc->c", down, across, image.data[item])
    check_with_builtins(crop(image, matrices, version), want)


@pytest.mark.parametrize(
    ("version", "shape", "width", "scale"),
    [(1, (2, 1, 3, 8), 2, 0.5), (1, (2, 2, 1, 9), 3, 2.0), (2, (2, 5, 2), 2, 1), (2, (2, 5, 3), 3, 1)],
)
def test_transform_landmarks(version, shape, width, scale):
    x, matrices = feed(*shape), feed(2, 4, 4)
    want = x.data.reshape(2, -1, width).copy()
    for points, matrix in zip(want, matrices.data):
        points[:, :2] = points[:, :2] @ matrix[:2, :2].T + matrix[:2, 3] * scale
    options = option_map(dimensions=width, scale=scale) if version == 1 else None
    check_with_builtins(
        op("TransformLandmarks", x, matrices, version=version, custom_options=options), want.reshape(shape)
    )


@table(
    [
        crop_matrix(feed(1, 9, 3), 2),
        crop(feed(1, 4, 6, 2), given(np.diag([0.53, 0.47, 1, 1]).astype(np.float32)[None]), 2),
        op("TransformLandmarks", feed(1, 5, 3, low=0), feed(1, 4, 4, low=0), version=2),
    ]
)
def test_gradients(case):
    assert_differentiable(case)


def test_refusals():
    assert "version 3" in refusal(crop_matrix(feed(1, 9, 3), 3))
    assert 'mode "nearest"' in refusal(crop(feed(1, 4, 6, 2), feed(1, 4, 4), 1, mode="nearest"))


@table(
    [
        crop_matrix(feed(1, 8, 3), 2),
        crop_matrix(feed(1, 9, 3), 2, output_width=0),
        crop_matrix(feed(1, 1, 1, 27), 1, output_hw=[1, 4]),
        crop(feed(3, 4, 6, 2), feed(2, 4, 4), 2),
        op("TransformLandmarks", feed(1, 5, 4), feed(1, 4, 4), version=2),
    ]
)
def test_operands_that_do_not_fit(case):
    with pytest.raises(ShapeError):
        tflite2tf.load(build(case).data)
