"""Writes a model in one of TensorFlow's formats, and says what users need to know of the result."""

from collections.abc import Mapping
from pathlib import Path

from tflite2tf.backends.interfaces import SignatureInfo, TensorInfo, quantization_of
from tflite2tf.backends.protocol import Format, Written
from tflite2tf.backends.tensorflow.formats import GRAPH_DEF, SAVED_MODEL, seal_export
from tflite2tf.backends.tensorflow.graph_def import frozen_program, write_graph_def, write_graph_def_text
from tflite2tf.backends.tensorflow.program import Program, build_program
from tflite2tf.backends.tensorflow.recording import with_record
from tflite2tf.backends.tensorflow.saved_model import signature_tensors, write_saved_model
from tflite2tf.ir import Model
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.options import Options
from tflite2tf.text.quoting import listed, quoted


def program_for(model: Model, options: Options, format: Format) -> Program:
    return build_program(model, options) if format is SAVED_MODEL else frozen_program(model, options)


def write(model: Model, options: Options, format: Format, path: Path) -> Written:
    program = with_record(program_for(model, options, format), model, options)
    if format is SAVED_MODEL:
        write_saved_model(program, model.packed_files, path)
    elif format is GRAPH_DEF:
        write_graph_def(program, path)
    else:
        write_graph_def_text(program, path)
    seal_export(path, format)
    notes = _state_notes(model, program) if program.state.names else []
    if options.trainable:
        notes += _training_notes(program)
    if program.left_wide:
        which = f"{len(program.left_wide)}, from {quoted(program.left_wide[0])}"
        notes.append(f"Weights too large or too small for {options.weights_dtype} stay float32: {which}.")
    if model.packed_files and format is SAVED_MODEL:
        notes.append(f"The packed files {', '.join(map(quoted, model.packed_files))} are in assets.extra.")
    signatures = _signatures(model, program, path if options.trainable else None)
    return Written(signatures, program.init_op.name if program.init_op else None, program.state.names.values(), notes)


def _signatures(model: Model, program: Program, resaved: Path | None) -> dict[str, SignatureInfo]:
    """Describes the signatures. TensorFlow has written a `resaved` model anew, with other names for its tensors."""
    written = signature_tensors(resaved) if resaved else None

    def infos(key: str, side: str, tensors: Mapping[str, Tensor]) -> dict[str, TensorInfo]:
        values = getattr(model.signatures.get(key), side, {})
        named = {name: (getattr(written[key], side)[name] if written else t).name for name, t in tensors.items()}
        return {
            n: TensorInfo.of(named[n], str(t.dtype), t.shape, quantization_of(values.get(n)))
            for n, t in tensors.items()
        }

    return {
        key: SignatureInfo(infos(key, "inputs", ends.inputs), infos(key, "outputs", ends.outputs))
        for key, ends in program.signatures.items()
    }


def _training_notes(program: Program) -> list[str]:
    notes = [f"It has {sum(weight.is_trainable for weight in program.parameters)} trainable variables."]
    if frozen := [weight.name for weight in program.parameters if weight.is_frozen]:
        notes.append(
            f"These are fixed tables, and frozen: {listed(frozen)}. They are in model.frozen_variables;"
            " to train one, have the GradientTape watch it."
        )
    return notes


def _state_notes(model: Model, program: Program) -> list[str]:
    helper = list(program.signatures)[-1]
    if program.state.mode == "explicit":
        return [
            f"Start from what the signature {helper} returns, and feed each state_ output to the input of its name."
        ]
    if program.state.mode == "reset":
        return []
    found = [f"State carries over from call to call, as in LiteRT; the signature {helper} clears it."]
    if any(graph.variables for graph in model.graphs):
        found.append("For a Keras LSTM or RNN that should start each sequence afresh, pass --state reset.")
    return found
