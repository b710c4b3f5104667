"""Lists that report what enters and leaves them. With these, the op graph keeps its edges however it is edited."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, SupportsIndex, TypeAlias

# Gets the list's owner, the items that have left, and those that have entered.
OnChange: TypeAlias = Callable[[Any, Sequence[Any], Sequence[Any]], None]


def watch(cls: type, field: str, on_change: OnChange) -> None:
    """Has a class with slots call `on_change` whenever the list in `field` is edited or replaced."""
    slot = getattr(cls, field)

    def assign(owner: Any, items: Iterable[Any]) -> None:
        old = getattr(owner, field, None)
        if items is old:  # as after +=
            return
        new = _WatchedList(items)
        new.owner = owner
        new.on_change = on_change
        slot.__set__(owner, new)
        if old is not None:
            old.owner = None
        on_change(owner, old or (), new)

    setattr(cls, field, property(slot.__get__, assign))


class _WatchedList(list[Any]):
    __slots__ = ("on_change", "owner")
    on_change: OnChange
    owner: Any  # None once another list has replaced this one

    def _report(self, left: Sequence[Any], entered: Sequence[Any]) -> None:
        if self.owner is not None:
            self.on_change(self.owner, left, entered)

    def __setitem__(self, index: Any, item: Any) -> None:
        if isinstance(index, slice):
            left, entered = self[index], list(item)
            super().__setitem__(index, entered)
        else:
            left, entered = [self[index]], [item]
            super().__setitem__(index, item)
        self._report(left, entered)

    def __delitem__(self, index: Any) -> None:
        left = self[index] if isinstance(index, slice) else [self[index]]
        super().__delitem__(index)
        self._report(left, ())

    def append(self, item: Any) -> None:
        super().append(item)
        self._report((), (item,))

    def insert(self, index: SupportsIndex, item: Any) -> None:
        super().insert(index, item)
        self._report((), (item,))

    def extend(self, items: Iterable[Any]) -> None:
        self[len(self) :] = items

    def __iadd__(self, items: Iterable[Any]) -> "_WatchedList":  # type: ignore[misc]
        self.extend(items)
        return self

    def pop(self, index: SupportsIndex = -1) -> Any:
        item = self[index]
        del self[index]
        return item

    def remove(self, item: Any) -> None:
        del self[self.index(item)]

    def clear(self) -> None:
        del self[:]

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies as a plain list, which has no owner."""
        return list, (list(self),)
