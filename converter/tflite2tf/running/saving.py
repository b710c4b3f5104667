"""A run's outputs as an .npz file."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tflite2tf.files.archives import is_unedited_archive, write_archive
from tflite2tf.files.destination import Destination, Kind
from tflite2tf.ir import Array

_MARK = b"The outputs of tflite2tf run"
_RESULTS = Kind("result of run", lambda path: is_unedited_archive(path, _MARK))


def destination_for_outputs(path: Path) -> Destination:
    return Destination(path, _RESULTS, force=True)


def write_outputs(path: Path, outputs: Mapping[str, Array]) -> None:
    def stored(array: Array) -> bytes:
        stream = io.BytesIO()
        np.save(stream, array.astype("S") if array.dtype == object else array)  # which loads without pickle
        return stream.getvalue()

    write_archive(path, ((f"{name}.npy", stored(array)) for name, array in outputs.items()), _MARK)
