"""`tflite2tf inspect --layers`."""

from collections.abc import Mapping, Sequence
from typing import Any

from tflite2tf.cli.printing import format_size
from tflite2tf.ir.dims import format_shape
from tflite2tf.text.quoting import printable

_HEADINGS = ("", "Operator", "Inputs", "Output", "Parameters", "Multiply-adds", "Live memory", "Name")
_FIGURES = range(4, 7)
_MOST_SHAPES = 2


def print_layers(tables: Mapping[str, Mapping[str, Any]], short: Mapping[str, str]) -> None:
    for key, table in tables.items():
        layers, at_least = table["layers"], "at least " * table["has_unknown_sizes"]
        print(f"Signature {printable(key)}")
        _print_rows([_HEADINGS, *(_row(layer, short) for layer in layers)])
        work = f"{at_least}{table['multiply_adds']:,} multiply-adds"
        print(f"Total: {len(layers)} operators, {table['parameters']:,} parameters, {work}")
        if layers:
            peak = layers[table["peak_layer"]]
            place = printable(" ".join(filter(None, (peak["tensor"], peak["operator"]))))
            print(f"Peak live memory: {at_least}{format_size(table['peak_bytes'])}, at {place}")
        if any(layer["operator"] == "WHILE" for layer in layers):
            print("A WHILE counts as one round.")


def _shapes(shapes: Sequence[Sequence[int | None] | None]) -> str:
    return " ".join(map(format_shape, shapes[:_MOST_SHAPES])) + f" +{len(shapes) - _MOST_SHAPES}" * (
        len(shapes) > _MOST_SHAPES
    )


def _row(layer: Mapping[str, Any], short: Mapping[str, str]) -> tuple[str, ...]:
    return (
        layer["tensor"] or "",
        layer["operator"],
        _shapes(layer["inputs"]),
        (layer["dtype"] or "") + _shapes(layer["outputs"]),
        *(
            "?" if count is None else f"{count:,}" * bool(count)
            for count in (layer["parameters"], layer["multiply_adds"])
        ),
        "> " * layer["has_unknown_sizes"] + format_size(layer["live_bytes"]),
        short.get(layer["name"], layer["name"]),
    )


def _print_rows(rows: list[tuple[str, ...]]) -> None:
    cells = [list(map(printable, row)) for row in rows]
    widths = [min(max(map(len, column)), 48) for column in zip(*cells)]
    for row in cells:
        padded = (cell.rjust(widths[i]) if i in _FIGURES else cell.ljust(widths[i]) for i, cell in enumerate(row))
        print("  ".join(padded).rstrip())
