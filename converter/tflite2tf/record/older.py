"""What exports of format versions 1 and 2 say of themselves. They do not say where their weights came from.

They have their options and their card under two names. Version 2's Keras exports have the options once more, at the end
of the model's name and of a member's in the archive of weights, as in `mobilenet--outputs-logits--state-reset`.
"""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tflite2tf.cards import card_from_json
from tflite2tf.ir import Model
from tflite2tf.options import CHOICES, Options
from tflite2tf.record.format import Lookup, Record, options_from, reading_a_record

if TYPE_CHECKING:
    from zipfile import ZipFile

OPTIONS_NAME = "tflite2tf_options"
CARD_NAME = "tflite2tf_card"

_KERAS_DEFAULTS = {"flat": True, "quantization": "float", "state": "explicit"}
_NAME_LISTS = ("signature", "inputs", "outputs")
_NAME_IN_SOURCE = re.compile(r'name="([\w-]+)",?\s*\)\s*if weights is not None')


def older_record(stored: Lookup) -> Record | None:
    """Returns the record that an export has under the two older names, if it has either."""
    options, card = stored(OPTIONS_NAME), stored(CARD_NAME)
    if options is None and card is None:
        return None
    with reading_a_record():
        return Record(options_from(json.loads(options or "{}")), card_from_json(json.loads(card or "{}")))


def older_keras_record(archive: ZipFile) -> Record | None:
    """Reads a `.keras` file or an archive of weights. It has no record once Keras or NumPy has saved it again."""
    record = _older_keras_record(archive)
    return record and record._replace(options=record.options._replace(flat=True))


def _older_keras_record(archive: ZipFile) -> Record | None:
    members = archive.namelist()
    if OPTIONS_NAME in members:
        return older_record(lambda name: archive.read(name) if name in members else None)
    holder = next((name for name in members if name.startswith(OPTIONS_NAME)), None)
    after_the_array = archive.read(holder).partition(b"\n{")[2] if holder else b""
    if not after_the_array:
        return None
    with reading_a_record():
        return older_record(json.loads(b"{" + after_the_array).get)


def options_in_keras_names(path: Path, original: Model) -> Options:
    """Returns the options that a tuned `.keras` file, source or archive of weights still has in a name."""
    spellings = {_word(name): name for name in _spellings(original)}
    given: dict[str, Any] = {}
    with reading_a_record():
        for part in _name_with_options(path).split("--")[1:]:
            option, *words = part.split("-")
            if option in Options._fields:
                given[option] = _value(option, words, [spellings.get(word, word) for word in words])
    return Options.checked(_KERAS_DEFAULTS | given)


def _name_with_options(path: Path) -> str:
    import zipfile  # slow to load, and every conversion imports this module

    if not zipfile.is_zipfile(path):
        found = _NAME_IN_SOURCE.search(path.read_text(encoding="utf-8", errors="replace"))
        return found[1] if found else ""
    with zipfile.ZipFile(path) as archive:
        if "config.json" in archive.namelist():
            return str(json.loads(archive.read("config.json"))["config"]["name"])
        return next((name.removesuffix(".npy") for name in archive.namelist() if name.startswith(OPTIONS_NAME)), "")


def _value(option: str, words: list[str], spelled_out: list[str]) -> object:
    if option in _NAME_LISTS:
        return spelled_out
    if option == "input_shape":
        sizes = (re.findall(r"N|[1-9]\d*", word) for word in words[1::2])
        return dict(zip(spelled_out[::2], ([None if size == "N" else int(size) for size in each] for each in sizes)))
    if not words:
        return True
    return int(words[0]) if option == "batch" and words[0].isdecimal() else spelled_out[0]


def _word(name: str) -> str:
    """Returns how a model's name spells it. A long or unusual name is a checksum there."""
    is_plain = re.fullmatch(r"[A-Za-z0-9_-]{1,24}", name)
    return name.replace("-", "_") if is_plain else f"x{zlib.crc32(name.encode()):08x}"


def _spellings(original: Model) -> Iterator[str]:
    yield from (choice for choices in CHOICES.values() for choice in choices)
    for key, signature in original.signatures.items():
        yield from (key, *signature.inputs, *signature.outputs)
        for number, value in enumerate(signature.graph.values()):
            yield from (f"%{number}", value.name)
