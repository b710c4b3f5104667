"""MediaPipe's ops that crop around landmarks. A coordinate is a tensor [batch, points], or [batch, 1]."""

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.registry import FLOAT32, lowers
from tflite2tf.ops.mediapipe_landmarks import CropMatrixOptions, crop_size
from tflite2tf.text.quoting import quoted


def _is_first_version(node: Node) -> bool:
    if node.version not in (1, 2):
        raise UnsupportedError(f"version {node.version}: MediaPipe has only 1 and 2")
    return node.version == 1


def _points(landmarks: Tensor, *indices: int) -> list[Tensor]:
    """The x and the y of some landmarks, each of which has three coordinates."""
    numbers = emit.reshape(landmarks, [emit.size(landmarks, 0), emit.product(emit.sizes(landmarks)[1:])])
    return [emit.gather(numbers, emit.constant([3 * index + axis for index in indices]), 1) for axis in (0, 1)]


def _tilt(landmarks: Tensor, options: CropMatrixOptions) -> list[Tensor]:
    """The step from the left landmark to the right one."""
    left, right = _points(landmarks, options.left_rotation_idx), _points(landmarks, options.right_rotation_idx)
    return [end - start for start, end in zip(left, right)]


def _bounding_box(points: list[Tensor], cos: Tensor, sin: Tensor) -> list[Tensor]:
    """The center, width and height of the box that is upright once the points are turned by the angle."""
    x, y = points
    (left, right), (top, bottom) = (
        [emit.reduction(name, turned, [1], keep_dims=True) for name in ("Min", "Max")]
        for turned in (cos * x - sin * y, sin * x + cos * y)
    )
    across, down = (left + right) * 0.5, (top + bottom) * 0.5
    return [cos * across + sin * down, cos * down - sin * across, right - left, bottom - top]


def _crop_rows_v1(landmarks: Tensor, options: CropMatrixOptions) -> list[list[Tensor]]:
    if options.dimensions != 3:
        raise UnsupportedError(f"dimensions {options.dimensions}, which MediaPipe rejects")
    run, rise = _tilt(landmarks, options)
    angle = -emit.op("Atan", rise / run)
    cos, sin = emit.op("Cos", angle), emit.op("Sin", angle)
    x, y, width, height = _bounding_box(_points(landmarks, *options.subset), cos, sin)
    width, height = (side * (options.bbox_size_multiplier / options.landmarks_range) for side in (width, height))
    rows = []
    # The corner pixels of the crop and of the image are at -1 and 1.
    for a, b, center, size in (
        (cos * width, sin * height, x, options.input_hw[1]),
        (-sin * width, cos * height, y, options.input_hw[0]),
    ):
        steps = [a * (2 / (options.output_hw[1] - 1)), b * (2 / (options.output_hw[0] - 1))]
        rows.append([entry * ((size - 1) / 2) for entry in (*steps, center * (2 / options.landmarks_range) - a - b)])
    return rows


def _crop_rows_v2(landmarks: Tensor, options: CropMatrixOptions) -> list[list[Tensor]]:
    run, rise = _tilt(landmarks, options)
    angle = options.target_rotation_radians - emit.op("Atan2", rise, run)
    cos, sin = emit.op("Cos", angle), emit.op("Sin", angle)
    x, y, width, height = _bounding_box(_points(landmarks, *options.subset_idxs), cos, sin)
    across, down = width * (options.scale_x / options.output_width), height * (options.scale_y / options.output_height)
    return [
        [a, b, center - a * (options.output_width / 2) - b * (options.output_height / 2)]
        for a, b, center in ((cos * across, sin * down, x), (-sin * across, cos * down, y))
    ]


@lowers("CUSTOM:Landmarks2TransformMatrix", FLOAT32)
def _crop_matrix(node: Node, landmarks: Tensor) -> Tensor:
    rows = (_crop_rows_v1 if _is_first_version(node) else _crop_rows_v2)(landmarks, node.options)
    zero = emit.op("ZerosLike", rows[0][0])
    upper = emit.concat([entry for a, b, shift in rows for entry in (a, b, zero, shift)], 1)
    return emit.reshape(emit.concat([upper, zero + [0, 0, 1, 0, 0, 0, 0, 1]], 1), [-1, 4, 4])


def _affine_rows(matrix: Tensor) -> list[list[Tensor]]:
    """For x and for y: the factors of x and y, and the shift."""
    entries = emit.reshape(matrix, [-1, 16])
    return [[emit.slice_(entries, [0, start + column], [-1, 1]) for column in (0, 1, 3)] for start in (0, 4)]


@lowers("CUSTOM:TransformLandmarks", FLOAT32)
def _transform_landmarks(node: Node, landmarks: Tensor, matrix: Tensor) -> Tensor:
    """A third coordinate is left as it is."""
    width, scale = node.options if _is_first_version(node) else (emit.size(landmarks, 2), 1)
    points = emit.reshape(landmarks, [emit.size(landmarks, 0), -1, width])
    x, y = (emit.gather(points, emit.constant(axis), 2) for axis in (0, 1))
    moved = [emit.expand_dims(a * x + b * y + shift * scale, 2) for a, b, shift in _affine_rows(matrix)]
    rest = [] if width == 2 else [emit.slice_(points, [0, 0, 2], [-1, -1, -1])]
    return emit.reshape(emit.concat([*moved, *rest], 2), emit.sizes(landmarks))


def _sample(image: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Interpolates at each place, and gives zero outside the outermost pixels' centers."""
    batch, height, width, channels = (emit.size(image, axis) for axis in range(4))
    last_x, last_y = (emit.cast(emit.vector([size - 1]), DType.FLOAT32) for size in (width, height))
    is_inside = (x >= 0) & (x <= last_x) & (y >= 0) & (y <= last_y)
    pixels = emit.reshape(image, [-1, channels])
    first_row = emit.expand_dims(emit.arange(batch) * height, 1)

    def neighbors(place: Tensor, size: emit.Size) -> list[tuple[Tensor, Tensor]]:
        place = emit.where(is_inside, place, 0)
        floor = emit.op("Floor", place)
        index, share = emit.cast(floor, DType.INT32), emit.expand_dims(place - floor, 2)
        return [(index, 1 - share), (emit.minimum(index + 1, size - 1), share)]

    (left, left_share), (right, right_share) = neighbors(x, width)
    upper, lower = (
        share * (left_share * emit.gather(pixels, start + left) + right_share * emit.gather(pixels, start + right))
        for start, share in (((first_row + row) * width, share) for row, share in neighbors(y, height))
    )
    sampled: Tensor = emit.where(emit.expand_dims(is_inside, 2), upper + lower, 0)
    return sampled


@lowers("CUSTOM:TransformTensorBilinear CUSTOM:TransformTensor", FLOAT32)
def _crop(node: Node, image: Tensor, matrix: Tensor) -> Tensor:
    if node.options.mode != "bilinear":
        raise UnsupportedError(f"mode {quoted(node.options.mode)}, which MediaPipe rejects")
    height, width = crop_size(node)
    places = emit.arange(height * width)
    column, row = emit.cast(places % width, DType.FLOAT32), emit.cast(places // width, DType.FLOAT32)
    rows = _affine_rows(matrix)
    if not _is_first_version(node):  # a pixel's center is half a unit in
        rows = [[a, b, shift + ((a + b) * 0.5 - 0.5)] for a, b, shift in rows]
    sampled = _sample(image, *(a * column + b * row + shift for a, b, shift in rows))
    return emit.reshape(sampled, [emit.size(image, 0), height, width, emit.size(image, 3)])
