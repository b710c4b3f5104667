"""Calibrates again the ranges that tuning has outgrown, in a file that has the tuned weights already.

The file's float form runs on the user's data without the clamps that mark its ranges, and shows how far each activation
now goes. Only those ranges grow, and the biases that read them follow. Kernels keep their codes.
"""

import shutil
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from tflite2tf.backends.tflite.metadata import follow_edits
from tflite2tf.backends.tflite.writer import TfliteWriter
from tflite2tf.containers import ModelFile, open_source
from tflite2tf.errors import UnsupportedError
from tflite2tf.inputs import Sample, original_card, read_samples
from tflite2tf.ir import Model, Value
from tflite2tf.options import Options
from tflite2tf.planning import cut_down, typed_model
from tflite2tf.quantization.ranges import real_range
from tflite2tf.quantizer.calibration import calibrate
from tflite2tf.quantizer.samples import by_rows
from tflite2tf.runtimes.tuning import Clamps
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.text.quoting import listed, printable, quoted
from tflite2tf.updating.editing import Address, address_of
from tflite2tf.updating.float_forms import drop_range_clamps, float_form
from tflite2tf.updating.measuring import Answers, answers_of, in_reals, judged_tensors, written
from tflite2tf.updating.results import UpdateResult
from tflite2tf.updating.widening import Range, widen
from tflite2tf.validator.validation import Request

_GROWTH = 1.05  # less is not worth other codes
_HARMLESS = 0.02  # of an output's size, by which a model may move when it loses clamps that it was trained with
_LEAST_CALLS = 10  # to show that


class Recalibration:
    def __init__(self, original: ModelFile, options: Options, clamps: Clamps, request: Request, scratch: Path) -> None:
        """If the options cut at inputs, the data enters there."""
        assert request.data is not None
        self._original = original
        self._clamps = clamps
        self._scratch = scratch
        self._numbers = count()  # a file that is still mapped cannot be written again on Windows
        self._cut = Options(signature=options.signature)
        if options.inputs:
            self._cut = self._cut._replace(inputs=options.inputs, outputs=options.outputs)
        part = cut_down(typed_model(original), self._cut)
        inputs = {key: ports.inputs for key, ports in original_card(typed_model(original), part).items()}
        samples = (
            by_rows(each, inputs[each.signature]) for each in read_samples(request.data, inputs, request.fitting)
        )
        self._samples = [in_reals(sample, part.signatures[sample.signature].inputs) for sample in samples]

    def apply(self, result: UpdateResult) -> set[Address]:
        """Rewrites the file at the result's destination if any range is to grow. Returns those that have."""
        tuned = open_source(Path(shutil.copy(result.destination, self._scratch / "with old ranges.tflite")))
        model = typed_model(tuned)
        model.warnings.clear()  # those of loading are no news here
        try:
            needed = self._outgrown(tuned, model)
            widened = [value for graph in model.graphs for value in widen(graph, needed)]
            if not widened:
                return set()
            follow_edits(model)
            path = self._scratch / "with new ranges.tflite"
            writer = TfliteWriter(model, in_place=True)
            writer.write(path)
            moved = self._movement(tuned, open_source(path)) if self._clamps is Clamps.KEPT else 0
        except (UnsupportedError, RuntimeFailure) as error:
            result.warnings.append(f"its ranges stay, since LiteRT cannot run it in floats: {printable(str(error))}")
            return set()
        names = [value.name for value in widened]
        is_little_data = sum(len(sample.calls) for sample in self._samples) < _LEAST_CALLS
        if self._clamps is Clamps.KEPT and (moved > _HARMLESS or is_little_data):
            cause = f"wider ones would move its outputs by {moved:.0%}"
            if is_little_data:
                cause = f"it takes {_LEAST_CALLS} inputs to tell whether it relies on that"
            result.notes.append(
                f"The ranges of {listed(names)} stay, though the weights have outgrown them: the tuned model clamps"
                f" there too, and {cause}."
            )
            return set()
        shutil.copyfile(path, result.destination)
        result.recalibrated = names
        result.warnings += model.warnings
        result.warnings += [
            f"{name} is left out, as it does not cover the added tensors" for name in writer.dropped_metadata
        ]
        for signature in model.signatures.values():
            result.warnings += [
                f"the output {quoted(name)} now has the {value.quantization}; the app must take them from the file"
                for name, value in signature.outputs.items()
                if value in widened
            ]
        return set(map(address_of, widened))

    def _outgrown(self, tuned: ModelFile, model: Model) -> dict[Value, Range]:
        """What the original already clips on this data is no effect of tuning, unless that has had no clamps."""
        now = self._reached(tuned)
        before = {} if self._clamps is Clamps.DROPPED else self._reached(self._original)
        needed = {}
        for value in (value for graph in model.graphs for value in graph.values() if value.origin):
            low, high, step = real_range(value)
            reached = now.get(address_of(value))
            if reached is None or not step:
                continue
            earlier = before.get(address_of(value), Range(0, 0))
            is_lower = reached.low < _GROWTH * min(low - step, earlier.low)
            is_higher = reached.high > _GROWTH * max(high + step, earlier.high)
            if is_lower or is_higher:
                needed[value] = Range(reached.low if is_lower else 0, reached.high if is_higher else 0)
        return needed

    def _reached(self, file: ModelFile) -> dict[Address, Range]:
        model = drop_range_clamps(float_form(typed_model(file), self._cut))
        tensors = calibrate(model, self._samples, watches_tensors=True, watches_layers=False).tensors
        return {address_of(value): Range(seen.low, seen.high) for value, seen in tensors.items() if value.origin}

    def _movement(self, before: ModelFile, after: ModelFile) -> float:
        """Returns how far the new ranges move the float form's outputs, as a share of their size."""
        shares = [0.0]
        for key in dict.fromkeys(sample.signature for sample in self._samples):
            samples = [sample for sample in self._samples if sample.signature == key]
            (wanted, judged), (found, _) = (self._in_floats(file, samples) for file in (before, after))
            gaps = [found.distance_from(wanted, name) for name in judged if name in wanted.arrays]
            shares += [gap.error / gap.size for gap in gaps if gap.size]
        return max(shares)

    def _in_floats(self, file: ModelFile, samples: Sequence[Sample]) -> tuple[Answers, list[str]]:
        key = samples[0].signature
        model = float_form(typed_model(file), self._cut)
        judged = judged_tensors(model.signatures[key])
        path = self._scratch / f"in floats {next(self._numbers)}.tflite"
        return answers_of(written(model, path), samples, judged), judged
