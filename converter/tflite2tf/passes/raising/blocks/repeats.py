"""Decides which parts repeat, by structure alone.

Regions that are alike come first. A plain chain joins them if it is their main path without the shortcut. Then
neighbours that often come together are paired, again and again, as Re-Pair compresses a text:

    conv depthwise pointwise depthwise pointwise pool   becomes   conv A A pool,   where A is depthwise pointwise
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import dropwhile, groupby, pairwise
from typing import NamedTuple

from tflite2tf.ir import Node
from tflite2tf.passes.raising.blocks.parts import Part, all_parts, dissolved, worth_defining
from tflite2tf.passes.rewriting.matching import activation_of
from tflite2tf.text.names import shared_length

_LONGEST_CHAIN = 6  # parts, of a main path that is looked for without its shortcut
_MOST_ROUNDS = 40  # of pairing. Each takes linear time, and most of them halve a block.


class _Run(NamedTuple):
    """The token of like blocks in a row. They will be a loop, and no block."""

    token: Hashable
    length: int


class _Pair(NamedTuple):
    first: Hashable
    second: Hashable


def repeated_parts(parts: list[Part]) -> list[Part]:
    """Returns the sequence with a part for each use of a block, and with plain steps for all else."""
    uses = Counter(part.token for part in all_parts(parts))
    parts = dissolved(parts, lambda part: uses[part.token] == 1 and not _chain_of(part))
    parts = _with_plain_chains(parts)
    uses = Counter(part.token for part in all_parts(parts))
    parts = dissolved(parts, lambda part: uses[part.token] == 1)
    parts = _paired(_without_rare_endings(parts))
    parts = dissolved(parts, lambda part: isinstance(part.token, _Run))
    return _without_mere_pieces(worth_defining(_without_mere_pieces(parts)))


def _chain_of(region: Part) -> tuple[Hashable, ...]:
    """Returns the tokens of a residual region's main path, which may also occur without a shortcut."""
    is_residual = region.has_bypass and region.main.op == "ADD"
    if not is_residual or len(region.main_path) < 2 or max(len(region.main_path), region.layers) > _LONGEST_CHAIN:
        return ()
    return tuple(child.token for child in region.main_path)


def _with_plain_chains(parts: list[Part]) -> list[Part]:
    regions = {tokens: part for part in all_parts(parts) if (tokens := _chain_of(part))}
    found = []
    position = 0
    while position < len(parts):
        part, length = parts[position], 1
        for count in range(2, _LONGEST_CHAIN + 1):
            chain = parts[position : position + count]
            if len(chain) < count or not _is_only_reader(chain[-2], chain[-1]):
                break
            if region := regions.get(tuple(link.token for link in chain)):
                part, length = Part.of(region.token, chain), count
                part.main_path = chain
        found.append(part)
        position += length
    return found


def _is_only_reader(first: Part, second: Part) -> bool:
    readers = {reader for value in first.nodes[-1].outputs for reader in value.readers}
    return bool(readers) and readers.issubset(second.nodes)


def _without_rare_endings(parts: list[Part]) -> list[Part]:
    """Takes the activation after a join out of its region, if most regions of that kind have none."""
    endings = {part: _activations_after_join(part) for part in parts if part.children}
    uses = Counter(part.token for part in endings)
    activated = Counter(part.token for part, nodes in endings.items() if nodes)
    found = []
    for part in parts:
        found.append(part)
        nodes = endings.get(part)
        if nodes and 2 * activated[part.token] < uses[part.token]:
            del part.nodes[-len(nodes) :], part.children[-1].nodes[-len(nodes) :]
            found.append(Part(nodes[0].kind, nodes, nodes[0], layers=0))
    return found


def _activations_after_join(region: Part) -> list[Node]:
    join = region.children[-1]
    if not region.has_bypass or join.children:
        return []
    after = join.nodes[join.nodes.index(join.main) + 1 :]
    return list(dropwhile(_only_marks_range, after))


def _paired(parts: list[Part]) -> list[Part]:
    numbers: dict[_Pair, Hashable] = {}  # short tokens for long ones
    for _ in range(_MOST_ROUNDS):
        parts = _with_runs(parts)
        pairs = [_Pair(_kind(a), _kind(b)) if a.token != b.token and _reads(b, a) else None for a, b in pairwise(parts)]
        chosen = _commonest(pairs, parts)
        if not chosen:
            break
        merged = []
        position = 0
        while position < len(parts):
            pair = pairs[position] if position < len(pairs) else None
            if pair is not None and pair in chosen:
                token = numbers.setdefault(pair, f"pair {len(numbers)}")
                merged.append(Part.of(token, parts[position : position + 2]))
                position += 2
            else:
                merged.append(parts[position])
                position += 1
        parts = merged
    return parts


def _kind(part: Part) -> Hashable:
    """Returns its token, and for a step whether it ends in an activation, which tells a projection from its like."""
    if part.children:
        return part.token
    after = part.nodes[part.nodes.index(part.main) + 1 :]
    return part.token, activation_of(part.main) != "NONE" or not all(map(_only_marks_range, after))


def _only_marks_range(node: Node) -> bool:
    return node.marks_range or node.op == "FakeQuantize"


def _with_runs(parts: Sequence[Part]) -> list[Part]:
    runs = [list(run) for _, run in groupby(parts, lambda part: part.token if part.children else part)]
    return [run[0] if len(run) == 1 else Part.of(_Run(run[0].token, len(run)), run) for run in runs]


def _reads(reader: Part, source: Part) -> bool:
    nodes = set(source.nodes)
    return any(value.producer in nodes for node in reader.nodes for value in node.operands)


def _commonest(pairs: Sequence[_Pair | None], parts: Sequence[Part]) -> set[_Pair]:
    """Returns repeated pairs that share no token, and whose tokens are in no commoner pair.

    Of equally common pairs, the one whose layers' names begin more alike wins, and then the one that comes first.
    """
    counts = Counter(pair for pair in pairs if pair)
    likeness: Counter[_Pair] = Counter()
    for pair, (a, b) in zip(pairs, pairwise(parts)):
        if pair and a.layers and b.layers:
            likeness[pair] += shared_length(a.main.layer_name, b.main.layer_name)
    most: dict[Hashable, int] = defaultdict(int)
    for pair, count in counts.items():
        for token in pair:
            most[token] = max(most[token], count)
    chosen = set()
    taken: set[Hashable] = set()
    for pair in sorted(counts, key=lambda pair: (-counts[pair], -likeness[pair])):
        if counts[pair] > 1 and taken.isdisjoint(pair) and all(most[token] == counts[pair] for token in pair):
            chosen.add(pair)
            taken.update(pair)
    return chosen


def _without_mere_pieces(parts: list[Part]) -> list[Part]:
    """Dissolves what occurs only as a piece of one other block, once in each use. A bypass is a block of its own."""
    parents: dict[Hashable, set[Hashable]] = defaultdict(set)
    for part in parts:
        parents[part.token].add(None)
    for parent in all_parts(parts):
        for token, count in Counter(child.token for child in parent.children).items():
            parents[token].add(parent.token if count == 1 else None)
    bypasses = {part.token for part in all_parts(parts) if part.has_bypass and part.layers > 1}

    def is_piece(part: Part) -> bool:
        return len(parents[part.token]) == 1 and None not in parents[part.token] and part.token not in bypasses

    return dissolved(parts, is_piece)
