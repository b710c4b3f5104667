"""Plain text for the terminal."""

import json
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tflite2tf.errors import Tflite2tfError
from tflite2tf.ir.dims import format_shape
from tflite2tf.options import VERBOSE_VARIABLE
from tflite2tf.text.columns import aligned
from tflite2tf.text.name_runs import folded
from tflite2tf.text.quoting import printable

_MOST_WARNINGS = 5


def complain(message: str) -> None:
    for line in message.split("\n"):
        print(f"tflite2tf: {printable(line)}", file=sys.stderr)


def warn(warnings: Sequence[str]) -> None:
    for warning in warnings[:_MOST_WARNINGS]:
        complain(f"warning: {warning}")
    if len(warnings) > _MOST_WARNINGS:
        complain(f"warning: and {len(warnings) - _MOST_WARNINGS} more, which --json lists")


def explain(error: Exception) -> tuple[int, str]:
    """The exit status and the message."""
    if isinstance(error, Tflite2tfError):
        return error.exit_status, str(error)
    if os.environ.get(VERBOSE_VARIABLE):
        sys.excepthook(type(error), error, error.__traceback__)
    if isinstance(error, OSError):
        return 2, str(error)
    if isinstance(error, MemoryError):
        return 3, "out of memory"
    return 3, f"this is a fault in tflite2tf ({error!r}); please report it, with the output of --verbose"


def format_size(count: float) -> str:
    unit = next((power for power in (3, 2, 1) if count >= 1024**power), 0)
    return f"{count / 1024**unit:.{bool(unit):d}f} {('bytes', 'KiB', 'MiB', 'GiB')[unit]}"


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


def print_columns(rows: Iterable[Sequence[object]], indent: str = "  ") -> None:
    for line in aligned(rows, indent):
        print(line)


def print_signatures(signatures: Mapping[str, Mapping[str, Mapping[str, Mapping[str, Any]]]]) -> None:
    """From the JSON form that both `convert` and `inspect` have."""
    for key, ends in signatures.items():
        print(f"Signature {printable(key)}")
        print_columns(row for side, tensors in ends.items() for row in _tensor_rows(side[:-1], tensors))


def print_about(lines: Sequence[str]) -> None:
    """What the model's metadata says."""
    for line in lines:
        width = min(max(shutil.get_terminal_size().columns, 40), 120) if sys.stdout.isatty() else sys.maxsize
        print(textwrap.fill(line, width, subsequent_indent="    "))


def _tensor_rows(side: str, tensors: Mapping[str, Mapping[str, Any]]) -> list[tuple[str, ...]]:
    infos = list(tensors.values())
    types = [(info["dtype"] + format_shape(info["shape"]), info["scale"] is None) for info in infos]
    rows: list[tuple[str, ...]] = []
    for run in folded(zip(tensors, types)):
        scales = {_quantization(infos[position]) for position in run.positions}
        quantization = scales.pop() if len(scales) == 1 else "each with its own scale, which --json gives"
        rows.append((side, run.name, types[run.positions[0]][0], quantization))
    return rows


def _quantization(info: Mapping[str, Any]) -> str:
    if info["scale"] is None:
        return ""
    former = "was quantized with " if "float" in info["dtype"] else ""
    if isinstance(info["scale"], list):
        return f"{former}{len(info['scale'])} scales"
    return f"{former}scale {info['scale']:.9g}, zero point {info['zero_point']}"
