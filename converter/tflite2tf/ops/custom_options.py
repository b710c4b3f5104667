"""The encodings of custom ops' options. Damaged bytes raise ValueError, LookupError, TypeError or struct.error."""

from collections.abc import Callable
from typing import Any


def flexbuffer_map(options_class: Any) -> Callable[[bytes], Any]:
    """Reads a named tuple from a map. A field's default gives its type, and stands for an absent key."""

    def decode(data: bytes) -> Any:
        from flatbuffers import flexbuffers  # few models need it, and it is slow to load

        if not data:
            return options_class()
        entries = flexbuffers.GetRoot(data).AsMap
        fields = {}
        for name, default in options_class._field_defaults.items():
            try:
                entry = entries[name]
            except KeyError:
                continue
            fields[name] = default if entry.IsNull else _field(entry, default)
        return options_class(**fields)

    return decode


def _field(entry: Any, default: Any) -> Any:
    if isinstance(default, tuple):
        vector = entry.AsTypedVector if entry.IsTypedVector else entry.AsVector
        return tuple(_field(vector[index], 0) for index in range(len(vector)))
    if isinstance(default, str):
        return entry.AsString
    number = entry.AsBool if entry.IsBool else entry.AsFloat
    if not isinstance(default, float) and not abs(number) < 2**31:
        raise ValueError(f"{number} is not a 32-bit integer")
    return type(default)(number)
