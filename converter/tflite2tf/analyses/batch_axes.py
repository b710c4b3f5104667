"""Which axis of each input and output of an entry graph runs over a dynamic batch."""

from tflite2tf.ir import Graph, Value, dims


def batch_axes(graph: Graph) -> dict[Value, int]:
    """Of a graph that `--batch dynamic` has seen, without what all rows share. Inputs that are read come first.

    Empty unless every output has its rows, or is known to be shared.
    """
    read = {*graph.outputs, *(value for node in graph.nodes for value in node.operands)}
    inputs = sorted(graph.inputs, key=lambda value: value not in read)
    if any(_recorded_axis(value) is not None for value in inputs):
        axes = {value: _recorded_axis(value) for value in (*inputs, *graph.outputs)}
        unsure = [value for value in graph.outputs if value.origin is None and not dims.is_static(value.shape)]
    else:  # the file's own batch was free; an output may then be time-major
        axes = {value: _free_axis(value, 1) for value in inputs}
        axes |= {value: _free_axis(value, 2) for value in graph.outputs}
        unsure = [value for value in graph.outputs if axes[value] is None]
    return {} if unsure else {value: axis for value, axis in axes.items() if axis is not None}


def _recorded_axis(value: Value) -> int | None:
    if value.origin is None or value.origin.batch is None:
        return None
    axis, permutation = value.origin.batch.axis, value.origin.permutation
    return permutation.index(axis) if permutation else axis


def _free_axis(value: Value, among_first: int) -> int | None:
    return next(
        (axis for axis, size in enumerate((value.shape or ())[:among_first]) if not isinstance(size, int)), None
    )
