"""Measures the installed tflite2tf against its speed and memory targets, and prints Markdown tables.

python scripts/benchmark.py FOLDER [--only SECTION...] [--peer PATH] [--tf2onnx PYTHON]
"""

import argparse
import os
import platform
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

from benchmarks import (
    commands,
    containers,
    conversion,
    inference,
    keras_export,
    language_models,
    onnx_decoders,
    onnx_export,
    quantizing,
    running,
    scale,
    torch_export,
)
from benchmarks.tables import Target, print_table

SECTIONS = (
    "conversion",
    "chains",
    "large",
    "language",
    "batches",
    "float",
    "exact",
    "keras",
    "torch",
    "onnx",
    "quantize",
    "run",
    "onnx-language",
    "containers",
    "update",
    "commands",
)
PACKAGES = ("tflite2tf", "numpy", "protobuf", "ai-edge-litert", "tensorflow", "keras", "torch", "onnxruntime")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="of .tflite files")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS, help="`large` needs 8 GiB of disk")
    parser.add_argument("--peer", default=shutil.which("onnx2tf"), help="the onnx2tf command (default: from PATH)")
    parser.add_argument("--tf2onnx", metavar="PYTHON", help="the interpreter of an environment that has tf2onnx")
    parser.add_argument(
        "--data", nargs="+", type=Path, default=[], help="folders of photos and of sounds, to quantize on"
    )
    parser.add_argument(
        "--normalize",
        nargs=3,
        action="append",
        default=[],
        metavar=("MODEL", "MEAN", "STD"),
        help="of one model's photos",
    )
    parser.add_argument("--decoder", type=Path, help="a float Llama from litert-torch, to time in PyTorch")
    parser.add_argument("--runs", type=int, default=5, help="of each quick process; the median counts (default 5)")
    built = language_models.DECODERS
    parser.add_argument(
        "--language-models", nargs="+", default=built[:5], metavar="MODEL", help=f"files, or any of {', '.join(built)}"
    )
    parser.add_argument("--no-validation", dest="validates", action="store_false", help="of the language models")
    arguments = parser.parse_args()
    arguments.models = sorted(arguments.folder.resolve().glob("*.tflite"))
    if not arguments.models:
        parser.error(f"{arguments.folder} holds no .tflite file")
    if arguments.peer and not shutil.which(arguments.peer):
        parser.error(f"{arguments.peer} is not a command")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    peer = arguments.peer and os.path.abspath(shutil.which(arguments.peer) or "")
    sections: dict[str, Callable[[Path], list[Target]]] = {
        "conversion": partial(conversion.measure, arguments.models, peer, arguments.runs),
        "chains": partial(scale.measure_chains, arguments.runs),
        "large": scale.measure_large,
        "language": partial(language_models.measure_decoders, arguments.language_models, arguments.validates),
        "batches": partial(language_models.measure_batches, arguments.models),
        "float": inference.measure_float,
        "exact": partial(inference.measure_exact, arguments.models),
        "keras": keras_export.measure,
        "torch": partial(torch_export.measure, arguments.models, arguments.decoder),
        "quantize": partial(quantizing.measure, arguments.models, arguments.data, arguments.normalize),
        "run": partial(running.measure, arguments.models, arguments.runs),
        "onnx-language": partial(onnx_decoders.measure, arguments.language_models),
        "containers": containers.measure,
        "update": partial(commands.measure_update, arguments.models, arguments.runs),
        "commands": partial(commands.measure, arguments.models, arguments.runs),
        "onnx": partial(onnx_export.measure, arguments.models, arguments.tf2onnx),
    }
    targets = []
    for name in arguments.only:
        with tempfile.TemporaryDirectory(prefix="tflite2tf-benchmark-") as scratch:
            targets += sections[name](Path(scratch))
    print_table(("Measure", "Target", "Measured", "Met"), (target.row() for target in targets))
    versions = ", ".join(f"{package} {version(package)}" for package in PACKAGES)
    print(f"{platform.platform()}, {os.cpu_count()} CPUs, load average {os.getloadavg()[1]:.1f} over 5 minutes")
    print(f"Python {platform.python_version()}, {versions}")


if __name__ == "__main__":
    main()
