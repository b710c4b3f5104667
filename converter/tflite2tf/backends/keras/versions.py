"""The releases of Keras that compute an operator wrongly. A source that has the operator refuses them."""

import re
from collections.abc import Callable
from importlib import metadata
from typing import NamedTuple

from tflite2tf.ir import Dim, Graph, Node
from tflite2tf.ops.windows import Window, windows

_OLDEST_TESTED = (3, 16)


class Fault(NamedTuple):
    fixed_in: tuple[int, int]
    backend: str
    effect: str  # completes "Keras 3.12 on torch ..."
    strikes: Callable[[Node], bool]

    @property
    def note(self) -> str:
        return f"Keras before {self.fixed_in[0]}.{self.fixed_in[1]} on {self.backend} {self.effect}"


def _is_padded(node: Node) -> bool:
    if node.custom_code.startswith("Flex"):
        return "padding" in node.options.attrs and node.options.attrs["padding"].s == b"SAME"
    return getattr(node.options, "padding", None) == "SAME"


def _has_uneven_margins(window: Window, length: Dim) -> bool:
    """Whether "same" padding may add more to one end of an axis of this length than to the other."""
    if window.stride == 1:
        length = 1  # any gives the same margins
    if not isinstance(window.size, int) or not isinstance(length, int):
        return True
    return max(window.size - 1 - (length - 1) % window.stride, 0) % 2 == 1


def _averages_with_uneven_margins(node: Node) -> bool:
    if node.op not in ("AVERAGE_POOL_2D", "L2_POOL_2D", "AveragePool1D") or not _is_padded(node):
        return node.custom_code == "FlexAvgPool" and _is_padded(node)
    options, shape = node.options, node.input(0).shape
    if node.op == "AveragePool1D":
        axes = [options.window()]
    else:
        axes = windows(options, (options.filter_height, options.filter_width))
    sizes = shape[1:-1] if shape else [None] * len(axes)
    return any(axis.size != 2 and _has_uneven_margins(axis, size) for axis, size in zip(axes, sizes))


def _transposes_with_uneven_margins(node: Node) -> bool:
    if node.op not in ("Conv1DTranspose", "Conv2DTranspose") or not _is_padded(node):
        return False
    sizes = (node.input(1).shape or ())[1:-1]
    axes = [node.options.window(sizes[0])] if len(sizes) == 1 else windows(node.options, sizes)
    return any(_has_uneven_margins(axis, axis.stride) for axis in axes)  # its result is a multiple of the stride


def _on_floats(*names: str) -> Callable[[Node], bool]:
    def strikes(node: Node) -> bool:
        return (node.custom_code or node.op) in names and node.output.dtype is not None and node.output.dtype.is_float

    return strikes


# For each back end, the latest first.
_FAULTS = (
    Fault((3, 16), "tensorflow", "rounds a floor division wrongly", _on_floats("FLOOR_DIV", "FlexFloorDiv")),
    Fault((3, 16), "torch", "pads an average pool wrongly", _averages_with_uneven_margins),
    Fault((3, 16), "torch", "loses a NaN in sign()", _on_floats("SIGN", "FlexSign")),
    Fault((3, 15), "torch", "shifts a transposed convolution", _transposes_with_uneven_margins),
    Fault((3, 9), "torch", "pads the wrong axes of an image", _is_padded),
    Fault((3, 6), "torch", "gets segment_max() wrong", _on_floats("UNSORTED_SEGMENT_MAX", "FlexUnsortedSegmentMax")),
)


def faults_of_older_releases(graph: Graph) -> list[Fault]:
    """Lists, for each back end, the fault that was fixed last among those that would change the graph's results."""
    nodes = [node for each in graph.reachable() for node in each.nodes if node.op != "Const"]
    latest: dict[str, Fault] = {}
    for fault in _FAULTS:
        if fault.backend not in latest and any(map(fault.strikes, nodes)):
            latest[fault.backend] = fault
    return list(latest.values())


def version_warnings() -> list[str]:
    """Warns of an installed Keras that is older than the tested one. Source does not need any to be written."""
    return [
        f"Keras {found.version} is installed, and those before {'.'.join(map(str, _OLDEST_TESTED))} lack a few"
        " operations or compute them wrongly; upgrade it, or check the export with --validate"
        for found in list(metadata.distributions(name="keras"))[:1]
        if tuple(map(int, re.findall(r"\d+", found.version)[:2])) < _OLDEST_TESTED
    ]
