"""Reading an .npz file."""

import zipfile
from pathlib import Path

import numpy as np

from tflite2tf.errors import UsageError
from tflite2tf.ir import Array
from tflite2tf.text.quoting import printable


def read_arrays(path: Path) -> dict[str, Array]:
    try:
        with np.load(path) as archive:
            return {name: np.asarray(archive[name]) for name in archive.files}
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UsageError(f"{printable(str(path))} cannot be read as arrays: {error}") from error
