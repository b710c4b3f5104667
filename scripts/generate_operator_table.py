"""Regenerate the table in docs/operators.md from the registry."""

from pathlib import Path

from tflite2tf.api.operators import supported_operators

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
MARK = "<!-- scripts/generate_operator_table.py writes everything below. -->\n"


def page() -> str:
    rows = supported_operators()
    builtins = [row["supported"] for row in rows if not row["custom"]]
    lines = [f"{sum(builtins)} of the schema's {len(builtins)} builtin operators are supported.", ""]
    lines += ["| Operator | Unquantized | Quantized, exact | If not supported, why |", "|---|---|---|---|"]
    for row in rows:
        marks = " | ".join("yes" if row[kind] else "-" for kind in ("unquantized", "quantized"))
        lines.append(f"| `{row['operator']}`{' (custom)' * row['custom']} | {marks} | {row['reason']} |")
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + "\n" + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
