"""Runs a model on the user's data, and watches its tensors. This module runs in a worker.

The tensors are far larger than what is gathered of them, so they never leave this process.
"""

from collections import defaultdict

import numpy as np

from tflite2tf.ir import Array
from tflite2tf.quantization.statistics import Moments, PatchWatcher, Seen, TensorWatcher, some_rows
from tflite2tf.quantizer.probes import Nested, Probe, Stretch
from tflite2tf.runtimes import litert_child
from tflite2tf.runtimes.kernels import OPTIMIZED, XNNPACK

_BATCHED_ELEMENTS = 2**14
_MOST_TURNS = 2000  # of a loop that are watched, in one call

_models: dict[int, str | bytes] = {}
_kernels: dict[int, str] = {}  # of each model that is loaded
_probes: list[Probe] = []
_tensors: list[dict[int, TensorWatcher]] = []
_layers: list[list[PatchWatcher]] = []
_batches: list[dict[int, "_Batch"]] = []
_held: list[dict[int, Array]] = []  # of each call that goes from stretch to stretch


class _Batch:
    """Hands a tensor to its watchers. A small one waits for those of later calls, since each use of NumPy costs."""

    def __init__(self) -> None:
        self.watchers: list[TensorWatcher | PatchWatcher] = []
        self._waiting: list[Array] = []

    def add(self, array: Array) -> None:
        if self._waiting and array.shape != self._waiting[0].shape:
            self.flush()
        if array.size >= _BATCHED_ELEMENTS:
            self._hand_on(array, 1)
        elif array.size:
            self._waiting.append(array.copy())  # it is LiteRT's own memory
            if len(self._waiting) * array.size >= _BATCHED_ELEMENTS:
                self.flush()

    def flush(self) -> None:
        if self._waiting:
            joined = np.concatenate(self._waiting) if self._waiting[0].ndim else np.stack(self._waiting)
            self._hand_on(joined, len(self._waiting))
            self._waiting.clear()

    def _hand_on(self, array: Array, calls: int) -> None:
        for watcher in self.watchers:
            watcher.add(array, calls)


def start(models: list[str | bytes], probes: list[Probe]) -> None:
    unload()
    _models.update(enumerate(models))
    _probes.extend(probes)
    for probe in probes:
        _tensors.append({index: TensorWatcher(channels) for index, channels in probe.tensors.items()})
        _layers.append([PatchWatcher(*layer[1:]) for layer in probe.layers])
        batches = defaultdict[int, _Batch](_Batch)
        for index, watcher in _tensors[-1].items():
            batches[index].watchers.append(watcher)
        for layer, patches in zip(probe.layers, _layers[-1]):
            batches[layer[0]].watchers.append(patches)
        _batches.append(batches)


def watch(number: int, calls: list[list[Array]], resets: bool) -> None:
    """Makes calls of a probe, one after the other."""
    if resets and _probes[number].model in _kernels:
        _load(_probes[number].model, _kernels[_probes[number].model])
    with np.errstate(all="ignore"):
        for inputs in calls:
            _call(number, inputs)


def results(number: int) -> tuple[dict[int, Seen | None], list[Moments | None]]:
    with np.errstate(all="ignore"):
        for batch in _batches[number].values():
            batch.flush()
        tensors = {index: watcher.result() for index, watcher in _tensors[number].items()}
        return tensors, [watcher.result() for watcher in _layers[number]]


def hold(calls: list[dict[int, Array]]) -> None:
    unload()
    _held.extend(calls)


def step(model: str | bytes, stretch: Stretch) -> list[Array]:
    """Takes each held call through the stretch. Returns some rows of each watched tensor, for each call."""
    _models[0] = model
    _kernels.clear()
    rows: dict[int, list[Array]] = {index: [] for index in stretch.watched}
    for tensors in _held:
        feeds = {index: tensors[number] for number, index in stretch.inputs.items()}
        found = _invoke(0, 0, feeds, list(stretch.outputs.values()))
        tensors.update({number: found[index] for number, index in stretch.outputs.items()})
        for number in stretch.dropped:
            del tensors[number]
        for index in stretch.watched:
            rows[index].append(some_rows(litert_child.view("0", 0, index)))
    return [_stacked(rows[index]) for index in stretch.watched]


def unload() -> None:
    for each in (_models, _kernels, _probes, _tensors, _layers, _batches, _held):
        each.clear()
    litert_child.unload()


def _stacked(arrays: list[Array]) -> Array:
    """Calls may differ in size. Each gives as many rows as the smallest."""
    shortest = min(map(len, arrays))
    return np.stack([array[:shortest] for array in arrays])


def _load(model: int, kernels: str) -> None:
    litert_child.load(str(model), _models[model], kernels, False)
    _kernels[model] = kernels


def _invoke(model: int, subgraph: int, feeds: dict[int, Array], wanted: list[int]) -> dict[int, Array]:
    """Runs it in XNNPACK, or else in the kernels that take every model."""
    if model not in _kernels:
        try:
            _load(model, XNNPACK)
            return litert_child.invoke(str(model), subgraph, feeds, wanted)
        except RuntimeError:
            _load(model, OPTIMIZED)
    return litert_child.invoke(str(model), subgraph, feeds, wanted)


def _call(number: int, inputs: list[Array]) -> list[Array]:
    """Returns the outputs of a subgraph that another one calls."""
    probe = _probes[number]
    feeds = dict(zip(probe.inputs, inputs))
    handed_on = [index for nested in probe.nested for index in nested.operands]
    wanted = [index for index in (*probe.outputs, *handed_on) if index not in feeds]
    found = _invoke(probe.model, probe.subgraph, feeds, wanted) | feeds
    for index, batch in _batches[number].items():
        batch.add(found[index] if index in found else litert_child.view(str(probe.model), probe.subgraph, index))
    for nested in probe.nested:
        _replay(nested, [found[index] for index in nested.operands])
    return [found[index] for index in probe.outputs]


def _replay(nested: Nested, operands: list[Array]) -> None:
    """LiteRT shows only the last turn of a loop, so its subgraphs are run again from here."""
    if nested.op == "WHILE":
        condition, body = nested.probes
        for _ in range(_MOST_TURNS):
            if not _call(condition, operands)[0].all():
                break
            operands = _call(body, operands)
    else:
        _call(nested.probes[0 if operands[0].all() else 1], operands[1:])
