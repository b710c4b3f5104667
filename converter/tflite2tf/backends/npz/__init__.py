"""The weights alone, for NumPy."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from tflite2tf.backends.npz.formats import NPZ
from tflite2tf.backends.protocol import Backend, Format, Written
from tflite2tf.ir import Model
from tflite2tf.options import Options

if TYPE_CHECKING:
    from tflite2tf.runtimes.tuning import TunedReader


class NpzBackend(Backend):
    formats = (NPZ,)
    keeps_operators = True

    def write(self, model: Model, options: Options, format: Format, path: Path) -> Written:
        from tflite2tf.backends.npz.writer import write_npz

        write_npz(model, options, path)
        return Written({})

    def wrote(self, path: Path, format: Format) -> bool:
        from tflite2tf.backends.npz.comments import is_export

        return is_export(path)

    def snippet(self, format: Format, path: Path, written: Written) -> list[str]:
        return [
            "import numpy as np",
            f"weights = np.load({str(path)!r})",
            "print({name: array.shape for name, array in weights.items()})",
        ]

    def tuned_reader(self) -> TunedReader:
        from tflite2tf.backends.npz.tuned import NpzReader

        return NpzReader()
