"""Names the uses of blocks, and the layers in them.

The original's names are kept where they follow a pattern: `block_3_expand` and `block_3_project` are the layers
`expand` and `project` of the use `block_3`. Otherwise uses are numbered, and a layer is named for its role.
"""

import keyword
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count

from tflite2tf.codegen.definitions import Definition, Dialect
from tflite2tf.codegen.folding.alignment import Template
from tflite2tf.codegen.folding.instances import Instance
from tflite2tf.codegen.labels import Label, Place
from tflite2tf.codegen.statements import Body
from tflite2tf.text.names import shared_length

_SCOPE_ENDS = re.compile(r"(?=\.)")
_WORD_ENDS = re.compile(r"(?=[._])|(?<=_\d)(?=[a-z]{3})")
_MOST_ODD_NAMES = 2  # of the places in a block


class Places:
    """The labels of one definition. Each stands for one label of every use that has its statement."""

    def __init__(self, template: Template, definitions: Mapping[Label, Definition], dialect: Dialect) -> None:
        self.uses = definitions.keys()  # the labels of those that are folded so far
        self._instances = template.instances
        labels = {instance: list(instance.labels) for instance in self._instances}
        self._members = [
            {instance: labels[instance][number] for variant, number in place.items() for instance in variant.instances}
            for place in template.places
        ]
        self.labels = [Place(next(iter(members.values()))) for members in self._members]
        self._place_of = {
            label: place for place, members in zip(self.labels, self._members) for label in members.values()
        }
        self._weighted = [members for place, members in zip(self.labels, self._members) if place.has_weights]

        prefixes = self._find_prefixes()
        self.told_of_use = prefixes if _are_distinct(prefixes.values()) else dict.fromkeys(self._instances, "")
        for place, members in zip(self.labels, self._members):
            place.told = _common_rest(members, prefixes)
        self._find_namesake(definitions)
        inner: dict[Label, Definition] = {
            place: definitions[label] for label, place in self._place_of.items() if label in definitions
        }
        self.endings = _give_names(self.labels, inner, dialect, is_in_block=True)
        self.odd_labels = self._find_odd_labels(definitions) if dialect.keeps_odd_names else set()

    def _find_prefixes(self) -> dict[Instance, str]:
        """Returns how the names of each use's weights begin, if the rest of them is the same in most uses."""
        candidates = []
        for ends in (_SCOPE_ENDS, _WORD_ENDS):
            prefixes = {instance: _common_prefix(self._names_in(instance), ends) for instance in self._instances}
            agreeing = sum(bool(_common_rest(members, prefixes)) for members in self._weighted)
            if 2 * agreeing > len(self._weighted):
                candidates.append(prefixes)
        distinct = (prefixes for prefixes in candidates if _are_distinct(prefixes.values()))
        return next(distinct, candidates[0] if candidates else dict.fromkeys(self._instances, ""))

    def _names_in(self, instance: Instance) -> list[str]:
        return [members[instance].told for members in self._weighted if instance in members and members[instance].told]

    def _find_namesake(self, definitions: Mapping[Label, Definition]) -> None:
        """Names each use after its only layer with weights, unless it has a name already."""
        if len(self._weighted) != 1 or any(self.told_of_use.values()):
            return
        [members] = self._weighted
        first = next(iter(members.values()))
        if len(members) == len(self._instances) and first not in definitions:
            self.told_of_use = {instance: label.told for instance, label in members.items()}
            self._place_of[first].is_namesake = True

    def _find_odd_labels(self, definitions: Mapping[Label, Definition]) -> set[Label]:
        """Returns the layers with weights that someone named apart from their like, as `features` among `conv2d_7`."""
        odd_by_place = []
        for members in self._weighted:
            stems = {label: re.sub(r"[\d_]+", "", label.told.rpartition(".")[2]) for label in members.values()}
            counts = Counter(stems.values())
            place = self._place_of[next(iter(stems))]
            odd = {label for label, stem in stems.items() if stem and counts[stem] == 1 and label not in definitions}
            odd -= {label for instance, label in members.items() if self._is_named_after_use(instance, label, place)}
            if odd and 2 * len(odd) < len(members):
                odd_by_place.append(odd)
        return set().union(*odd_by_place) if len(odd_by_place) <= _MOST_ODD_NAMES else set()

    def _is_named_after_use(self, instance: Instance, label: Label, place: Place) -> bool:
        prefix = self.told_of_use[instance]
        return place.is_namesake or bool(prefix and label.told.startswith(prefix))

    def odd_members(self, number: int) -> dict[Instance, Label]:
        return {instance: label for instance, label in self._members[number].items() if label in self.odd_labels}

    def local_of(self, label: Label) -> str:
        """Returns the name in the block of one of a use's labels, and an empty one for any other label."""
        return self._place_of[label].local if label in self._place_of else ""

    def adopt(self, instance: Instance, owner: Label) -> None:
        """Has the instance's labels take their names from its own."""
        for label in instance.labels:
            if label not in self.odd_labels:
                label.owner = owner
                label.place = self._place_of[label]


