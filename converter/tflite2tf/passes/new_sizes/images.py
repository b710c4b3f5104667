"""The rules for pools, resizes and transposed convolutions."""

from tflite2tf.errors import ShapeError
from tflite2tf.ir import DType, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.reduction import ReducerOptions
from tflite2tf.ops.rules import entries, same_quantization
from tflite2tf.ops.windows import windows
from tflite2tf.passes.new_sizes.site import Site, Size
from tflite2tf.passes.rewriting.nodes import detach_output

_REDUCTIONS = {"AVERAGE_POOL_2D": "MEAN", "MAX_POOL_2D": "REDUCE_MAX"}
_POOL_FIELDS = {1: ("filter_height", "stride_h"), 2: ("filter_width", "stride_w")}
_MOST_STEPS = 16  # between an input and a resize that prepares it


def follow_pool(site: Site, node: Node) -> bool:
    """A window that covered a whole axis still does."""
    x, old_result = node.input(0), site.old_shape(node.output)
    whole = [
        axis
        for axis, old_size in site.changed_axes(x).items()
        if axis in _POOL_FIELDS and old_result and old_result[axis] == 1
        if 1 < old_size <= getattr(node.options, _POOL_FIELDS[axis][0])
    ]
    if not whole:
        return False
    assert x.shape is not None
    if all(isinstance(x.shape[axis], int) for axis in whole):
        sizes = {field: x.shape[axis] for axis in whole for field in _POOL_FIELDS[axis]}
        node.options = node.options._replace(**sizes)
    else:
        _make_reduction(site, node)
    return True


def _make_reduction(site: Site, node: Node) -> None:
    """A window cannot have a free size, but a reduction needs none."""
    x, options = node.input(0), node.options
    old_input, old_result = site.old_shape(x), site.old_shape(node.output)
    assert old_input is not None and old_result is not None
    axes = []
    for axis, fields in _POOL_FIELDS.items():
        window, stride = (getattr(options, field) for field in fields)
        old_size = old_input[axis]
        if (window, stride) == (1, 1):
            continue
        if old_result[axis] != 1 or not isinstance(old_size, int) or window < old_size:
            raise ShapeError("it covers one whole axis and slides along the other, which needs a fixed size")
        axes.append(axis)
    if node.op not in _REDUCTIONS or not same_quantization(x, node.output):
        raise ShapeError("its window is the whole image, and no operator pools in that way over a free size")
    reduced = site.nodes.constant(axes, DType.INT32, f"{node.output.name}/axes")
    node.become(_REDUCTIONS[node.op], [x, reduced], ReducerOptions(keep_dims=True))
    if options.fused_activation_function != "NONE":
        result = detach_output(node)
        site.afterward.op(options.fused_activation_function, node.output, into=result)


def check_convolution(site: Site, node: Node) -> bool:
    """A filter as large as the image is a dense layer. With a stride, it would leave out what a larger image adds."""
    x, filter = node.operands[:2]
    old_size, changed = site.old_image_size(x), site.changed_axes(x)
    if old_size is None or x.shape is None or filter.shape is None or node.options.padding != "VALID":
        return False
    for axis, window in enumerate(windows(node.options, filter.shape[1:3]), 1):
        size, covered = x.shape[axis], old_size[axis - 1]
        if axis not in changed or window.span != covered or window.stride == 1:
            continue
        if not isinstance(size, int) or (size - covered) % window.stride:
            raise ShapeError(f"its filter covers a whole axis of {covered}, and would leave out a part of another size")
    return False


def follow_resize(site: Site, node: Node) -> bool:
    """A resize to the size of an earlier feature map goes with that map, and any other keeps its factor."""
    x = node.input(0)
    before, after = site.old_image_size(x), site.old_image_size(node.output)
    if before is None or after is None or entries(node.input(1)) != list(after) or not _is_built_in(node.input(1)):
        return False
    changed = site.changed_axes(x).keys() & {1, 2}
    if after in site.maps:
        sizes = [site.size(site.maps[after], axis) for axis in (1, 2)]
    elif not changed or _prepares_input(site, node, before, after):
        return False
    else:
        sizes = [
            _scaled(site, node, axis, before[axis - 1], after[axis - 1]) if axis in changed else after[axis - 1]
            for axis in (1, 2)
        ]
    node.inputs[1] = site.vector(sizes, node.output.name)
    return True


def _is_built_in(sizes: Value) -> bool:
    """Tells whether the numbers are the file's own, and not computed from the shape of a tensor."""
    node = sizes.producer
    return node is not None and node.op != "SHAPE" and all(map(_is_built_in, node.operands))


def _prepares_input(site: Site, resize: Node, before: tuple[int, int], after: tuple[int, int]) -> bool:
    """Tells whether it only brings an input to the size that the model works at, which it then still does."""
    is_enlargement = all(new % old == 0 for old, new in zip(before, after)) and before != (1, 1)
    if is_enlargement:
        return False
    value = resize.input(0)
    for _ in range(_MOST_STEPS):
        node = value.producer
        readers = [reader for reader in value.readers if reader.graph is resize.graph]  # and not what rules add
        if len(readers) > 1 or (node and traits_of(node).product):
            return False
        if node is None:
            return True
        computed = [operand for operand in node.operands if operand.constant is None]
        if len(computed) != 1:
            return False
        [value] = computed
    return False


def _scaled(site: Site, resize: Node, axis: int, old_input: int, old_result: int) -> Size:
    size = site.size(resize.input(0), axis)
    if old_result % old_input == 0:
        return site.multiply(size, old_result // old_input)
    if resize.options.align_corners and old_input > 1 and (old_result - 1) % (old_input - 1) == 0:
        gaps = site.multiply(site.add(size, -1), (old_result - 1) // (old_input - 1))
        return site.add(gaps, 1)
    if isinstance(size, int) and size * old_result % old_input == 0:
        return size * old_result // old_input
    new = size if isinstance(size, int) else "a free size"
    raise ShapeError(f"it resizes {old_input} to {old_result}, and that factor makes no whole number of {new}")


def follow_transposed_convolution(site: Site, node: Node) -> bool:
    """Its result has the size of an earlier feature map if that fits, and else runs as far past its input as before."""
    target, filter, x = node.operands[:3]
    before, after = site.old_image_size(x), site.old_image_size(node.output)
    stated = entries(target)
    if before is None or after is None or not site.changed_axes(x).keys() & {1, 2} or filter.shape is None:
        return False
    if stated is None or stated[1:3] != list(after):
        return False  # the file computes them
    partner = site.maps.get(after)
    sizes: list[Size] = []
    for axis, window in enumerate(windows(node.options, filter.shape[1:3]), 1):
        size = site.size(x, axis)
        wanted = partner.shape[axis] if partner and partner.shape else None
        if isinstance(wanted, int) and window.output_size(wanted) == size:
            sizes.append(wanted)
        else:
            overhang = after[axis - 1] - before[axis - 1] * window.stride
            sizes.append(site.add(site.multiply(size, window.stride), overhang))
    node.inputs[0] = site.vector([site.size(x, 0), *sizes, site.size(filter, 0)], node.output.name)
    return True
