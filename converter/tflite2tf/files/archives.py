"""Zip archives, and names from a model as paths inside a folder."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from tflite2tf.files.seals import BLANK_CHECKSUM, SEAL_NAME, is_seal_intact, seal
from tflite2tf.text.names import unused_file_name

_SEAL_START = b"; " + SEAL_NAME + b" "
_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f\\<>:"|?*]')
_WINDOWS_DEVICE = re.compile(r"(?i)(CON|CONIN\$|CONOUT\$|PRN|AUX|NUL|(COM|LPT)[0-9¹²³]) *(\.|$)")
_LONGEST_PART = 200  # bytes


def write_archive(path: Path, members: Iterable[tuple[str, bytes | bytearray]], comment: bytes = b"") -> None:
    """Appends to what the file holds. Members are stored as they are, with one fixed date.

    An archive with a comment is sealed, for `is_unedited_archive`.
    """
    import zipfile  # slow to load, and few conversions need it

    path.touch()
    with path.open("r+b") as stream:
        stream.seek(0, os.SEEK_END)
        with zipfile.ZipFile(stream, "w") as archive:
            archive.comment = comment and comment + _SEAL_START + BLANK_CHECKSUM
            for name, data in members:
                archive.writestr(zipfile.ZipInfo(name), data)
    if comment:
        seal(path)


def is_unedited_archive(path: Path, comment: bytes) -> bool:
    """Returns whether `write_archive` wrote it with this comment, and nothing has changed it since."""
    import zipfile

    if not zipfile.is_zipfile(path):
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.comment.startswith(comment + _SEAL_START):
                return is_seal_intact(path)
            # Format versions 1 and 2 have no seal. A member that was added or replaced has a date, or its name twice.
            members = archive.infolist()
            is_as_written = {member.date_time for member in members} <= {zipfile.ZipInfo().date_time}
            is_as_written = is_as_written and len(set(archive.namelist())) == len(members)
            return archive.comment == comment and is_as_written and archive.testzip() is None
    except zipfile.BadZipFile:
        return False


def contained_paths(names: Iterable[str]) -> dict[str, str]:
    """A distinct relative path for each name, which cannot lead out of its folder on any system."""
    names = list(names)
    parts = {
        name: [_part(part) for part in name.split("/") if part not in ("", ".", "..")][-8:] or ["file"]
        for name in names
    }
    taken = {"/".join(found[:depth]).lower() for found in parts.values() for depth in range(1, len(found))}
    unchanged_first = sorted(names, key=lambda name: "/".join(parts[name]) != name)
    return {name: unused_file_name("/".join(parts[name]), taken) for name in unchanged_first}


def _part(part: str) -> str:
    name = _UNSAFE.sub("_", part).encode()[-_LONGEST_PART:].decode(errors="ignore")
    name += "_" * name.endswith((".", " "))  # which Windows would drop
    return "_" + name if _WINDOWS_DEVICE.match(name) else name


def member_names(path: Path) -> list[str]:
    """Empty if it is no zip file."""
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except (zipfile.BadZipFile, FileNotFoundError, IsADirectoryError):
        return []
