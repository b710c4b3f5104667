"""A run's pictures as PNG files. One replaces only an earlier run's picture, and never a photo of this run."""

import io
import os
import struct
import zlib
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import takewhile
from pathlib import Path

from tflite2tf.errors import NoPictureError, UsageError
from tflite2tf.files.contents import starts_with
from tflite2tf.files.destination import Destination, Kind
from tflite2tf.files.seals import SEAL_NAME
from tflite2tf.inputs.ahead import read_ahead
from tflite2tf.running.results import RunResult
from tflite2tf.showing.drawing import Picture, draw, require_picture
from tflite2tf.text.names import unused_file_name
from tflite2tf.text.quoting import printable

_PNG = b"\x89PNG"
_CHUNK_FRAME = 12  # bytes: a chunk's length, type and checksum
_COMPRESSION = 2  # Pillow's 6 takes three times as long on a photo, to save a tenth


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def _sealed(body: bytes) -> bytes:
    """Ends a PNG's chunks with their checksum. An editor may keep that, but does not bring it up to date."""
    return body + _chunk(b"tEXt", b"%b\0%08x" % (SEAL_NAME, zlib.crc32(body))) + _chunk(b"IEND", b"")


def _is_unedited(path: Path) -> bool:
    if not starts_with(path, _PNG):
        return False
    data = path.read_bytes()
    return data == _sealed(data[: -len(_sealed(b""))])


_PICTURE = Kind("picture of run", _is_unedited, is_mapped=False)


class PictureDestination:
    """One PNG file, or a folder that gets one for each photo and keeps whatever else it has."""

    def __init__(self, path: Path, is_folder: bool) -> None:
        """Raises UsageError at once if it may not be written."""
        self._path = path
        self._is_folder = is_folder
        if not is_folder:
            Destination(path, _PICTURE, force=True)
        elif os.path.lexists(path) and not path.is_dir():
            raise UsageError(f"{printable(str(path))} exists and is not a folder; choose another destination")

    def save(self, result: RunResult) -> RunResult:
        """Returns the result with its files, and notes on what they show. All are checked before one is written."""
        scenes = [sample.scene for sample in result.samples]
        if len(scenes) > 1 and not self._is_folder:
            raise UsageError(f"{printable(str(self._path))} holds one picture; for several, pass a folder to -o")
        try:
            photos = [require_picture(scene)[0].path for scene in scenes]
        except NoPictureError as error:
            error.result = result
            raise
        paths = [self._path / name for name in _names(photos)] if self._is_folder else [self._path]
        fed = {_identity(photo) for scene in scenes for photo in scene.photos} - {None}
        if taken := next((path for path in paths if _identity(path) in fed), None):
            raise UsageError(f"{printable(str(taken))} is one of the photos; choose another destination")
        destinations = [Destination(path, _PICTURE, force=True) for path in paths]
        notes: dict[str, None] = {}
        with closing(read_ahead(map(draw, scenes))) as pictures:
            for destination, picture in zip(destinations, pictures):
                with destination.staged() as staging:
                    staging.write_bytes(_png(picture))
                notes[picture.note] = None
        return result._replace(notes=[*result.notes, *filter(None, notes)], pictures=paths)


def _png(picture: Picture) -> bytes:
    stream = io.BytesIO()
    picture.image.save(stream, "png", compress_level=_COMPRESSION)
    return _sealed(stream.getvalue()[:-_CHUNK_FRAME])


def _identity(path: Path) -> tuple[int, int] | None:
    """Returns what all names of one file share; or None if there is no file."""
    with suppress(OSError):
        found = path.stat()
        return found.st_dev, found.st_ino
    return None


def _names(photos: Sequence[Path]) -> list[str]:
    """Returns a PNG's path for each photo, below the folder that they share. `a.jpg` and `a.webp` get two."""
    folders = [photo.parent.parts for photo in photos]
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*folders))))
    stems = ("/".join([*parts[max(shared, 1) :], photo.stem]) for photo, parts in zip(photos, folders))
    taken: set[str] = set()
    return [f"{unused_file_name(stem, taken)}.png" for stem in stems]
