"""Long names cut down to the part that tells them apart.

Converters name a fused tensor after every operation in it, each with its whole scope:

    net/model/block_1/relu/Relu6;net/model/block_1/norm/Add;net/model/block_9/conv/Conv2D  ->  ...block_1/relu/Relu6

Where no part does, or only a long one, a checksum of the whole name stands in: `...block_1/attention;~3fa2`.
"""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator

LONGEST_PLAIN_NAME = 48
_LONGEST_FORM = 2 * LONGEST_PLAIN_NAME
_MOST_OPERATIONS = _MOST_SCOPES = 12  # that are looked at, in one name
_MODULE_PATH = re.compile(
    r"(?<![\w.])(?:[a-z_]\w{0,60}\.){2,12}(?=_?[A-Z])"
)  # PyTorch's, as in torch.nn.modules.Conv2d


def short_names(names: Iterable[str]) -> dict[str, str]:
    """Distinct names stay distinct."""
    forms = {name: sorted(dict.fromkeys(_forms(name)), key=len) for name in names}
    for name, each in forms.items():
        if len(name) > _LONGEST_FORM:
            tagged = f"{each[0]}~{zlib.crc32(name.encode(errors='replace')) % 2**16:04x}"
            each.insert(sum(len(form) <= max(_LONGEST_FORM, len(tagged)) for form in each), tagged)
    counts = Counter(form for name, each in forms.items() for form in {name, *each})
    # An operation's own tensor has the first claim to its name, before those that it is fused into.
    unfused = Counter(form for name, each in forms.items() if ";" not in name for form in {name, *each})

    def shortest(name: str) -> str:
        rivals = counts if ";" in name else unfused
        return next((form for form in forms[name] if rivals[form] == 1), name)

    return {name: shortest(name) if len(name) > LONGEST_PLAIN_NAME else name for name in forms}


def _forms(name: str) -> Iterator[str]:
    """Ends of the first operation, alone or with an end of another."""
    first, *others = _MODULE_PATH.sub("", name).split(";")
    yield from _ends(first)
    for last in others[-1:]:  # a converter numbers namesakes at the very end
        yield from (f"{end};{next(_ends(last))}" for end in _ends(first))
    for other in (*others[:_MOST_OPERATIONS], *others[-1:]):
        yield from (f"{next(_ends(first))};{end}" for end in _ends(other))
        yield from (f"{next(_ends(first))};{end};{others[-1]}" for end in _ends(other) if others[-1].isdecimal())


def _ends(path: str) -> Iterator[str]:
    scopes = path.split("/")
    for count in range(2, min(len(scopes), _MOST_SCOPES)):
        yield "..." + "/".join(scopes[-count:])
    yield path
