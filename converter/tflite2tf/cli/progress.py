"""A count on standard error, for a command that works through the user's files."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN_UPDATES = 0.1
_SECONDS_BETWEEN_LINES = 5  # in a log, which cannot overwrite a line


@contextmanager
def progress_line(verb: str) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the number of samples so far. `verb` begins the line, as in "Calibrated on"."""
    with status_line() as show:
        yield lambda count: show(f"{verb} {count:,} samples")


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Yields a function that takes a line of text, to be shown in the place of the last."""
    is_terminal = sys.stderr.isatty()
    pause = _SECONDS_BETWEEN_UPDATES if is_terminal else _SECONDS_BETWEEN_LINES
    shown_at = time.monotonic()
    shown = ""

    def show(text: str) -> None:
        nonlocal shown_at, shown
        if time.monotonic() - shown_at >= pause:
            shown_at = time.monotonic()
            shown = text.ljust(len(shown)) if is_terminal else text
            print(shown, end="\r" if is_terminal else "\n", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if is_terminal and shown:
            print(" " * len(shown), end="\r", file=sys.stderr, flush=True)
