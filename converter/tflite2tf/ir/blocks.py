"""The parts that a model repeats. `passes.raising.blocks` finds them, and the generators of source write each once."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(eq=False, frozen=True)
class Block:
    """A pattern of operators. Its uses are alike, and need not be the same."""

    name: str  # as a class would have it
    is_told: bool = False  # the original had such a class


@dataclass(eq=False, frozen=True)
class Use:
    """One occurrence of a block. Its nodes follow each other in the graph, constants aside."""

    block: Block
    parent: Use | None = None

    def lineage(self) -> list[Use]:
        """Lists the uses around this one, outermost first, and then this one."""
        return [*self.parent.lineage(), self] if self.parent else [self]


def is_worth_defining(steps: int, uses: int) -> bool:
    """Tells whether a block of this many steps makes the source shorter, for all that it needs a definition."""
    return (steps - 1) * (uses - 1) >= 3
