"""Runs in a child process, which alone imports PyTorch."""

import pickle
import runpy
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from tflite2tf.backends.torch.tracing import Trace, corresponding, made
from tflite2tf.ir import Array, DType

_loaded: dict[str, Any] = {}

torch.set_grad_enabled(False)


def _tensor(array: Array) -> Any:
    array = np.array(array)  # which copies it, as PyTorch takes none that is read-only
    if array.dtype.kind != "V" and "float8" not in array.dtype.name:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def _array(tensor: Any) -> Array:
    """NumPy has bfloat16 and the 8-bit floats only from another package, so those go by their bits."""
    name = str(tensor.dtype).removeprefix("torch.")
    tensor = tensor.detach().cpu().resolve_conj()
    if name != "bfloat16" and "float8" not in name:
        return np.array(tensor.numpy())
    return np.array(tensor.view(getattr(torch, f"int{8 * tensor.itemsize}")).numpy()).view(DType(name).numpy)


def _build(source: str) -> Any:
    return runpy.run_path(source)["build_model"]()


def _called(model: Any, feeds: list[Array]) -> list[Any]:
    results = model(*map(_tensor, feeds))
    return [results] if isinstance(results, torch.Tensor) else list(results)


def load(source: str) -> None:
    _loaded.update(source=source, model=_build(source), places={})


def call(feeds: list[Array]) -> list[Array]:
    return list(map(_array, _called(_loaded["model"], feeds)))


def find_taps(tapped_source: str, feeds: list[Array], output_count: int) -> list[int]:
    """Returns the taps that the model has. `tapped_source` is a fresh conversion that gives them after its outputs."""
    fresh = _build(tapped_source)
    with Trace(tapped_source):
        ours = _called(fresh, feeds)
    with Trace(_loaded["source"]):
        theirs = _called(_loaded["model"], feeds)
    pairs = corresponding(ours[:output_count], theirs)
    places = {tap: origin.place for tap, tensor in enumerate(ours[output_count:]) if (origin := made(tensor))}
    _loaded["places"] = {tap: pairs[place] for tap, place in places.items() if place in pairs}
    return list(_loaded["places"])


def tap_layers(feeds: list[Array]) -> dict[str, bool]:
    """Makes a tap of each module that is called once. Returns their names in order, and whether each gives floats."""
    model = _loaded["model"]
    calls: list[tuple[str, Any]] = []

    def hook(name: str) -> Any:
        return lambda module, inputs, result: calls.append((name, result[0] if isinstance(result, tuple) else result))

    hooks = [module.register_forward_hook(hook(name)) for name, module in model.named_modules() if name]
    try:
        with Trace(_loaded["source"]):
            _called(model, feeds)
    finally:
        for handle in hooks:
            handle.remove()
    counts = Counter(name for name, _ in calls)
    layers = {name: result for name, result in calls if counts[name] == 1 and made(result)}
    _loaded["places"].update({name: result.tflite2tf_made.place for name, result in layers.items()})
    return {name: result.is_floating_point() for name, result in layers.items()}


def call_with_taps(
    feeds: list[Array], wanted: list[Any], pins: dict[Any, Array]
) -> tuple[dict[Any, Array], list[Array]]:
    """Returns the wanted tensors and the outputs. Readers of a pinned tensor get the pin."""
    places = _loaded["places"]
    pinned = {places[tap]: _tensor(pin) for tap, pin in pins.items()}
    with Trace(_loaded["source"], {places[tap] for tap in wanted}, pinned) as trace:
        outputs = _called(_loaded["model"], feeds)
    found = {tap: _array(trace.found[places[tap]]) for tap in wanted if places[tap] in trace.found}
    return found, list(map(_array, outputs))


def saved_tensors(path: str) -> dict[str, Array]:
    """Returns all tensors that `torch.save` wrote, by their keys with dots between. It runs none of the file's code."""
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ValueError(
            "it holds more than tensors, and loading it could run code; save model.state_dict(), and not the model"
        ) from None
    found = {}
    pending = [("", saved)]
    seen = set()
    for key, value in pending:
        if isinstance(value, torch.Tensor):
            found[key] = _array(value)
        elif isinstance(value, Mapping) and id(value) not in seen:
            seen.add(id(value))
            pending += [(f"{key}.{name}" if key else str(name), item) for name, item in value.items()]
    return found


def unload() -> None:
    _loaded.clear()
