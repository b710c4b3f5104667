"""Where an output goes. It appears whole or not at all, and replaces only what it may."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tflite2tf.errors import UsageError, printable, quoted


class Kind(NamedTuple):
    """What is being written, and how an earlier one is known."""

    description: str  # completes "it is not an earlier ..."
    is_earlier: Callable[[Path], bool]
    is_folder: bool = False
    # Of an earlier folder, by its path there: whether we wrote the file. The others move into the new folder.
    owns: Callable[[Path, Path], bool] = lambda folder, entry: False


def resolved(path: Path) -> Path:
    """Without links and `..`, whether or not the path exists. A loop of links stays as it is."""
    return Path(os.path.realpath(path))


class Destination:
    """A path is resolved here and only here, so that what is checked is what gets replaced."""

    def __init__(self, spelling: Path, kind: Kind, force: bool, sources: Iterable[Path] = ()) -> None:
        """Raises UsageError at once if it may not be written, and `staged` does again when it is about to."""
        self._spelling, self._kind, self._force = spelling, kind, force
        self._label, self._sources = printable(str(spelling)), [resolved(source) for source in sources]
        self.notes: list[str] = []
        with self._explaining():
            self._target = resolved(spelling)
            self._check()

    @property
    def path(self) -> Path:
        """As the user spelled it, unless that leads through a missing folder, as `missing/../out` does."""
        return self._spelling if self._spelling.exists() else self._target

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """A path beside the destination, which takes its place if the block succeeds."""
        with self._explaining():
            nearest = next(folder for folder in self._target.parents if folder.exists())  # others are made on success
            workspace = nearest / f".tflite2tf-{os.urandom(8).hex()}"
            new, old = workspace / ("new" + self._target.suffix), workspace / "old"
            try:
                workspace.mkdir(0o700)
                yield new
                self._replace_with(new, old)
            finally:
                if old.exists() and new.exists():  # if this fails too, the workspace stays, and the old export in it
                    old.rename(self._target)
                shutil.rmtree(workspace, ignore_errors=True)

    def _replace_with(self, new: Path, old: Path) -> None:
        self._check()  # a conversion can take minutes, and anything may have appeared since
        self._target.parent.mkdir(parents=True, exist_ok=True)
        if self._target.is_dir():  # a folder cannot be replaced in one step
            self._carry_over(new)
            self._target.rename(old)
        new.replace(self._target)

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
        if kind.is_folder:
            is_earlier = target.is_dir() and kind.is_earlier(target)
        else:
            is_earlier = target.is_file() and (not target.stat().st_size or kind.is_earlier(target))  # as from mktemp
        if not is_earlier:
            raise UsageError(
                f"{self._label} exists and is not an earlier {kind.description}; choose another destination"
            )
        if not self._force:
            raise UsageError(f"{self._label} exists; pass --force to replace it")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UsageError(f"cannot write {self._label}: {error.strerror or error}") from error
