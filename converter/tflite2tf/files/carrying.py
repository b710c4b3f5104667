"""Keeps what a user has put into an export's folder when that is replaced."""

import filecmp
import os
import shutil
from collections.abc import Callable
from itertools import count
from pathlib import Path


def carry_over(old: Path, new: Path, owns: Callable[[Path, Path], bool]) -> dict[str, str]:
    """Copies what `old` does not own into `new`, which keeps its own files. Returns each copy's old and new name."""
    copies: dict[str, str] = {}

    def copy_entries(folder: Path, target: Path) -> None:
        for entry in sorted(folder.iterdir()):
            is_folder, place = entry.is_dir() and not entry.is_symlink(), target / entry.name
            if is_folder and (any(entry.iterdir()) or place.is_dir()):
                copy_entries(entry, place if place.is_dir() else _unused(place))
            elif not owns(old, entry.relative_to(old)) and not _is_same_file(entry, place):
                place = _unused(place)
                target.mkdir(parents=True, exist_ok=True)
                if is_folder:
                    place.mkdir()
                else:
                    shutil.copy2(entry, place, follow_symlinks=False)
                copies[entry.relative_to(old).as_posix()] = place.relative_to(new).as_posix()

    copy_entries(old, new)
    return copies


def _is_same_file(entry: Path, place: Path) -> bool:
    return not entry.is_symlink() and place.is_file() and filecmp.cmp(entry, place, shallow=False)


def _unused(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.{number}") if number else path for number in count())
    return next(name for name in names if not os.path.lexists(name))
