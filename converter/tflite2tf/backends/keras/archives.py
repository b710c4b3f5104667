"""The two zip files: the weights beside a source, and a `.keras` file. Both record the options of their export.

Keras and NumPy drop that record when they save, so --force never takes a file that the user has trained for ours.
"""

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np

from tflite2tf.cards import CARD_NAME, Card, card_to_json
from tflite2tf.files.archives import write_archive
from tflite2tf.ir import Array
from tflite2tf.options import RECORD_NAME, Options


def _seal(source: Path) -> bytes:
    return b"For the source whose SHA-256 is " + hashlib.sha256(source.read_bytes()).hexdigest().encode()


def _array_files(loaders: Mapping[str, Callable[[], Array]]) -> Iterator[tuple[str, bytes]]:
    for key, load in loaders.items():
        stream = io.BytesIO()
        np.save(stream, np.asarray(load(), order="C"))
        yield f"{key}.npy", stream.getvalue()


def _records(options: Options, card: Card) -> list[tuple[str, bytes]]:
    return [(RECORD_NAME, options.to_json().encode()), (CARD_NAME, card_to_json(card).encode())]


def write_weights(
    path: Path, loaders: Mapping[str, Callable[[], Array]], options: Options, card: Card, source: Path
) -> None:
    write_archive(path, chain(_array_files(loaders), _records(options, card)), _seal(source))


def is_unedited_source(source: Path, weights: Path) -> bool:
    if not zipfile.is_zipfile(weights):
        return False
    with zipfile.ZipFile(weights) as archive:
        return archive.comment == _seal(source)


def write_keras_file(path: Path, saved: Path, options: Options, card: Card) -> None:
    """What Keras has `saved`, without the date and the addresses that would differ from run to run."""
    with zipfile.ZipFile(saved) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    metadata = json.loads(members["metadata.json"])
    members["metadata.json"] = json.dumps({**metadata, "date_saved": "1980-01-01@00:00:00"}).encode()
    numbers: dict[bytes, int] = {}
    members["config.json"] = re.sub(
        rb'(?<="shared_object_id": )\d+',
        lambda address: b"%d" % numbers.setdefault(address[0], len(numbers) + 1),
        members["config.json"],
    )
    write_archive(path, [*members.items(), *_records(options, card)])


def member_names(path: Path) -> list[str]:
    """Empty if it is no zip file."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except (zipfile.BadZipFile, FileNotFoundError, IsADirectoryError):
        return []


def recorded_options(path: Path) -> Options | None:
    if RECORD_NAME not in member_names(path):
        return None
    with zipfile.ZipFile(path) as archive:
        return Options.from_json(archive.read(RECORD_NAME))
