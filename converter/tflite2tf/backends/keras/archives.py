"""The two zip files: the weights beside a source, and a `.keras` file. Both record the options of their export.

Keras and NumPy drop that record when they save, so --force never takes a file that the user has trained for ours.
"""

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Mapping
from itertools import chain
from pathlib import Path

import numpy as np

from tflite2tf.backends.keras.model_name import suffix_for
from tflite2tf.cards import CARD_NAME, Card, card_to_json
from tflite2tf.errors import UsageError
from tflite2tf.files.archives import is_unedited_archive, member_names, write_archive
from tflite2tf.ir import Array
from tflite2tf.ir.constant import Derivation
from tflite2tf.options import RECORD_NAME, Options
from tflite2tf.text.quoting import printable

_KERAS_MARK = b"tflite2tf"


def _source_mark(source: Path) -> bytes:
    return b"For the source whose SHA-256 is " + hashlib.sha256(source.read_bytes()).hexdigest().encode()


def _npy(array: Array) -> bytes:
    stream = io.BytesIO()
    np.save(stream, np.asarray(array, order="C"))
    return stream.getvalue()


def _records(options: Options, card: Card) -> dict[str, str]:
    return {RECORD_NAME: options.to_json(), CARD_NAME: card_to_json(card)}


def write_weights(path: Path, arrays: Mapping[str, Derivation], options: Options, card: Card, source: Path) -> None:
    """Users edit it in loops, so every member is an array of numbers. The records follow the last one's data."""
    members = ((f"{key}.npy", _npy(array.load())) for key, array in arrays.items())
    last = _npy(np.zeros(1, np.float32)) + b"\n" + json.dumps(_records(options, card)).encode()
    write_archive(path, chain(members, [(f"{RECORD_NAME}{suffix_for(options)}.npy", last)]), _source_mark(source))


def is_unedited_source(source: Path, weights: Path) -> bool:
    return is_unedited_archive(weights, _source_mark(source))


def is_unedited_keras_file(path: Path) -> bool:
    # Format version 2 has no comment.
    return any(is_unedited_archive(path, mark) for mark in (_KERAS_MARK, b"")) and recorded_options(path) is not None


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
    members |= {name: text.encode() for name, text in _records(options, card).items()}
    write_archive(path, members.items(), _KERAS_MARK)


def record_in(path: Path, name: str) -> bytes | None:
    """None if either file has been saved again, or is not ours."""
    members = member_names(path)
    holder = next((each for each in members if each == name or (each.startswith(RECORD_NAME) and ".npy" in each)), None)
    if holder is None:
        return None
    with zipfile.ZipFile(path) as archive:
        data = archive.read(holder)
    if holder == name:
        return data
    records = data.partition(b"\n{")[2]
    return str(json.loads(b"{" + records)[name]).encode() if records else None


def recorded_options(path: Path) -> Options | None:
    record = record_in(path, RECORD_NAME)
    return None if record is None else Options.from_json(record)


def has_own_classes(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return b'"registered_name": "Custom>' in archive.read("config.json")
    except zipfile.BadZipFile as error:
        raise UsageError(f"{printable(str(path))} is damaged: {error}") from error
