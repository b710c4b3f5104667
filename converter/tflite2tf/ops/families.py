"""Registries that import the modules which fill them only as far as needed: start-up is most of a conversion's time."""

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from importlib import import_module
from typing import TypeVar

_Entry = TypeVar("_Entry")


class Registry(MutableMapping[str, _Entry]):
    def __init__(self, common: Sequence[str], packages: Sequence[str]) -> None:
        """A missing key is sought in the `common` modules, in order, and then in every module of the `packages`."""
        self._entries: dict[str, _Entry] = {}
        self._common, self._packages = common, packages
        self._is_complete = False

    def add(self, key: str, entry: _Entry) -> None:
        """For the families themselves. Each key has one family, so the order of their imports does not matter."""
        if key in self._entries:
            raise ValueError(f"{key} is registered twice")
        self._entries[key] = entry

    def amend(self, key: str, change: Callable[[_Entry], _Entry]) -> None:
        """For the family that has added the key."""
        self._entries[key] = change(self._entries[key])

    def __getitem__(self, key: str) -> _Entry:
        if key not in self._entries:
            self._import_until(key)
        return self._entries[key]

    def __setitem__(self, key: str, entry: _Entry) -> None:
        self._complete()[key] = entry

    def __delitem__(self, key: str) -> None:
        del self._complete()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._complete())

    def __len__(self) -> int:
        return len(self._complete())

    def _complete(self) -> dict[str, _Entry]:
        self._import_until(None)
        return self._entries

    def _import_until(self, key: str | None) -> None:
        for family in () if self._is_complete else self._families():
            import_module(family)
            if key in self._entries:
                return
        self._is_complete = True

    def _families(self) -> Iterator[str]:
        yield from self._common
        import pkgutil

        for package in self._packages:
            yield from (module.name for module in pkgutil.iter_modules(import_module(package).__path__, package + "."))
