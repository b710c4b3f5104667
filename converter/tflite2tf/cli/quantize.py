"""`tflite2tf quantize`."""

from argparse import Namespace
from collections import Counter, defaultdict

from tflite2tf.api.quantizing import quantize
from tflite2tf.cli.arguments import FITTING_FLAGS
from tflite2tf.cli.printing import format_size, print_columns, print_json, warn
from tflite2tf.cli.progress import progress_line
from tflite2tf.errors import UnsupportedError
from tflite2tf.quantizer.results import QuantizationResult
from tflite2tf.text.name_runs import folded
from tflite2tf.text.quoting import printable
from tflite2tf.text.short_names import short_names

_REQUEST = ("to", "data", "io_type", "keep_float", "labels", "member", "force", *FITTING_FLAGS)
_MOST_COSTS = 5


def run(arguments: Namespace) -> int:
    request = {name: getattr(arguments, name) for name in _REQUEST}
    with progress_line("Calibrated on") as progress:
        result = quantize(arguments.model, arguments.output, progress=progress, **request)
    if arguments.json:
        print_json(result.to_dict())
    else:
        sizes = f"{format_size(result.bytes)}, from {format_size(result.original_bytes)}"
        print(f"Wrote {printable(str(result.destination))} as {result.to}: {sizes}")
        for note in result.notes:
            print(printable(note))
        _print_outputs(result)
        _print_costs(result)
        _print_float_operators(result)
    warn(result.warnings)
    return 0 if result.is_checked else UnsupportedError.exit_status


def _print_outputs(result: QuantizationResult) -> None:
    if not result.outputs:
        return
    if result.calibration_samples:
        counts = f"{result.calibration_samples:,} samples. Against the original, on {result.checked_samples} held back"
        print(f"Calibrated on {counts}:")
    else:
        print(f"Against the original, on {f'{result.checked_samples} samples' if result.checked_samples else 'noise'}:")
    short = short_names(output.a for output in result.outputs)
    has_several = len({output.signature for output in result.outputs}) > 1
    rows = []
    for run in folded((short[output.a], output.signature) for output in result.outputs):
        outputs = (result.outputs[position] for position in run.positions)
        worst = max(outputs, key=lambda output: output.deviation.severity if output.deviation else (False, 0))
        name = f"{worst.signature}: {run.name}" if has_several else run.name
        same = f"same top class {worst.same_top_class}" if worst.same_top_class else ""
        rows.append((name, f"error {worst.deviation}", same))
    print_columns(rows)
    if result.accuracy and result.original_accuracy:
        print(f"Accuracy {result.accuracy}; the original's is {result.original_accuracy}")


def _print_costs(result: QuantizationResult) -> None:
    if result.costs:
        print("The layers that add most noise, as a share of their results:")
    short = short_names(cost.tensor for cost in result.costs)
    print_columns((f"{cost.error:.1%}", cost.operator, short[cost.tensor]) for cost in result.costs[:_MOST_COSTS])


def _print_float_operators(result: QuantizationResult) -> None:
    if result.to not in ("int8", "int16"):
        return
    if not result.float_operators:
        print("Every operator is an integer one.")
        return
    print(f"{len(result.float_operators)} operators stay float, which an NPU may hand to the CPU; --json lists each:")
    by_reason = defaultdict[str, Counter[str]](Counter)
    for each in result.float_operators:
        by_reason[each.reason][each.operator] += 1
    for reason, counts in by_reason.items():
        print(printable(f"  {', '.join(f'{count} {name}' for name, count in counts.items())}, as {reason}"))
