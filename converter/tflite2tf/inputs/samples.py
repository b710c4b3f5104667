"""From `--data` to calls: which file or array goes to which input, of which signature."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tflite2tf.cards import Port
from tflite2tf.errors import UsageError
from tflite2tf.inputs.arrays import filled, fit_array, load_arrays
from tflite2tf.inputs.data_files import files_in, fit_file, kind_of
from tflite2tf.inputs.fitting import Fitted, Fitting
from tflite2tf.ir import Array
from tflite2tf.text.name_runs import folded
from tflite2tf.text.quoting import listed, printable, quoted
from tflite2tf.text.wildcards import expanded

_Path: TypeAlias = str | os.PathLike[str]
# A path or `NAME=PATH`, or a list of those; an array; or arrays and paths by name.
Data: TypeAlias = _Path | Sequence[_Path] | Array | Mapping[str, Any]
_Item: TypeAlias = Path | Array | float  # a number fills its input
_Inputs: TypeAlias = Mapping[str, Mapping[str, Port]]  # by signature
_Files: TypeAlias = Callable[[Path], list[_Item]]  # the files that a path stands for
_UNNAMED = None


class Sample(NamedTuple):
    """What one file, or one for each input, gives one signature: a call, or a series as a long sound does."""

    signature: str
    title: str  # the file's name, if there is one
    calls: list[dict[str, Array]]
    fitted: dict[str, Fitted]
    passed_over: Sequence[Path] = ()  # the files in the data's folders that are no data

    @property
    def photo(self) -> Fitted | None:
        """The photo that the answer is about. Of several, such as a content and a style, the one fed the largest."""
        sizes = {name: math.prod(each.frame.fed_size) for name, each in self.fitted.items() if each.frame}
        return self.fitted[max(sizes, key=sizes.__getitem__)] if sizes else None

    @property
    def notes(self) -> list[str]:
        done = [(name, "; ".join(each.steps)) for name, each in self.fitted.items() if each.steps]
        notes = [f"Input {printable(run.name)}: {done[run.positions[0]][1]}." for run in folded(done)]
        if self.passed_over:
            notes.append(f"Passed over what is no image, sound or array: {listed(map(str, self.passed_over))}.")
        return notes


def read_samples(data: Data, inputs: _Inputs, fitting: Fitting | None = None) -> Iterator[Sample]:
    """For each signature that the data feeds in full. A file is read when its turn comes. Raises UsageError."""
    passed_over: list[Path] = []

    def files(path: Path) -> list[_Item]:
        found: list[_Item] = []
        for match in map(Path, expanded(str(path))):
            data_files, others = files_in(match) if match.is_dir() else ([match], [])
            found += data_files
            passed_over.extend(others)
        return found

    for number, sample in enumerate(_all_samples(data, inputs, fitting or Fitting(), files)):
        yield sample if number else sample._replace(passed_over=passed_over)


def _all_samples(data: Data, inputs: _Inputs, fitting: Fitting, files: _Files) -> Iterator[Sample]:
    if isinstance(data, Mapping):  # a str is a text for the model, and no path
        if not all(isinstance(name, str) for name in data):
            raise UsageError("the keys of the data must be the names of inputs")
        items: dict[str, list[_Item]] = {
            n: files(Path(v)) if isinstance(v, os.PathLike) else [np.asarray(v)] for n, v in data.items()
        }
        yield from _samples({}, items, "", inputs, fitting)
        return
    given = _given(data, files)
    bundles = [item for item in given.get(_UNNAMED, ()) if isinstance(item, Path) and kind_of(item) == "arrays"]
    if not bundles:
        yield from _samples(given, {}, "", inputs, fitting)
    elif len(bundles) < len(given.pop(_UNNAMED)):
        raise UsageError("the data mixes .npz files with others; give each of the others its input, as NAME=FILE")
    for path in bundles:
        yield from _samples(given, {n: [a] for n, a in dict(load_arrays(path)).items()}, str(path), inputs, fitting)


def _given(data: _Path | Sequence[_Path] | Array, files: _Files) -> dict[str | None, list[_Item]]:
    """By the name that the user gave, if any."""
    if isinstance(data, np.ndarray):
        return {_UNNAMED: [data]}
    given: dict[str | None, list[_Item]] = {}
    for argument in data if isinstance(data, Iterable) and not isinstance(data, str) else [data]:
        if not isinstance(argument, str | os.PathLike):
            raise UsageError(f"data must be paths, an array, or arrays by name, and not {type(argument).__name__}")
        name, items = _argument(argument, files) if isinstance(argument, str) else (_UNNAMED, files(Path(argument)))
        given.setdefault(name, []).extend(items)
    return given


def _argument(text: str, files: _Files) -> tuple[str | None, list[_Item]]:
    """Both a name and a path may have = in them, so the file that exists decides."""
    if "=" not in text or os.path.exists(expanded(text)[0]):
        return _UNNAMED, files(Path(text))
    splits = [(text[:at], os.path.expanduser(text[at + 1 :])) for at, char in enumerate(text) if char == "="]
    for name, path in splits:
        if os.path.exists(expanded(path)[0]):
            return name, files(Path(path))
    try:
        return splits[-1][0], [float(splits[-1][1])]
    except ValueError:
        raise UsageError(f"cannot read {printable(splits[0][1] or text)}: No such file or directory") from None


def _samples(
    given: Mapping[str | None, list[_Item]],
    spare: Mapping[str, list[_Item]],
    title: str,
    inputs: _Inputs,
    fitting: Fitting,
) -> Iterator[Sample]:
    """`spare` is from an .npz or a dict, which may hold more than the inputs."""
    known = {spelling for key, ports in inputs.items() for name in ports for spelling in _spellings(key, name, ports)}
    offered: dict[str | None, list[_Item]] = {name: items for name, items in spare.items()}  # noqa: C416
    if list(offered) == ["arr_0"]:  # as numpy.savez names an array without a keyword
        offered[_UNNAMED] = offered["arr_0"]
    patterns = {name: items for name, items in given.items() if name and name not in known and "*" in name}
    offered |= {name: items for name, items in given.items() if name not in patterns}
    assigned = {
        key: found for key, ports in inputs.items() if (found := _assigned(offered, patterns, key, ports)) is not None
    }
    if not assigned or given.keys() - known - {_UNNAMED, *patterns}:
        raise _mismatch({**offered, **given}, inputs)
    for key, items in assigned.items():
        for index in range(_common_count(items, key, "files")):
            chosen = {name: each[index % len(each)] for name, each in items.items()}
            fitted = {name: _fit(item, name, inputs[key][name], fitting) for name, item in chosen.items()}
            series = {name: each.calls for name, each in fitted.items()}
            calls = [
                {name: arrays[call % len(arrays)] for name, arrays in series.items()}
                for call in range(_common_count(series, key, "calls"))
            ]
            files = (str(item) for item in chosen.values() if isinstance(item, Path))
            yield Sample(key, ", ".join(filter(None, (title, *files))), calls, fitted)


def _spellings(key: str, name: str, ports: Mapping[str, Port]) -> list[str]:
    """The closest first. Another input's own name is never one."""
    others = (alias for alias in (*ports[name].aliases, ports[name].tensor, ports[name].metadata.name) if alias)
    return [f"{key}/{name}", name, *(alias for alias in others if alias not in ports)]


