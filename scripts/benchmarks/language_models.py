"""The memory and speed of large models, and of validating a large batch."""

import json
import math
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.conversion import BASELINE
from benchmarks.decoder import KINDS, SIZES, write_decoder
from benchmarks.processes import run_to_success, tflite2tf, total_peak
from benchmarks.tables import Target, print_table
from tflite2tf import load
from tflite2tf.containers import open_source

DECODERS = [f"{size}-{kind}" for size in SIZES for kind in KINDS]
_TOKENS = [sys.executable, str(Path(__file__).with_name("tokens.py"))]
_ROWS = (16, 64)


def _mebibytes(model: Path) -> float:
    """The model's size, with a byte for each weight that has fewer bits."""
    constants = {node.options for node in load(model).nodes() if node.op == "Const"}
    return (len(open_source(model).data) + sum(c.size * max(8 - c.dtype.bits, 0) / 8 for c in constants)) / 2**20


def _loaded(model: Path, export: Path) -> tuple[float, dict[str, list[float]]]:
    """The figures of `tokens.py`."""
    bare, figures = export.with_name("bare.tflite"), export.with_name("figures.json")
    bare.write_bytes(open_source(model).data)
    run_to_success([*_TOKENS, export, bare, figures])
    bare.unlink()
    peak, seconds = json.loads(figures.read_text())
    return peak, seconds


def _measure(name: str, model: Path, export: Path, validates: bool) -> list[Target]:
    size, imports = _mebibytes(model), run_to_success(BASELINE).peak
    name = f"{name} ({size:.0f} MiB)"
    converted = run_to_success(tflite2tf("convert", model, "-o", export)).peak
    loaded, seconds = _loaded(model, export)
    targets = [
        Target.at_most(f"{name}: memory to convert", round(1.5 * size + imports), converted, " MiB"),
        Target.at_most(f"{name}: memory to load and run", round(2 * size + 1024), loaded, " MiB"),
    ]
    for clock, (ours, theirs) in seconds.items():
        measure = f"{name}: {clock} for a token, over {1000 * theirs:.0f} ms in the reference kernels"
        targets.append(Target.at_most(measure, 3, ours / theirs))
    if validates:
        validated = total_peak(tflite2tf("validate", model, export))
        targets.append(Target.at_most(f"{name}: memory to validate", round(4 * size + 2560), validated, " MiB"))
    shutil.rmtree(export)
    print_table(("Measure", "Target", "Measured", "Met"), (target.row() for target in targets))
    return targets


def measure_decoders(models: Sequence[str], validates: bool, scratch: Path) -> list[Target]:
    """`models` are of `DECODERS`, or paths of models that have a `decode` signature."""
    targets = []
    for name in models:
        targets += _measure(Path(name).name, decoder_named(name, scratch), scratch / "export", validates)
    return targets


def decoder_named(name: str, scratch: Path) -> Path:
    """Returns the path that the name is, or builds that one of `DECODERS`."""
    if name not in DECODERS:
        return Path(name)
    size, kind = name.split("-")
    return write_decoder(SIZES[size], kind, scratch / "decoder.tflite")


def measure_batches(models: Sequence[Path], scratch: Path) -> list[Target]:
    """On the model whose inner tensors are the largest."""

    def elements(model: Path) -> int:
        values = (value for value in load(model).graphs[0].values() if value.constant is None and value.origin)
        return sum(math.prod(value.origin.default_shape) for value in values if value.origin)

    model = max(models, key=elements)
    few, many = (total_peak(tflite2tf("validate", model, "--batch", str(rows))) for rows in _ROWS)
    print_table(
        ("Rows", f"Peak MiB to validate {model.stem}"), [(str(n), f"{m:.0f}") for n, m in zip(_ROWS, (few, many))]
    )
    return [Target.at_most("Memory to validate a batch of 64, over one of 16", 1.5, many / few)]
