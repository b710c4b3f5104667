"""`tflite2tf update`."""

from argparse import Namespace
from collections import Counter

from tflite2tf.api.updating import update
from tflite2tf.cli.arguments import FITTING_FLAGS, conversion_options
from tflite2tf.cli.printing import print_columns, print_json, warn
from tflite2tf.text.name_runs import folded
from tflite2tf.text.quoting import printable
from tflite2tf.text.short_names import short_names
from tflite2tf.updating.results import UpdateResult

_REQUEST = ("member", "force", "data", "seed", "backend", "labels", *FITTING_FLAGS)
_MOST_ACTIVATIONS = 8


def run(arguments: Namespace) -> int:
    request = {name: getattr(arguments, name) for name in _REQUEST}
    result = update(arguments.model, arguments.tuned, arguments.output, **request, **conversion_options(arguments))
    if arguments.json:
        print_json(result.to_dict())
        return 0
    if result.quantized_as:
        _print_ends(result)
    else:
        _print_weights(result, has_new_labels=arguments.labels is not None)
    if result.recalibrated:
        print(f"Calibrated {len(result.recalibrated)} ranges again, which the tuned weights had outgrown")
    _print_outputs(result)
    _print_clipping(result)
    if result.accuracy:
        before = f"; before tuning: {result.accuracy_before}" if result.accuracy_before else ""
        print(f"Accuracy on your data: {result.accuracy}{before}")
    for note in result.notes:
        print(f"Note: {printable(note)}")
    warn(result.warnings)
    return 0


def _print_ends(result: UpdateResult) -> None:
    print(f"Wrote {printable(str(result.destination))}, with the tuned model's layers as {result.quantized_as}")
    print_columns((end, f"is the original's {name}") for end, name in result.ends.items())


def _print_weights(result: UpdateResult, has_new_labels: bool) -> None:
    label = printable(str(result.destination))
    if not result.changed:
        cause = "The weights have moved by less than the file can store" if result.outputs else "No weight has changed"
        outcome = "only its metadata is new" if has_new_labels else "it equals the original"
        print(f"Wrote {label}. {cause}, so {outcome}.")
        return
    print(f"Wrote {label}, with {len(result.changed)} new tensors")
    rows = []
    for storage, count in Counter(tensor.storage for tensor in result.changed).items():
        tensors = [tensor for tensor in result.changed if tensor.storage == storage]
        error = max(tensor.error for tensor in tensors)
        widened = sum(tensor.widened_scales for tensor in tensors)
        rounding = "within a step" if "int" in storage else f"within {error:.2g} of a tensor's largest weight"
        rounding = rounding if error else "exactly"
        rows.append((f"{count} {storage}", rounding, f"{widened} scales widened" if widened else ""))
    print_columns(rows)


def _print_outputs(result: UpdateResult) -> None:
    if result.outputs:
        print("In LiteRT, against the tuned model")
    rows = []
    short = short_names(output.name for output in result.outputs)
    for run in folded((short[output.name], output.signature) for output in result.outputs):
        worst = max(
            (result.outputs[position] for position in run.positions), key=lambda output: output.difference.error
        )
        before = f"before tuning: {worst.before}" if worst.before else ""
        rows.append((worst.signature, run.name, f"off by {worst.difference}", before))
    print_columns(rows)


def _print_clipping(result: UpdateResult) -> None:
    clipping = [activation for activation in result.clipping if activation.after]
    if result.clipping:
        print(f"On your data, {len(clipping)} of {len(result.clipping)} activations reach the end of their ranges")
    short = short_names(activation.tensor for activation in result.clipping)
    print_columns(
        (short[each.tensor], f"{each.after:.2%} of its values", f"before tuning: {each.before:.2%}")
        for each in clipping[:_MOST_ACTIVATIONS]
    )
    if len(clipping) > _MOST_ACTIVATIONS:
        print(f"  and {len(clipping) - _MOST_ACTIVATIONS} more, which --json lists")
