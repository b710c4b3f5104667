"""Making names legal and distinct."""

import re
import unicodedata
from collections.abc import Container, Sequence
from functools import lru_cache

_LONGEST_NAME = 200
_ILLEGAL = re.compile(r"[^A-Za-z0-9_./-]")
_LEGAL_START = re.compile(r"[A-Za-z0-9]")


@lru_cache(maxsize=4096)
def legal_name(label: str) -> str:
    """`x:0` becomes `x`, `a;b` becomes `a_b`, `é` becomes `e`, and other letters their code points."""
    name = label.removesuffix(":0")
    if not name.isascii():
        letters = (char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
        name = "".join(char if char.isascii() else f"u{ord(char):04x}" for char in letters)
    name = _ILLEGAL.sub("_", name)[:_LONGEST_NAME].rstrip("/")
    return name if _LEGAL_START.match(name) else "tensor" + name


def unused_name(name: str, taken: Container[str]) -> str:
    suffix, candidate = 0, name
    while candidate in taken:
        suffix += 1
        candidate = f"{name}_{suffix}"
    return candidate


def unused_file_name(name: str, taken: set[str]) -> str:
    """Claims a name that differs from the others in more than case, which some file systems ignore."""
    suffix = unused_name(name.lower(), taken).removeprefix(name.lower())
    taken.add((name + suffix).lower())
    return name + suffix


def shared_length(first: Sequence[object], *others: Sequence[object]) -> int:
    """Returns the length of what all these names, or paths, begin with."""
    differing = (position for position, items in enumerate(zip(first, *others)) if items.count(items[0]) < len(items))
    return next(differing, min(map(len, (first, *others))))
