"""The table of `tflite2tf ops`."""

from typing import Any

from tflite2tf.lowering.registry import PLAIN, QUANTIZED
from tflite2tf.ops import DEFINITIONS
from tflite2tf.ops.registry import ANY_FLEX
from tflite2tf.ops.unsupported import UNSUPPORTED


def supported_operators() -> list[dict[str, Any]]:
    """Returns a row for each operator of the schema, and each custom op that is built in or registered."""
    rows = []
    in_files = {name for name, definition in DEFINITIONS.items() if not definition.is_raised}
    for name in sorted({*in_files, *UNSUPPORTED} - {ANY_FLEX}, key=lambda name: (":" in name, name)):
        rows.append(
            {
                "operator": name.removeprefix("CUSTOM:"),
                "custom": name.startswith("CUSTOM:"),
                "supported": name in PLAIN or name in QUANTIZED,
                "unquantized": name in PLAIN,
                "quantized": name in QUANTIZED,
                "reason": UNSUPPORTED.get(name, ""),
            }
        )
    return rows
