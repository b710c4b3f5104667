"""How text from a model enters a message."""

from collections.abc import Iterable

_MOST_LISTED = 12


def printable(text: str) -> str:
    """Escapes control characters, so that a name from a model cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def quoted(text: str) -> str:
    return f'"{printable(text)}"'


def listed(names: Iterable[str]) -> str:
    """Quotes the first dozen names, and counts the rest."""
    every = list(names)
    shown = [quoted(name) for name in every[:_MOST_LISTED]]
    if len(every) > _MOST_LISTED:
        shown.append(f"and {len(every) - _MOST_LISTED} more")
    return ", ".join(shown)
