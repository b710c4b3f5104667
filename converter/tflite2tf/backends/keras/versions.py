"""The releases of Keras that compute an operator wrongly. A source that has the operator refuses them."""

import re
from collections.abc import Callable
from importlib import metadata
from typing import NamedTuple

from tflite2tf.ir import Dim, Graph, Node
from tflite2tf.ops import definition_of
from tflite2tf.ops.windows import Window, windows

_OLDEST_TESTED = (3, 16)


class Fault(NamedTuple):
    fixed_in: tuple[int, int]
    backend: str
    effect: str  # completes "Keras 3.12 on torch ..."
    affects: Callable[[Node], bool]

    @property
    def note(self) -> str:
        return f"Keras before {_dotted(self.fixed_in)} on {self.backend} {self.effect}"


def _is_padded(node: Node) -> bool:
    if node.custom_code.startswith("Flex"):
        return "padding" in node.options.attrs and node.options.attrs["padding"].s == b"SAME"
    return getattr(node.options, "padding", None) == "SAME"


def _padding(window: Window, length: Dim) -> int | None:
    """Returns how much "same" padding adds to an axis of this length, unless that is only known at run time."""
    if window.stride == 1:
        length = 1  # every length gets the same padding
    if not isinstance(window.size, int) or not isinstance(length, int):
        return None
    return max((window.size - 1) * window.dilation - (length - 1) % window.stride, 0)


def _windows(node: Node) -> list[Window]:
    """Lists the windows of a pool or a convolution, in one or two dimensions."""
    options = node.options
    if node.op == "AveragePool1D":
        return [options.window()]
    if node.op.endswith("_POOL_2D"):
        return windows(options, (options.filter_height, options.filter_width))
    sizes = (node.input(1).shape or (None,) * 4)[1:-1]
    return [options.window(sizes[0])] if len(sizes) == 1 else windows(options, sizes)


def _paddings(node: Node) -> list[int | None]:
    lengths = (node.input(0).shape or (None,) * 4)[1:-1]
    return [_padding(window, length) for window, length in zip(_windows(node), lengths)]


def _averages_with_uneven_margins(node: Node) -> bool:
    if node.custom_code == "FlexAvgPool":
        return _is_padded(node)
    if node.op not in ("AVERAGE_POOL_2D", "L2_POOL_2D", "AveragePool1D") or not _is_padded(node):
        return False
    if all(window.size in (1, 2) for window in _windows(node)):  # a repeated edge then gives the same mean
        return False
    return any(padding is None or padding % 2 for padding in _paddings(node))


def _transposes_with_uneven_margins(node: Node) -> bool:
    if node.op not in ("Conv1DTranspose", "Conv2DTranspose") or not _is_padded(node):
        return False
    paddings = (_padding(window, window.stride) for window in _windows(node))  # its result is a multiple of the stride
    return any(padding is None or padding % 2 for padding in paddings)


def _pads_unusually(node: Node) -> bool:
    """Whether it pads, and is no convolution or max pool that covers its input with the same padding on each axis."""
    if not _is_padded(node) or node.op in ("Conv1DTranspose", "Conv2DTranspose"):
        return False
    if node.op not in ("CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D", "Conv1D", "DepthwiseConv1D"):
        return True
    skips_pixels = any(not isinstance(window.size, int) or window.size < window.stride for window in _windows(node))
    paddings = set(_paddings(node))
    return skips_pixels or None in paddings or len(paddings) > 1


def _on_floats(*names: str) -> Callable[[Node], bool]:
    def affects(node: Node) -> bool:
        return (node.custom_code or node.op) in names and node.output.dtype is not None and node.output.dtype.is_float

    return affects


# For each back end, the latest first.
_FAULTS = (
    Fault((3, 16), "tensorflow", "rounds a floor division wrongly", _on_floats("FLOOR_DIV", "FlexFloorDiv")),
    Fault((3, 16), "torch", "pads an average pool wrongly", _averages_with_uneven_margins),
    Fault((3, 16), "torch", "loses a NaN in sign()", _on_floats("SIGN", "FlexSign")),
    Fault((3, 15), "torch", "shifts a transposed convolution", _transposes_with_uneven_margins),
    Fault((3, 9), "torch", "gets same padding wrong", _pads_unusually),
    Fault((3, 6), "torch", "gets segment_max() wrong", _on_floats("UNSORTED_SEGMENT_MAX", "FlexUnsortedSegmentMax")),
)


def faults_of_older_releases(graph: Graph) -> list[Fault]:
    """Lists, for each back end, the fault that was fixed last among those that would change the graph's results."""
    # An operator without a definition is refused later, and its options are raw bytes.
    nodes = [node for each in graph.reachable() for node in each.nodes if definition_of(node)]
    latest: dict[str, Fault] = {}
    for fault in _FAULTS:
        if fault.backend not in latest and any(map(fault.affects, nodes)):
            latest[fault.backend] = fault
    return list(latest.values())


def version_warnings() -> list[str]:
    """Warns of an installed Keras that is older than the tested one. Source does not need any to be written."""
    installed = next(iter(metadata.distributions(name="keras")), None)
    if installed is None:
        return []
    release = tuple(map(int, re.findall(r"\d+", installed.version)[:2]))
    if release >= _OLDEST_TESTED:
        return []
    return [
        f"Keras {installed.version} is installed, and those before {_dotted(_OLDEST_TESTED)} lack a few"
        " operations or compute them wrongly; upgrade it, or check the export with --validate"
    ]


def _dotted(release: tuple[int, int]) -> str:
    return f"{release[0]}.{release[1]}"
