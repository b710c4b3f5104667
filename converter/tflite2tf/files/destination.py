"""Where an export goes. It appears whole or not at all, and replaces only what it may."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tflite2tf.errors import UsageError, printable

REPORT_MARK = '<meta name="generator" content="tflite2tf">'


def check_destination(
    destination: Path, is_folder: bool, is_own: Callable[[Path], bool], force: bool, source: Path | None
) -> None:
    label = printable(str(destination))
    try:
        if not os.path.lexists(destination):
            return
        if (
            source is not None
            and destination.exists()
            and any(map(destination.samefile, (source, *source.resolve().parents)))
        ):
            raise UsageError(f"{label} is, or holds, the model itself; choose another destination")
        if is_folder and destination.is_dir() and not any(destination.iterdir()):
            return
        has_kind = destination.is_dir() if is_folder else destination.is_file()
        is_export = has_kind and (not destination.stat().st_size or is_own(destination))  # mktemp leaves an empty file
    except OSError as error:
        raise UsageError(f"cannot write {label}: {error.strerror}") from error
    if not is_export:
        raise UsageError(f"{label} exists and is not an earlier export in this format; choose another destination")
    if not force:
        raise UsageError(f"{label} exists; pass --force to replace it")


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """A path beside the destination, which takes its place if the block succeeds."""
    target = Path(os.path.realpath(destination))
    try:
        nearest = next(folder for folder in target.parents if folder.exists())  # others are made only on success
        workspace = nearest / f".tflite2tf-{os.urandom(8).hex()}"
        new, old = workspace / ("new" + target.suffix), workspace / "old"
        try:
            workspace.mkdir(0o700)
            yield new
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.is_dir():  # a folder cannot be replaced in one step
                target.rename(old)
            new.replace(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            shutil.rmtree(workspace, ignore_errors=True)
    except OSError as error:
        raise UsageError(f"cannot write {printable(str(destination))}: {error.strerror or error}") from error


def check_report_destination(destination: Path) -> None:
    """A report replaces only an earlier report."""
    try:
        with destination.open("rb") as stream:
            is_report = REPORT_MARK.encode() in stream.read(512)
    except FileNotFoundError:
        return
    except OSError as error:
        raise UsageError(f"cannot write {printable(str(destination))}: {error.strerror}") from error
    if not is_report:
        raise UsageError(f"{printable(str(destination))} exists and is not an earlier report; choose another name")
