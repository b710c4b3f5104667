"""PyTorch exports against hand-written modules of the same shapes: the time of a call, and of a training step."""

import runpy
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tflite2tf
from benchmarks.inference import side_by_side
from benchmarks.tables import Target, print_table

_MOBILENET = "mobilenet_v1_f32"
_SECONDS = 10


class _Call(NamedTuple):
    """A module with its inputs. Its last output is the one to train on."""

    module: Any
    inputs: Sequence[Any]


def _caller(torch: Any, call: _Call) -> Callable[[], None]:
    def infer() -> None:
        with torch.no_grad():
            call.module(*call.inputs)

    return infer


def _trainer(torch: Any, call: _Call) -> Callable[[], None]:
    optimizer = torch.optim.SGD(call.module.parameters(), 1e-9)

    def step() -> None:
        outputs = call.module(*call.inputs)
        optimizer.zero_grad()
        (outputs if isinstance(outputs, torch.Tensor) else outputs[-1]).square().mean().backward()
        optimizer.step()

    return step


def _exported(file: Path, scratch: Path, **options: Any) -> tuple[Any, dict[str, Any]]:
    """Returns the module, and what is known of each input."""
    conversion = tflite2tf.convert(file, scratch / f"{file.stem}.py", format="torch", **options)
    [ends] = conversion.signatures.values()
    return runpy.run_path(str(conversion.destination))["build_model"](), ends.inputs


def _mobilenets(torch: Any, file: Path, scratch: Path) -> Iterator[tuple[str, _Call, _Call]]:
    from benchmarks.torch_modules import mobilenet

    ours, inputs = _exported(file, scratch)
    [image] = inputs.values()
    stem, *_, classes = (len(weight) for weight in ours.parameters())
    theirs = mobilenet(stem, classes)
    theirs.load_state_dict(dict(zip(theirs.state_dict(), ours.parameters())))  # tiny numbers would slow both down
    for batch in (1, 16):
        images = [torch.rand(batch, *image.shape[1:])]
        yield f"`{file.stem}`, a batch of {batch}", _Call(ours, images), _Call(theirs, images)


def _decoders(torch: Any, file: Path, scratch: Path) -> Iterator[tuple[str, _Call, _Call]]:
    from benchmarks.torch_modules import Decoder

    ours, inputs = _exported(file, scratch, signature="decode")
    feeds = {
        name: torch.zeros([size or 1 for size in info.shape], dtype=getattr(torch, info.dtype))
        for name, info in inputs.items()
    }
    keys = feeds["kv_cache_k_0"]
    hidden = ours.layers[0].mlp.up_proj.out_features
    vocabulary, width = ours.embed_tokens.weight.shape
    theirs = Decoder(vocabulary, width, hidden, len(ours.layers), keys.shape[1], keys.shape[3])
    caches = [(keys.clone(), keys.clone()) for _ in ours.layers]
    their_inputs = feeds["tokens"], feeds["input_pos"].long(), feeds["mask"], caches
    with torch.no_grad():  # each step of decoding takes the caches that the one before gave
        *new_caches, _ = ours(*feeds.values())
    feeds.update(zip([name for name in feeds if name.startswith("kv_cache")], new_caches))
    yield f"`decode` of {len(ours.layers)} layers", _Call(ours, list(feeds.values())), _Call(theirs, their_inputs)


def measure(models: Sequence[Path], decoder: Path | None, scratch: Path) -> list[Target]:
    """`decoder` is a float Llama from litert-torch."""
    import torch

    cases = [case for file in models if file.stem == _MOBILENET for case in _mobilenets(torch, file, scratch)]
    if decoder:
        cases += _decoders(torch, decoder, scratch)
    rows = []
    ratios: dict[str, list[float]] = {"call": [], "training step": []}
    for name, *calls in cases:
        for (kind, found), way in zip(ratios.items(), (_caller, _trainer)):
            ours, theirs = side_by_side([way(torch, call) for call in calls], _SECONDS)
            found.append(ours / theirs)
            rows.append((name, kind, f"{ours:.3g}", f"{theirs:.3g}", f"{ours / theirs:.2f}"))
    print_table(("Model", "Of", "Export, ms", "Hand-written, ms", "Ratio"), rows)
    return [
        Target.at_most(f"A PyTorch export's {kind}, against a hand-written module's, worst", 1.05, max(found))
        for kind, found in ratios.items()
        if found
    ]
