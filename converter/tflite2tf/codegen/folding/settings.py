"""The settings of one definition: the literals that differ between its uses, and the conditions of optional steps."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from tflite2tf.codegen.definitions import Dialect, Setting
from tflite2tf.codegen.expressions import Brackets, Code, literal
from tflite2tf.codegen.folding.instances import Instance
from tflite2tf.codegen.names import NamePool, is_free

_NONE = literal(None)
_VAGUE = ("factor", "index", "offset", "value")  # parameters that give way to a better name
_FALSY = ("None", "False", "0", "0.0", '""', "()", "[]")


class Site(NamedTuple):
    """Where a literal stands."""

    layer: str  # the statement's name in its block
    parameter: str
    default: Code | None = None


class Settings:
    def __init__(self, instances: Sequence[Instance], dialect: Dialect, taken: Iterable[str]) -> None:
        self._instances = instances
        self._dialect = dialect
        self._taken = taken
        self._values: dict[Setting, dict[Instance, Code]] = {}  # for the uses that read it
        self._sites: dict[Setting, Site] = {}
        self._by_values: dict[Hashable, Setting] = {}

    def value(self, setting: Setting, instance: Instance) -> Code:
        return self._values[setting].get(instance, _NONE)

    def merged(self, codes: Mapping[Instance, Code], site: Site) -> Code:
        """Returns the literal if all uses agree, and else an expression with a setting for what differs."""
        first = next(iter(codes.values()))
        if all(code.is_same(first) for code in codes.values()):
            return first
        forms = {(code.pattern, len(code.parts)) for code in codes.values()}
        if isinstance(first, Brackets) and len(forms) == 1 and len(_differing_entries(codes.values())) == 1:
            entries = (
                {instance: code.parts[index] for instance, code in codes.items()} for index in range(len(first.parts))
            )
            return first.with_parts([self.merged(entry, site._replace(default=None)) for entry in entries])
        return self.setting(codes, site)

    def setting(self, codes: Mapping[Instance, Code], site: Site) -> Setting:
        """Returns the setting that has these values. Those that vary in step are one."""
        key = frozenset((instance, code.key()) for instance, code in codes.items())
        is_partial = len(codes) < len(self._instances)
        known = self._by_values.get(key) or (self._agreeing(codes) if is_partial else None)
        if known:
            if self._sites[known].parameter in _VAGUE:
                self._sites[known] = site
            return known
        default = site.default if site.default and any(map(site.default.is_same, codes.values())) else None
        setting = self._by_values[key] = Setting(_NONE if is_partial else default)
        self._values[setting] = dict(codes)
        self._sites[setting] = site
        return setting

    def _agreeing(self, codes: Mapping[Instance, Code]) -> Setting | None:
        for setting, values in self._values.items():
            if all(instance in values and code.is_same(values[instance]) for instance, code in codes.items()):
                return setting
        return None

    def condition(self, members: Collection[Instance], flag: str) -> Code:
        """Returns an expression that holds for just these uses. If no setting tells them, it is a new `flag`."""
        for setting, values in self._values.items():
            if len(values) < len(self._instances):
                if values.keys() == members and all(_is_truthy(code) for code in values.values()):
                    return setting
            elif "stride" in self._sites[setting].parameter:
                value = values[next(iter(members))]
                if all(code.is_same(value) == (instance in members) for instance, code in values.items()):
                    return Code("{} == {}", [setting, value])
        values = {instance: literal(instance in members) for instance in self._instances}
        return self.setting(values, Site("", flag, literal(False)))

    def in_order(self) -> list[Setting]:
        """Names the settings, and returns them with those that have a default last.

        Of those for one parameter, the last has its name, and the others also that of their layer: `expand_filters`.
        """
        later = Counter(site.parameter for site in self._sites.values())
        pool = NamePool(["name", *self._taken])
        for setting, site in self._sites.items():
            later[site.parameter] -= 1
            is_qualified = later[site.parameter] and not site.layer.startswith(site.parameter)
            name = f"{site.layer}_{site.parameter}".lower().lstrip("_") if is_qualified else site.parameter
            setting.pattern = pool.claim(name if is_free(name, self._dialect.reserved) else f"{name}_value")
        return sorted(self._values, key=lambda setting: setting.default is not None)


def _is_truthy(code: Code) -> bool:
    return bool(code.parts) or code.pattern not in (*_FALSY, "-0.0", "")


def _differing_entries(codes: Collection[Code]) -> set[Hashable]:
    """Returns the ways in which the entries of lists of one length vary."""
    first = next(iter(codes))
    if isinstance(first, Brackets) and len({(code.pattern, len(code.parts)) for code in codes}) == 1:
        return {way for entries in zip(*(code.parts for code in codes)) for way in _differing_entries(entries)}
    keys = tuple(code.key() for code in codes)
    return {keys} if len(set(keys)) > 1 else set()
