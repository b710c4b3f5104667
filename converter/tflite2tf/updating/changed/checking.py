"""Checks in two steps that the new file follows the tuned model. Raises ValidationError if it does not.

The joined model, which is float, must compute what the tuned model does in its own runtime. The new file is then
measured against the joined model, which unlike the tuned one has all of the file's inputs and outputs.
"""

from collections.abc import Sequence
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np

from tflite2tf.cards import plain_shape
from tflite2tf.comparing.ends import in_shape
from tflite2tf.comparison.distances import Distance, distance
from tflite2tf.containers import ModelFile
from tflite2tf.errors import UnsupportedError, ValidationError
from tflite2tf.inputs import Sample
from tflite2tf.ir import Array, DType, Value
from tflite2tf.ir.copying import copy_model
from tflite2tf.planning import typed_model
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.text.quoting import printable, quoted
from tflite2tf.updating.changed.joining import Joined
from tflite2tf.updating.changed.opening import End, TunedModel
from tflite2tf.updating.changed.schemes import Scheme
from tflite2tf.updating.checking import GROSS_ERROR, LARGE_ERROR, SMALL_ERROR, USUAL_FACTOR
from tflite2tf.updating.float_forms import float_form
from tflite2tf.updating.measuring import Answers, answers_of, in_reals, judged_tensors, written
from tflite2tf.updating.results import OutputDistance, UpdateResult
from tflite2tf.validator.results import Difference

_FLOAT_ERROR = 1e-3  # of an output's size; two runtimes sum in other orders
_MOST_TUNED_CALLS = 4  # a wrong conversion shows in any, and Keras takes long over each


class Check:
    def __init__(self, original: ModelFile, tuned: TunedModel, joined: Joined, scheme: Scheme, scratch: Path) -> None:
        """Writes the joined model as it now is."""
        self._original = original
        self._tuned = tuned
        self._joined = joined
        self._scheme = scheme
        self._scratch = scratch
        self._reference = written(copy_model(joined.model), scratch / "joined.tflite")
        [signature] = joined.model.signatures.values()
        self._key = signature.key
        self._outputs = list(signature.outputs)
        self._judged = judged_tensors(signature)

    def reference_answers(self, samples: Sequence[Sample]) -> Answers:
        """Raises RuntimeFailure if LiteRT cannot run the joined model on these."""
        joined = self._joined
        ends = (*joined.tuned_inputs, *joined.tuned_outputs)
        return answers_of(self._reference, samples, (*self._judged, *ends))

    def run(self, result: UpdateResult, new: ModelFile, samples: Sequence[Sample], wanted: Answers, on: str) -> None:
        """`on` says what the samples are."""
        self._check_conversion(samples, wanted)
        try:
            found = answers_of(new, samples, self._judged)
        except RuntimeFailure as failure:
            raise UnsupportedError(
                f"the new file fails in LiteRT, so nothing was written: {printable(str(failure))}"
            ) from failure
        judged = [name for name in self._judged if name in found.arrays]
        if len(judged) < len(self._judged):  # the quantizer has rewritten such a tensor
            judged = list(dict.fromkeys([*judged, *self._outputs]))
        usual = cache(lambda: self._usual_share(samples))
        for name in judged:
            gap = found.distance_from(wanted, name)
            share = gap.error / gap.size if gap.size else float(gap.error > 0)
            allowed = _FLOAT_ERROR if self._scheme.weights is DType.FLOAT32 else SMALL_ERROR
            if share > allowed and gap.error > gap.step / 2:
                allowed = self._bearable(result, name, share, usual(), on)
            difference = Difference(share, max(allowed, share), "of its size", f"{share:.2%} of its size")
            result.outputs.append(OutputDistance(self._key, name, difference, None))

    def _bearable(self, result: UpdateResult, name: str, share: float, usual: float, on: str) -> float:
        """Returns the share that an error which is not small may have."""
        symptom = f"{quoted(name)} is off by {share:.1%} of its size on {on}"
        is_exact = self._scheme.weights is DType.FLOAT32
        limit = min(USUAL_FACTOR * usual, GROSS_ERROR)
        if is_exact or share > max(limit, LARGE_ERROR):
            cause = "" if is_exact else f" Its numbers are too fine for {self._scheme.name}, which the original is."
            raise ValidationError(
                f"the new file would not follow the tuned model, so nothing was written: {symptom}.{cause}"
            )
        if share > limit:
            result.warnings.append(f"{symptom}, as {self._scheme.name}; measure the file on your own data")
        return max(limit, LARGE_ERROR)

    def _check_conversion(self, samples: Sequence[Sample], wanted: Answers) -> None:
        tuned, joined = self._tuned, self._joined
        inputs = [wanted.arrays[name][:_MOST_TUNED_CALLS] for name in joined.tuned_inputs]
        calls = (list(map(_as_given, feeds, tuned.inputs)) for feeds in zip(*inputs))
        by_sample = [list(islice(calls, len(sample.calls))) for sample in samples]
        try:
            results = [outputs for series in by_sample if series for outputs in tuned.run(series)]
        except RuntimeFailure as failure:
            raise UnsupportedError(f"{tuned.label} cannot be run: {printable(str(failure))}") from failure
        for position, (end, name) in enumerate(zip(tuned.outputs, joined.tuned_outputs)):
            ours = wanted.arrays[name]
            gaps = [distance(Value(), own, in_shape(each[position], own.shape)) for own, each in zip(ours, results)]
            gap = Distance(*np.mean(gaps, axis=0).tolist())
            if not all(np.isfinite(each[position]).all() for each in results if each[position].dtype.kind == "f"):
                raise UnsupportedError(f"{quoted(end.label)} has NaNs or infinities, so the training has diverged")
            if gap.error > (SMALL_ERROR if tuned.rounds else _FLOAT_ERROR) * gap.size:
                raise ValidationError(
                    f"{tuned.label} computes something else once it is converted, so nothing was written: its output"
                    f" {quoted(end.label)} is off by {gap.error:.3g}, and has a size of {gap.size:.3g}"
                )

    def _usual_share(self, samples: Sequence[Sample]) -> float:
        """Returns how far the original is from its own float form, as a share of an output's size."""
        original = typed_model(self._original)
        inputs = original.signatures[self._key].inputs
        judged = judged_tensors(original.signatures[self._key])
        try:
            in_floats = written(float_form(copy_model(original)), self._scratch / "original.tflite")
            wanted = answers_of(in_floats, [in_reals(sample, inputs) for sample in samples], judged)
            found = answers_of(self._original, samples, judged)
        except (UnsupportedError, RuntimeFailure):
            return 0
        gaps = [found.distance_from(wanted, name) for name in judged if name in wanted.arrays]
        return max((gap.error / gap.size for gap in gaps if gap.size), default=0)


def _as_given(feed: Array, end: End) -> Array:
    """The model that the user gave may have another batch size."""
    shape = plain_shape(end.shape)
    fitted = None if shape is None else in_shape(feed, shape)
    return feed if fitted is None else fitted
