"""A record as text: JSON, which is packed where the place for it is tight."""

import base64
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

from tflite2tf.cards import Card, card_from_json, card_to_json
from tflite2tf.errors import UsageError
from tflite2tf.options import Options

FORMAT_VERSION = 3
RECORD_NAME = "tflite2tf_record"
MOST_RECORD_BYTES = 2**26

Json: TypeAlias = Mapping[str, Any]
Lookup: TypeAlias = Callable[[str], str | bytes | None]  # gives what an export stores under a name

_PIECE_LENGTH = 60_000  # a member of a zip file has at most 65,535 bytes for its name
_PIECE = re.compile(rf"{RECORD_NAME}_(\d{{1,6}})_([A-Za-z0-9_-]*)")


class Record(NamedTuple):
    options: Options
    card: Card = {}  # noqa: RUF012
    origins: Json | None = None  # of the weights, in an export that can be tuned

    def to_json(self) -> str:
        document: dict[str, Any] = {"format": FORMAT_VERSION, "options": self.options.changed()}
        if self.card:
            document["card"] = card_to_json(self.card)
        if self.origins is not None:
            document["origins"] = self.origins
        return json.dumps(document, separators=(",", ":"))

    def packed(self) -> str:
        """Returns it compressed, in letters, digits, `-` and `_`."""
        return base64.urlsafe_b64encode(zlib.compress(self.to_json().encode())).decode().rstrip("=")

    def as_names(self) -> list[str]:
        """Returns it packed into names, for a file of which only the names are sure to survive the user's work."""
        text = self.packed()
        starts = range(0, len(text), _PIECE_LENGTH)
        return [f"{RECORD_NAME}_{number}_{text[start : start + _PIECE_LENGTH]}" for number, start in enumerate(starts)]


@contextmanager
def reading_a_record() -> Iterator[None]:
    """Turns whatever a malformed record makes its reader raise into one UsageError."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError, zlib.error) as error:
        raise UsageError("the export's record of itself is damaged") from error


def parse_record(stored: str | bytes) -> Record:
    """Reads the JSON or its packed form. Raises UsageError if it is damaged, or of a later version."""
    with reading_a_record():
        text = stored.encode() if isinstance(stored, str) else stored
        document = json.loads(text if text.startswith(b"{") else _unpacked(text))
        version = document["format"]
        if version > FORMAT_VERSION:
            raise UsageError(
                f"the export has format version {version:.0f}, and this tflite2tf reads up to {FORMAT_VERSION};"
                " upgrade tflite2tf"
            )
        origins = document.get("origins")
        if version != FORMAT_VERSION or not isinstance(origins, dict | None):
            raise ValueError
        return Record(options_from(document["options"]), card_from_json(document.get("card", {})), origins)


def record_in_names(text: Iterable[str]) -> Record | None:
    """Finds the names that `Record.as_names` gave, anywhere in these texts."""
    pieces = {int(number): piece for each in text for number, piece in _PIECE.findall(each)}
    return parse_record("".join(pieces[number] for number in sorted(pieces))) if pieces else None


def options_from(recorded: Json) -> Options:
    """Raises ValueError or TypeError if they are not what a conversion can have had."""
    try:
        options = Options.checked(dict(recorded))
    except UsageError as error:
        raise ValueError(error) from error
    names = (*options.signature, *options.inputs, *options.outputs, *dict(options.input_shape))
    if not all(isinstance(name, str) for name in names):
        raise TypeError(names)
    return options


def _unpacked(packed: bytes) -> bytes:
    stream = zlib.decompressobj()
    text = stream.decompress(base64.urlsafe_b64decode(packed + b"=="), MOST_RECORD_BYTES)
    if not stream.eof:
        raise ValueError("it is cut short, or too long")
    return text