def _common_prefix(names: Sequence[str], ends: re.Pattern[str]) -> str:
    """Returns the longest beginning of all these names that ends where a word or a scope does in each."""
    if not names:
        return ""
    shared = shared_length(*names)
    cuts = set.intersection(*({match.start() for match in ends.finditer(name)} for name in names))
    return names[0][: max((cut for cut in cuts if cut <= shared), default=0)]


def _common_rest(members: Mapping[Instance, Label], prefixes: Mapping[Instance, str]) -> str:
    """Returns what follows the use's prefix in most of these names."""
    rests = Counter(
        label.told.removeprefix(prefixes[instance]).lstrip("._")
        for instance, label in members.items()
        if label.told.startswith(prefixes[instance]) and (prefixes[instance] or label.has_weights)
    )
    rest, agreeing = rests.most_common(1)[0] if rests else ("", 0)
    return rest if 2 * agreeing > len(members) and agreeing > 1 else ""


def _are_distinct(names: Iterable[str]) -> bool:
    listed = list(names)
    return 3 * len(set(filter(None, listed))) >= 2 * len(listed)


def name_outermost(bodies: Iterable[Body], definitions: Mapping[Label, Definition], dialect: Dialect) -> set[str]:
    """Names the labels that take no name from a use, and returns the names that the uses and their layers have."""
    codes = dict.fromkeys(code for body in bodies for code in body.walk())
    labels = [code for code in codes if isinstance(code, Label) and not isinstance(code, Place)]
    _give_names(labels, definitions, dialect, is_in_block=False)
    return {name for label in labels if label in definitions for name in _names_under(label.local, definitions[label])}


def _give_names(
    labels: Sequence[Label], definitions: Mapping[Label, Definition], dialect: Dialect, is_in_block: bool
) -> set[str]:
    """Sets each label's `local`, and returns all names that these and the layers of the uses among them have."""
    taken: set[str] = set()
    numbers: dict[str, Iterator[int]] = defaultdict(lambda: count(1))

    def take(label: Label, name: str) -> bool:
        names = _names_under(name, definitions.get(label))
        if keyword.iskeyword(name) or name in dialect.reserved or not taken.isdisjoint(names):
            return False
        if label in definitions and not is_in_block and any(map(dialect.is_taken, names)):
            return False
        taken.update(names)
        label.local = name
        return True

    unnamed = []
    for label in sorted(labels, key=lambda label: (label not in definitions, not label.has_weights)):
        is_named = label.told and (label.has_weights or not label.told.isdigit())
        if not is_named or not take(label, _told_name(label)):
            unnamed.append(label)
    stems = {label: _stem(label, label in definitions, is_in_block) for label in unnamed}
    counts = Counter(stems.values())
    for label in filter(stems.__contains__, labels):
        stem = stems[label]
        if label in definitions and definitions[label].endings and (counts[stem] > 1 or not is_in_block):
            stem = "block"
        elif counts[stem] == 1 and take(label, stem):
            continue
        while not take(label, f"{stem}_{next(numbers[stem])}"):
            pass
    return taken


def _names_under(name: str, definition: Definition | None) -> set[str]:
    return {name, *(f"{name}_{ending}" for ending in definition.endings)} if definition else {name}


def _attribute(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")


def _told_name(label: Label) -> str:
    """Returns the original's name as an attribute. A number that leads it goes last: `0.conv` is `conv_0`."""
    name = _attribute(label.told)
    if name[:1].isalpha():
        return name
    number, _, rest = name.partition("_")
    return _attribute(f"{rest if rest[:1].isalpha() else _stem(label, False, True) + '_' + rest}_{number}")


def _stem(label: Label, is_use: bool, is_in_block: bool) -> str:
    role = re.sub(r"_?\dd$", "", label.role_in_block) if is_in_block and not is_use else label.role
    name = _attribute(role)
    return name if name[:1].isalpha() else f"layer_{name}".rstrip("_")
