"""Makes the TensorFlow back end prepare a model as one with layers does: explicit state, raising, a free batch."""

from dataclasses import replace

from tflite2tf.backends.tensorflow import TensorFlowBackend, graph_def, program, session, writer
from tflite2tf.passes.explicit_state import make_state_explicit
from tflite2tf.passes.pipeline import simplify
from tflite2tf.passes.raising import raise_layers
from tflite2tf.passes.rebatching import rebatch
from tflite2tf.runtimes.export_session import ExportSession


def _with_state_as_plain_ends(model, options, **settings):
    signatures = {
        key: replace(s, inputs=s.inputs | s.state_inputs, outputs=s.outputs | s.state_outputs, state=())
        for key, s in model.signatures.items()
    }
    return program.build_program(replace(model, signatures=signatures), options, **settings)


class _CarryingState(session.TensorFlowSession):
    _first_state = ExportSession._first_state

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.runs_in_parts = False


def use_layers(patch, frees_batch=False):
    """`patch` is a MonkeyPatch."""

    def restructure(self, model, options, format):
        make_state_explicit(simplify(model), resets=options.state == "reset")
        simplify(raise_layers(simplify(model)))
        return rebatch(model, None) if frees_batch else model

    patch.setattr(TensorFlowBackend, "restructure", restructure)
    patch.setattr(TensorFlowBackend, "session_class", lambda self: _CarryingState)
    for module in (graph_def, session, writer):
        patch.setattr(module, "build_program", _with_state_as_plain_ends)
