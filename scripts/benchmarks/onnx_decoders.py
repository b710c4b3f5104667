"""Language models through ONNX, beside the .tflite in XNNPACK."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.language_models import decoder_named
from benchmarks.processes import run_to_success, tflite2tf
from benchmarks.tables import Target, print_table
from tflite2tf.containers import open_source

_DECODING = [sys.executable, str(Path(__file__).with_name("one_thread_tokens.py"))]
_TURNS = 3


class _Figures(NamedTuple):
    load: float  # CPU seconds, with the first token
    token: float
    peak: float  # MiB

    def cells(self) -> tuple[str, ...]:
        return f"{self.load:.2f}", f"{1000 * self.token:.1f}", f"{self.peak:.0f}"


def _decode(model: Path) -> _Figures:
    figures = model.with_name("figures.json")
    peak = run_to_success([*_DECODING, model, figures]).peak
    load, token = json.loads(figures.read_text())
    return _Figures(load, token, peak)


def measure(models: Sequence[str], scratch: Path) -> list[Target]:
    """`models` are of `DECODERS`, or paths of models that have a `decode` signature."""
    bare, export = scratch / "bare.tflite", scratch / "decode.onnx"
    rows, targets = [], []
    for model in models:
        name = Path(model).name
        bare.write_bytes(open_source(decoder_named(model, scratch)).data)
        run_to_success(tflite2tf("convert", bare, "-o", export, "--signature", "decode", "--force"))
        turns = [(_decode(export), _decode(bare)) for _ in range(_TURNS)]
        ours, theirs = (_Figures(*map(min, zip(*side))) for side in zip(*turns))
        rows.append((name, *ours.cells(), *theirs.cells()))
        targets += [
            Target.at_most(f"{name}: a token through ONNX, over XNNPACK", 1, ours.token / theirs.token),
            Target.at_most("The same, peak memory", 1.3, ours.peak / theirs.peak),
            Target.at_most("The same, time to load", 3, ours.load / theirs.load),
        ]
    columns = ("load s", "token ms", "peak MiB")
    print_table(("Model", *(f"{side} {column}" for side in ("ONNX", "XNNPACK") for column in columns)), rows)
    return targets
