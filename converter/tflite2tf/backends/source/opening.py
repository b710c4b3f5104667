"""Knowing generated source by its text."""

import re
from pathlib import Path

_IMPORTS_KERAS = re.compile(rb"^(import|from) keras\b", re.MULTILINE)
_IMPORTS_TORCH = re.compile(rb"^(import|from) torch\b", re.MULTILINE)


def framework_of(path: Path) -> str | None:
    """Returns "keras" or "torch" for the source of an export. Only a file that is named as a program is run as one."""
    if path.suffix.lower() != ".py" or not path.is_file():
        return None
    text = path.read_bytes()
    if b"def build_model(" not in text:
        return None
    return "torch" if _IMPORTS_TORCH.search(text) and not _IMPORTS_KERAS.search(text) else "keras"
