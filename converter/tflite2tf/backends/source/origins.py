"""What an export records of the source that it was written with."""

import hashlib
import json

from tflite2tf.record.format import Json


def with_source(origins: Json, source: bytes) -> Json:
    return {**origins, "source": _digest(origins, source)}


def were_written_with(origins: Json, source: bytes) -> bool:
    """Returns whether this is the source of their export, and neither has been changed."""
    return bool(origins.get("source") == _digest(origins, source))


def _digest(origins: Json, source: bytes) -> str:
    others = json.dumps({key: value for key, value in origins.items() if key != "source"})
    return hashlib.sha256(source + others.encode()).hexdigest()[:16]
