"""Finding what an export is held against: a part of the original, a set of kernels, and calls that LiteRT accepts."""

from collections.abc import Mapping
from typing import NamedTuple

from tflite2tf.backends.tflite.loading import misread_by_xnnpack
from tflite2tf.backends.tflite.original import Original
from tflite2tf.backends.tflite.repairs import describe_flaws
from tflite2tf.comparison.side_by_side import Run
from tflite2tf.containers import ModelFile
from tflite2tf.inputs import Data, Fitting, original_card, read_calls
from tflite2tf.ir import Model, Shape, Signature, Value, dims
from tflite2tf.ir.copying import copy_model
from tflite2tf.options import Options
from tflite2tf.planning import cut_down
from tflite2tf.runtimes.litert import LiteRTSession
from tflite2tf.text.quoting import quoted
from tflite2tf.validator.pairing import original_shape
from tflite2tf.validator.resized_part import RESIZED_NOTE, resized_part
from tflite2tf.validator.results import ValidationResult
from tflite2tf.validator.sampling import Batching, Plans, Trials, sampled_runs, user_run
from tflite2tf.validator.spans import given_tensors

_Shapes = Mapping[str, Mapping[Value, Shape]]  # of each signature's inputs


class Reference(NamedTuple):
    original: Original
    session: LiteRTSession
    tensors: Mapping[str, list[int]]  # those that a comparison reads, by signature
    batching: Batching
    plans: Plans  # none if the user gave the data
    runs: list[Run]


class ReferenceSearch:
    """Finds the reference, and notes in the result what that is, or why there is none."""

    def __init__(
        self, file: ModelFile, whole: Model, exported: Model, options: Options, result: ValidationResult
    ) -> None:
        self._file = file
        self._whole = whole
        self._exported = exported
        self._options = options
        self._result = result
        self._batching = Batching.of(exported)
        self._resized = resized_part(whole, options)

    def find(self, inner: Mapping[str, list[Value]], data: Data | None, fitting: Fitting | None) -> Reference | None:
        """Returns the whole original if LiteRT runs it, and else the part that the options keep."""
        tensors = self._compared_tensors(inner)
        if self._resized:
            self._result.notes.append(RESIZED_NOTE)
        for part in self._parts(has_data=data is not None):
            original, trials = Original(self._file, self._whole, part), Trials()
            if data is None:
                found = self._on_random_inputs(original, tensors, trials)
            else:
                found = self._on_data(original, tensors, trials, data, fitting)
            if found:
                self._describe(found.session)
                return found
        self._result.reason = f"there is no reference, because LiteRT cannot run the original: {trials.refusal}"
        return None

    def _kept_part(self) -> Model:
        return self._resized or cut_down(copy_model(self._whole), self._options)

    def _parts(self, has_data: bool) -> list[Model | None]:
        """Returns what to try in turn, where None is the whole model."""
        options = self._options
        enters_at_cut = options.inputs and (has_data or self._batching.sizes or options.input_shape)
        if self._resized or enters_at_cut:
            return [self._kept_part()]
        if options.inputs or options.outputs or options.signature:
            return [None, self._kept_part()]
        return [None]

    def _compared_tensors(self, inner: Mapping[str, list[Value]]) -> dict[str, list[int]]:
        tensors = {}
        for key, signature in self._exported.signatures.items():
            values = (*inner[key], *signature.inputs.values(), *signature.outputs.values())
            tensors[key] = [value.tensor_index for value in values if value.origin]
        if changes_rounding(self._options):
            for key, signature in self._kept_part().signatures.items():
                tensors[key] += given_tensors(signature.graph)
        return tensors

    def _on_random_inputs(self, original: Original, tensors: dict[str, list[int]], trials: Trials) -> Reference | None:
        shapes, seed = self._input_shapes(original.model), self._result.seed
        for session in original.sessions(tensors):
            plans = {key: trials.plans(session, key, shapes[key], seed) for key in shapes}
            if any(plans.values()):
                self._describe_sizes(plans, shapes)
                runs = sampled_runs(original.model, plans, self._batching, seed)
                return Reference(original, session, tensors, self._batching, plans, runs)
        return None

    def _on_data(
        self, original: Original, tensors: dict[str, list[int]], trials: Trials, data: Data, fitting: Fitting | None
    ) -> Reference | None:
        card = original_card(self._whole, original.model, self._input_shapes(original.model))
        calls = read_calls(data, original.model, fitting, card)
        run = user_run(original.model, self._batching, calls)
        for session in original.sessions(tensors):
            if trials.accepts(session, run[0].key, run[0].parts[0]):
                self._result.notes += calls.notes
                return Reference(original, session, tensors, self._batching, {}, [run])
        return None

    def _input_shapes(self, original: Model) -> _Shapes:
        """Returns what LiteRT may be fed: the export's input shapes, in the original's layout and batch size."""

        def shapes(signature: Signature) -> dict[Value, Shape]:
            exported = {value.tensor_index: value for value in signature.inputs.values()}
            inputs = original.signatures[signature.key].graph.inputs
            return {value: original_shape(exported.get(value.tensor_index, value)) for value in inputs}

        return {key: shapes(signature) for key, signature in self._exported.signatures.items()}

    def _describe_sizes(self, plans: Plans, shapes: _Shapes) -> None:
        for key, accepted in plans.items():
            self._result.input_shapes += [f"{key}: {plan}" for plan in accepted]
            is_dynamic = any(shape is not None and not dims.is_static(shape) for shape in shapes[key].values())
            if is_dynamic and len(accepted) == 1:
                note = f"LiteRT ran {quoted(key)} at only one of the sizes tried; pass others with --data"
                self._result.notes.append(note)

    def _describe(self, session: LiteRTSession) -> None:
        self._result.reference = session.runtime
        if misread := misread_by_xnnpack(self._whole):
            note = f"XNNPACK misreads 64-bit options, as in {misread[0].place}; it was given them as 32-bit ones"
            self._result.notes.append(note)
        self._result.notes += [f"{flaw}; it was given a repaired copy" for flaw in describe_flaws(self._whole)]


def changes_rounding(options: Options) -> bool:
    return options.quantization != "exact" or options.weights_dtype != "float32"