def _assigned(
    offered: Mapping[str | None, list[_Item]], patterns: Mapping[str, list[_Item]], key: str, ports: Mapping[str, Port]
) -> dict[str, list[_Item]] | None:
    """None unless each input has data. What has no name goes to the one input that is left."""
    found = {name: next((offered[s] for s in _spellings(key, name, ports) if s in offered), None) for name in ports}
    for name in (name for name in ports if found[name] is None):
        found[name] = next((items for pattern, items in patterns.items() if fnmatchcase(name, pattern)), None)
    missing = [name for name, items in found.items() if items is None]
    if len(missing) != (_UNNAMED in offered):
        return None
    return {name: items or offered[_UNNAMED] for name, items in found.items()}


def _mismatch(offered: Mapping[str | None, object], inputs: _Inputs) -> UsageError:
    parts = [listed(name for name in offered if name is not _UNNAMED), "a file without a name" * (_UNNAMED in offered)]
    needed = "; ".join(
        dict.fromkeys(
            listed(run.name for run in folded((name, None) for name in ports)) or "none" for ports in inputs.values()
        )
    )
    has = f"the data has {' and '.join(filter(None, parts))}" if offered else "there is no data"
    return UsageError(
        f"{has}, but the inputs are {needed}; give each as --data NAME=FILE, or as NAME=0 to fill it with a number"
    )


def _common_count(series: Mapping[str, Sequence[object]], key: str, what: str) -> int:
    """An input that has only one keeps it throughout."""
    counts = {name: len(each) for name, each in series.items() if len(each) != 1}
    if len(set(counts.values())) > 1:
        each = ", ".join(f"{quoted(name)} has {count}" for name, count in counts.items())
        raise UsageError(f"the inputs of {quoted(key)} have different numbers of {what}: {each}")
    return max(counts.values(), default=1)


def _fit(item: _Item, name: str, port: Port, fitting: Fitting) -> Fitted:
    if isinstance(item, Path):
        return fit_file(item, name, port, fitting)
    return filled(item, name, port) if isinstance(item, float) else fit_array(item, name, port, fitting)
