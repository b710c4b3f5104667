"""Where an output goes. It appears whole or not at all, and replaces only what it may."""

import gc
import os
import shutil
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from tflite2tf.errors import Tflite2tfError, UsageError
from tflite2tf.text.quoting import printable, quoted

_COARSEST_FILE_TIME = 2  # seconds, on FAT


class Kind(NamedTuple):
    """What is being written, and how an earlier one is known."""

    description: str  # completes "it is not an earlier ..."
    is_earlier: Callable[[Path], bool]
    is_folder: bool = False
    # Whether an earlier one has this file from us. Other entries of its folder move into the new folder, and another
    # file in the place of its companion stops the writing.
    owns: Callable[[Path, Path], bool] = lambda earlier, entry: False
    companion: Callable[[Path], Path] | None = None  # the file that may be written beside it
    is_mapped: bool = True  # `is_earlier` may map the file


def resolved(path: Path) -> Path:
    """Returns it without links and `..`, whether or not the path exists. A loop of links stays as it is."""
    return Path(os.path.realpath(path))


def _stamps(paths: list[Path]) -> object:
    """Returns what any edit of these files would change; or None if one is so new that its time might stay the same."""
    found = {path: path.stat() for path in paths if path.exists()}
    if any(max(stat.st_mtime, stat.st_ctime) > time.time() - _COARSEST_FILE_TIME for stat in found.values()):
        return None
    return {path: (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in found.items()}


def _undo(moves: list[tuple[Path, Path]]) -> None:
    """Takes back the moves that were made."""
    for source, place in reversed(moves):
        if os.path.lexists(place) and not os.path.lexists(source):
            place.rename(source)


@contextmanager
def _unmapping() -> Iterator[None]:
    """Frees the models that the block has mapped, since Windows neither renames nor deletes a mapped file.

    An op graph refers to itself, so only the garbage collector frees it, and a traceback would keep it alive.
    """
    try:
        yield
    except (Tflite2tfError, KeyboardInterrupt) as error:
        cause: BaseException | None = error
        while cause is not None:
            traceback.clear_frames(cause.__traceback__)
            cause = cause.__context__
        raise
    finally:
        gc.collect()


class Destination:
    """A path is resolved here and only here, so that what is checked is what gets replaced."""

    def __init__(self, spelling: Path, kind: Kind, force: bool, sources: Iterable[Path] = ()) -> None:
        """Raises UsageError at once if it may not be written, and `staged` does again when it is about to."""
        self._spelling = spelling
        self._kind = kind
        self._force = force
        self._label = printable(str(spelling))
        self._sources = [resolved(source) for source in sources]
        self._known_stamps: object = None  # of the files that were found to be an earlier export
        self.notes: list[str] = []
        self.warnings: list[str] = []
        with self._explaining():
            self._target = resolved(spelling)
            self._check()

    @property
    def path(self) -> Path:
        """As the user spelled it, unless that leads through a missing folder, as `missing/../out` does."""
        return self._spelling if self._spelling.exists() else self._target

    @contextmanager
    def staged(self, is_read_back: bool = False) -> Iterator[Path]:
        """A path beside the destination, which takes its place if the block succeeds.

        A block that loads what it has written says so with `is_read_back`.
        """
        with self._explaining():
            nearest = next(folder for folder in self._target.parents if folder.exists())  # others are made on success
            workspace = nearest / f".tflite2tf-{os.urandom(8).hex()}"
            new = workspace / "new" / self._target.name
            moves: list[tuple[Path, Path]] = []
            try:
                workspace.mkdir(0o700)
                new.parent.mkdir()
                with _unmapping() if is_read_back else nullcontext():
                    yield new
                moves = self._making_way(new, workspace / "old")
                self._target.parent.mkdir(parents=True, exist_ok=True)
                for source, place in moves:
                    source.rename(place)
                new.replace(self._target)
            finally:
                if new.exists():
                    _undo(moves)  # if this fails too, the workspace stays, and the old export in it
                shutil.rmtree(workspace, ignore_errors=True)

    def _making_way(self, new: Path, old: Path) -> list[tuple[Path, Path]]:
        """What has to move before the last step, which puts the new file or folder in place."""
        with _unmapping() if self._kind.is_mapped and self._target.exists() else nullcontext():
            self._check()  # a conversion can take minutes, and anything may have appeared since
        if self._target.is_dir():  # a folder cannot be replaced in one step
            self._carry_over(new)
            return [(self._target, old)]
        if self._kind.companion is None:
            return []
        written, place = self._kind.companion(new), self._kind.companion(self._target)
        is_ours = self._target.is_file() and place.is_file() and self._kind.owns(self._target, place)
        if written.exists() and os.path.lexists(place) and not is_ours:
            raise UsageError(
                f"{printable(str(place))} exists and is not as an earlier export left it; choose another destination"
            )
        return [*([(place, old)] if is_ours else []), *([(written, place)] if written.exists() else [])]

    def _carry_over(self, new: Path) -> None:
        from tflite2tf.files.carrying import carry_over

        for before, after in carry_over(self._target, new, self._kind.owns).items():
            moved = "" if before == after else f", as {quoted(after)}"
            self.notes.append(f"Kept {quoted(before)}, which is not known to be part of the earlier export{moved}.")

    def _check(self) -> None:
        target, kind = self._target, self._kind
        if not os.path.lexists(target):
            return
        held = (path for source in self._sources for path in (source, *source.parents) if path.exists())
        if target.exists() and any(map(target.samefile, held)):
            raise UsageError(f"{self._label} is, or holds, the model itself; choose another destination")
        if kind.is_folder and target.is_dir() and not any(target.iterdir()):
            return
        if not self._is_earlier():
            raise UsageError(
                f"{self._label} exists and is not an earlier {kind.description}, or has been edited;"
                " choose another destination"
            )
        if not self._force:
            raise UsageError(f"{self._label} exists; pass --force to replace it")

    def _is_earlier(self) -> bool:
        """Tells whether the target is an earlier export. Its files are read again only if they may have changed."""
        target, kind = self._target, self._kind
        if not (target.is_dir() if kind.is_folder else target.is_file()):
            return False
        if not kind.is_folder and not target.stat().st_size:  # as from mktemp
            return True
        companions = [kind.companion(target)] if kind.companion else []
        stamps = _stamps([target, *target.rglob("*"), *companions])
        if stamps is not None and stamps == self._known_stamps:
            return True
        if not kind.is_earlier(target):
            return False
        self._known_stamps = stamps
        return True

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UsageError(f"cannot write {self._label}: {error.strerror or error}") from error
