"""Rows of cells as lines."""

from collections.abc import Iterable, Sequence

from tflite2tf.text.quoting import printable

WIDEST_COLUMN = 48


def aligned(rows: Iterable[Sequence[object]], indent: str = "  ") -> list[str]:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), WIDEST_COLUMN) for column in zip(*cells)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]
