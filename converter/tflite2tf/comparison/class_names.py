"""Which of a model's classes a folder's name stands for."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence

_WORDNET_ID = r"n\d{8}"
_NUMBER_AND_NAME = re.compile(rf"(?:\d+|{_WORDNET_ID})[\s._-]+(.+)")
_BETWEEN_SYNONYMS = re.compile(rf"[,/]|(?<=^{_WORDNET_ID})\s")
_SEPARATORS = re.compile(r"[\s_'-]")


class ClassNames:
    def __init__(self, labels: Sequence[str], count: int) -> None:
        """There are `count` classes, with or without labels."""
        self._count = count
        self._exact = defaultdict[str, list[int]](list)
        self._whole = defaultdict[str, list[int]](list)
        self._synonyms = defaultdict[str, list[int]](list)
        for number, label in enumerate(labels):
            if whole := _folded(label):
                self._exact[label].append(number)
                self._whole[whole].append(number)
            for synonym in filter(None, map(_folded, _BETWEEN_SYNONYMS.split(label))):
                self._synonyms[synonym].append(number)

    def by_name(self, folder: str) -> list[int]:
        """Returns the classes of the closest label. A model may have one label twice, as ImageNet has "crane"."""
        if folder in self._exact:
            return self._exact[folder]
        for spelling in _spellings(folder):
            if found := self._whole.get(spelling) or self._synonyms.get(spelling):
                return found
        return []

    def by_name_or_number(self, folder: str) -> list[int]:
        if found := self.by_name(folder):
            return found
        return [int(folder)] if folder.isdecimal() and int(folder) < self._count else []


def _folded(text: str) -> str:
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", text).casefold())


def _spellings(folder: str) -> Iterator[str]:
    """Yields what a label might be, the likeliest first: "03_Daisies" may be "daisy"."""
    numbered = _NUMBER_AND_NAME.fullmatch(folder)
    for name in map(_folded, [folder, numbered[1]] if numbered else [folder]):
        yield name
        if len(name) > 2:
            yield name.removesuffix("s")
            yield name.removesuffix("es")
            yield re.sub("ies$", "y", name)
            yield name + "s"
