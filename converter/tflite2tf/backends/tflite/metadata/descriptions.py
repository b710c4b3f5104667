"""Descriptions are prose, such as "The expected image is 300 x 300. Each value is a single byte between 0 and 255."."""

import re
from collections.abc import Iterable

from tflite2tf.ir import Model
from tflite2tf_schema.fields import Fields

OF_TYPES = r"\b(bytes?|u?int(8|16|32)?|integers?|float(16|32|ing|s)?|quanti[sz]ed|255)\b"
OF_LAYOUT = r"\b(N?HWC|BHW[CD]|channels?[ -]last)\b"

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_SMALLEST_TELLING_SIZE = 5  # smaller numbers mean too many other things


def of_sizes(sizes: Iterable[int]) -> list[str]:
    """Returns a pattern for each size, which also finds it in `300x300`."""
    return [rf"(?<!\d)(?<!\d\.){size}(?!\.?\d)" for size in sorted(set(sizes)) if size >= _SMALLEST_TELLING_SIZE]


def without_sentences(model: Model, table: Fields, patterns: list[str], subject: str) -> Fields:
    """Returns the table without those sentences of its description that match a pattern."""
    if not patterns:
        return table
    stale = re.compile("|".join(patterns), re.IGNORECASE)
    sentences = _SENTENCE_END.split(table["description"])
    kept = [sentence for sentence in sentences if not stale.search(sentence)]
    if len(kept) == len(sentences):
        return table
    model.notes.append(f"The description of {subject} loses what it said of the old sizes or types.")
    return table.replace(description=" ".join(kept) or None)
