"""`tflite2tf ops`."""

from argparse import Namespace

from tflite2tf.api.operators import supported_operators
from tflite2tf.cli.printing import print_columns, print_json


def run(arguments: Namespace) -> int:
    rows = supported_operators()
    if arguments.json:
        print_json(rows)
        return 0
    cells = (
        (
            row["operator"] + " (custom)" * row["custom"],
            *("yes" if row[kind] else "-" for kind in ("unquantized", "quantized")),
            row["reason"],
        )
        for row in rows
    )
    print_columns([("Operator", "Unquantized", "Quantized", "If not supported, why"), *cells], indent="")
    builtins = [row["supported"] for row in rows if not row["custom"]]
    print(f"\n{sum(builtins)} of {len(builtins)} builtin operators are supported.")
    print("A Flex op becomes the TensorFlow op that it embeds.")
    return 0
