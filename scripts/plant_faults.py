"""Measures the validator: python scripts/plant_faults.py FOLDER... [--faults N] [--seed N]

It plants one fault at a time in the exports of the folders' models and of some delicate ones of its own. Of the faults
that change an output of LiteRT's, on other inputs than the validator's, it counts those that the validator catches.
The export without a fault must pass. A model that LiteRT cannot run is skipped.
"""

import argparse
import math
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tflite2tf
from benchmarks.faults import KINDS
from tflite2tf.analyses.integer_uses import largest_values
from tflite2tf.comparison.magnitudes import ordinary_peak
from tflite2tf.ir import Array, Model
from tflite2tf.ir.copying import copy_model
from tflite2tf.runtimes.kernels import OPTIMIZED, REFERENCE, XNNPACK
from tflite2tf.runtimes.worker import RuntimeFailure, Worker
from tflite2tf.validator.inputs import InputPlan, by_index, sample, trial_shapes
from tflite2tf.validator.variants import Variant

LEAST_SHARE = 0.99
_TRIES = 4
_GAINS = (1, 1, 1, 50, 0, 1, 5000)  # of the noise in each call: real data is also silent, and loud
_LARGEST_ID = 10**6
_MANY_ELEMENTS = 10**6  # computed in one call


class Outcome(NamedTuple):
    kind: str
    place: str
    verdict: str
    reason: str


def _outputs(model: Model, resolver: str, seed: int) -> Iterator[Array]:
    """Of a few calls in a row, made as they are needed. Raises RuntimeFailure if LiteRT does not run the model."""
    variant, rng = Variant("planted", model, resolver), np.random.default_rng([seed, 99])
    for call, gain in enumerate(_GAINS):
        for key, signature in model.signatures.items():
            shapes = next(trial_shapes({value: value.shape for value in signature.graph.inputs}))
            feeds = sample(signature.graph, InputPlan(shapes, "varied"), rng, call)
            largest = largest_values(signature.graph)
            for value, data in feeds.items():
                if data.dtype.kind == "f":
                    feeds[value] = data * np.array(gain, data.dtype)
                elif gain > 1 and largest.get(value, 0) >= _LARGEST_ID:
                    feeds[value] = rng.integers(0, _LARGEST_ID, data.shape).astype(data.dtype)
            yield from variant.call(key, by_index(feeds), 0).values()


def _differ(want: Array, got: Array) -> bool:
    if want.dtype.kind == "f" and not np.isfinite(want).all():
        return False  # the model was never meant for that input
    if want.shape != got.shape or want.dtype.kind != "f":
        return not np.array_equal(want, got)
    return not np.allclose(got, want, rtol=1e-4, atol=1e-4 * ordinary_peak(want), equal_nan=True)


def _reference(model: Model, seed: int) -> tuple[str, list[Array]] | None:
    for resolver in (OPTIMIZED, REFERENCE, XNNPACK):  # the first is many times faster
        try:
            return resolver, list(_outputs(model, resolver, seed))
        except RuntimeFailure:
            continue
    return None


def planted(source: Path | bytes, count: int, seed: int) -> Iterator[Outcome]:
    """Up to `count` faults that change an output, with the kinds taking turns."""
    model, rng = tflite2tf.load(source), np.random.default_rng(seed)
    if (reference := _reference(model, seed)) is None:
        return
    resolver, wants = reference
    nodes = [(index, node) for index, node in enumerate(model.nodes()) if node.op != "Const"]
    sites = {
        name: rng.permutation([i for i, node in nodes if kind.fits(node)]).tolist() for name, kind in KINDS.items()
    }
    turns = [
        (name, places[turn]) for turn in range(_TRIES * count) for name, places in sites.items() if turn < len(places)
    ]
    for name, index in turns[: _TRIES * count]:
        wrong = copy_model(model)
        node = list(wrong.nodes())[index]
        place = node.place
        KINDS[name].plant(next(graph for graph in wrong.graphs if node in graph.nodes), node)
        with tempfile.TemporaryDirectory() as folder:
            try:
                if not any(map(_differ, wants, _outputs(wrong, resolver, seed))):
                    continue
                export = tflite2tf.convert(wrong, Path(folder, "wrong.pb")).destination
            except (RuntimeFailure, tflite2tf.Tflite2tfError):
                continue  # the fault has left no model that runs
            result = tflite2tf.validate(source, export, seed=seed)
        yield Outcome(name, place, result.verdict, result.reason)
        count -= 1
        if not count:
            return


def _is_slow(source: Path | bytes) -> bool:
    results = (value for node in tflite2tf.load(source).nodes() if node.op != "Const" for value in node.outputs)
    return sum(math.prod(value.origin.default_shape) for value in results if value.origin) > _MANY_ELEMENTS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--faults", type=int, default=15, help="for each model; a fifth of it for a slow one")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    converter = Worker("benchmarks.delicate_models")
    sources: dict[str, Path | bytes] = converter.call("converted")
    converter.stop()
    sources |= {path.stem: path for folder in arguments.folders for path in sorted(folder.glob("*.tflite"))}
    total, caught = Counter[str](), Counter[str]()
    false_alarms = skipped = 0
    for name, source in sources.items():
        control = tflite2tf.validate(source, seed=arguments.seed)
        if not control.reference:
            print(f"skipped: {name}: {control.reason}", flush=True)
            skipped += 1
            continue
        if not control.passed:
            print(f"false alarm: {name}: {control.reason}", flush=True)
            false_alarms += 1
            continue  # to catch its faults would prove nothing
        for outcome in planted(source, math.ceil(arguments.faults / (5 if _is_slow(source) else 1)), arguments.seed):
            total[outcome.kind] += 1
            caught[outcome.kind] += outcome.verdict == "differs"
            print(f"{name}, {outcome.place}, {outcome.kind}: {outcome.reason}", file=sys.stderr)
            if outcome.verdict != "differs":
                print(f"missed: {name}, {outcome.place}, {outcome.kind}: {outcome.verdict}", flush=True)
        print(f"after {name}: {caught.total()} of {total.total()}", file=sys.stderr, flush=True)
    for kind in KINDS:
        print(f"{kind}: {caught[kind]} of {total[kind]}")
    models = len(sources) - skipped
    print(f"{caught.total()} of {total.total()} caught, with {false_alarms} false alarms on {models} models")
    return int(bool(false_alarms) or not total or caught.total() < LEAST_SHARE * total.total())


if __name__ == "__main__":
    sys.exit(main())
