"""Wildcards in paths, which the shells of Windows leave to the program."""

import glob
import os


def expanded(text: str) -> list[str]:
    """Returns the paths that `*` and `?` stand for, in order; or the text itself, if it exists or nothing matches."""
    if os.path.lexists(text) or not ("*" in text or "?" in text):
        return [text]
    return sorted(glob.glob(text.replace("[", "[[]"))) or [text]
