"""Finding what a user names."""

from collections.abc import Iterable

from tflite2tf.errors import UsageError
from tflite2tf.text.quoting import quoted


def unknown_name(kind: str, name: str, candidates: Iterable[str]) -> UsageError:
    from difflib import get_close_matches  # only a mistake pays for loading it

    names = sorted(set(candidates) - {""})
    containing = sorted((candidate for candidate in names if name.lower() in candidate.lower()), key=len)
    nearest = list(dict.fromkeys([*get_close_matches(name, names), *containing]))[:5] or get_close_matches(
        name, names, cutoff=0
    )
    hint = f"; the nearest are {', '.join(map(quoted, nearest))}" if nearest else ""
    return UsageError(f"the model has no {kind} {quoted(name)}{hint}")
