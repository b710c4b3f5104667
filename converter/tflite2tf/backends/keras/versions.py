"""Whether the installed Keras is one that the exports are tested on."""

import re
from importlib import metadata

_OLDEST_TESTED = (3, 16)


def version_warnings() -> list[str]:
    """None without Keras, which source does not need. Requiring a newer one would break it beside NumPy 1."""
    return [
        f"Keras {found.version} is installed, and those before {'.'.join(map(str, _OLDEST_TESTED))} lack a few"
        " operations or compute them wrongly; upgrade it, or check the export with --validate"
        for found in list(metadata.distributions(name="keras"))[:1]
        if tuple(map(int, re.findall(r"\d+", found.version)[:2])) < _OLDEST_TESTED
    ]
