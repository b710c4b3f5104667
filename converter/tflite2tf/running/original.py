"""A .tflite in LiteRT, on the kernels that the validator takes for its reference."""

from tflite2tf.analyses.state_slots import written_slots
from tflite2tf.containers import ModelFile
from tflite2tf.inputs import original_card
from tflite2tf.ir import Array, Model
from tflite2tf.ir.copying import copy_model
from tflite2tf.options import Options
from tflite2tf.planning import cut_down
from tflite2tf.runtimes.candidate import Named
from tflite2tf.runtimes.session import Session
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.validator.reference import Reference


class NoKernels(RuntimeFailure):
    """None of LiteRT's sets of kernels got through the first call."""


class OriginalSession(Session):
    def __init__(self, file: ModelFile, original: Model, options: Options) -> None:
        """The options pick signatures and outputs."""
        part = cut_down(copy_model(original), options) if options.changed() else None
        kept = part or original
        self._reference = Reference(file, original, part, dict.fromkeys(kept.signatures, ()))
        self._has_state = bool(written_slots(signature.graph for signature in kept.signatures.values()))
        self._has_kernels = False
        self.runtime = "LiteRT"
        self.card = original_card(original, kept)
        for ports in self.card.values():
            for side in ports:
                side.update({name: port._replace(tensor=name) for name, port in side.items()})

    def start(self, key: str) -> Named:
        if self._has_state:
            self._reference.reset()
        return {}

    def call(self, key: str, feeds: Named, fetches: list[str]) -> list[Array]:
        reference, signature = self._reference, self._reference.signatures[key]
        fed = {value: feeds[name] for name, value in signature.inputs.items()}
        if not self._has_kernels:
            if not any(reference.accepts(key, fed) for _ in reference.back_ends()):
                raise NoKernels(reference.refusal)
            self._has_kernels, self.runtime = True, str(reference)
            self.start(key)
        tensors = reference.call(key, fed)
        if missing := [name for name in fetches if signature.outputs[name].tensor_index not in tensors]:
            raise NoKernels(f"it does not hand out {missing[0]!r}")
        return [tensors[signature.outputs[name].tensor_index] for name in fetches]
