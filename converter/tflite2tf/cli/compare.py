"""`tflite2tf compare`."""

from argparse import Namespace

from tflite2tf.api.comparing import compare
from tflite2tf.cli.arguments import FITTING_FLAGS
from tflite2tf.cli.printing import print_columns, print_json
from tflite2tf.comparing.results import ComparisonResult, OutputPair, counted
from tflite2tf.ir.dims import format_shape
from tflite2tf.text.name_runs import folded
from tflite2tf.text.quoting import listed, printable, quoted
from tflite2tf.text.short_names import short_names

_REQUEST = ("member", "member_b", "data", "seed", "signature", "labels", "report", "backend", *FITTING_FLAGS)
_MOST_ROWS = 8  # of layers or weights
_MOST_UNFOLDED = 12  # outputs
_MOST_UNPAIRED = 4  # names of one kind


def run(arguments: Namespace) -> int:
    result = compare(arguments.a, arguments.b, **{name: getattr(arguments, name) for name in _REQUEST})
    if arguments.json:
        print_json(result.to_dict())
        return 0
    for letter, model in zip("AB", (result.a, result.b)):
        print(f"{letter}  {model.name}" + (f", in {model.runtime}" if model.runtime else ""))
    print(f"{result.basis}. An error is the root mean square of B minus A, over that of A.")
    _print_outputs(result)
    _print_layers(result)
    _print_weights(result)
    _print_pairing(result)
    if result.notes:
        print()
    for note in result.notes:
        print(f"Note: {printable(note)}")
    if arguments.report:
        print(f"Wrote {printable(arguments.report)}")
    return 0


def _print_outputs(result: ComparisonResult) -> None:
    """Prints a line for each output. Among many, like ones share a line, which has the largest error."""
    outputs = result.outputs
    if not result.calls or not outputs:
        return
    print("\nOutputs")
    has_several = len({output.signature for output in outputs}) > 1
    is_few = len(outputs) <= _MOST_UNFOLDED
    runs = folded((each.a, (each.signature, each.a if is_few or each.same_top_class else "")) for each in outputs)
    short = short_names(run.name for run in runs)
    rows = []
    for run in runs:
        members = [outputs[position] for position in run.positions]
        worst = max(members, key=lambda output: output.deviation.severity if output.deviation else (True, 0))
        cells = short[run.name], *_figures(worst), f"the worst of {len(members)}" if len(members) > 1 else ""
        rows.append((worst.signature, *cells) if has_several else cells)
    print_columns(rows)
    accuracies = [f"{letter} {m.accuracy}" for letter, m in zip("AB", (result.a, result.b)) if m.accuracy]
    if accuracies:
        print(f"Accuracy: {', '.join(accuracies)}")


def _figures(output: OutputPair) -> tuple[str, str, str]:
    deviation = output.deviation
    agreement = f"same top class {output.same_top_class}" if output.same_top_class else ""
    if deviation is None:
        return "not compared", "", agreement
    if not deviation.differing or deviation.is_discrete:
        return str(deviation), "", agreement
    return f"error {deviation}", f"largest difference {deviation.largest:.3g}", agreement


def _print_layers(result: ComparisonResult) -> None:
    if not result.layers:
        return
    erring = [layer for layer in result.layers if layer.accumulated.differing]
    shown, order = result.worst_layers, "those with the largest own error"
    if not shown:
        shown, order = erring, "the first that differ"
    print(f"\nLayers: {len(result.layers)} paired" + (f"; {order}" if shown else ", and all are equal"))
    short = short_names(layer.a for layer in result.layers)
    numbers = {id(layer): number for number, layer in enumerate(result.layers)}
    rows = [
        (numbers[id(layer)], layer.operator, layer.own or "unknown", layer.accumulated, short[layer.a])
        for layer in shown[:_MOST_ROWS]
    ]
    print_columns([("", "", "own", "accumulated", ""), *rows] if rows else [])
    _print_rest(len(shown))


def _print_weights(result: ComparisonResult) -> None:
    if not result.weights:
        return
    moved = result.moved_weights
    paired = counted(len(result.weights), "tensor")
    print(f"\nWeights: {len(moved)} of {paired} moved" if moved else f"\nWeights: {paired} paired, and all are equal")
    short = short_names(weight.a for weight in result.weights)
    print_columns(
        (each.deviation, f"largest difference {each.deviation.largest:.3g}", format_shape(each.shape), short[each.a])
        for each in moved[:_MOST_ROWS]
    )
    _print_rest(len(moved))


def _print_rest(count: int) -> None:
    if count > _MOST_ROWS:
        print(f"  and {count - _MOST_ROWS} more, which --report and --json list")


def _print_pairing(result: ComparisonResult) -> None:
    """Prints the inputs and outputs that go by other names in B, and what has no partner."""
    ends = [("input", *pair[1:]) for pair in result.inputs] + [("output", *pair[1:4]) for pair in result.outputs]
    renamed = list(dict.fromkeys(end for end in ends if end[1] != end[2] and end[3] != "name"))
    if renamed:
        print("\nPaired under other names")
    print_columns((kind, f"{quoted(a)} with {quoted(b)}", f"by {how}") for kind, a, b, how in renamed[:_MOST_ROWS])
    _print_rest(len(renamed))
    if result.unpaired:
        print("\nNot paired")
    for heading, names in result.unpaired_groups().items():
        short = short_names(names)
        more = ", ..." if len(names) > _MOST_UNPAIRED else ""
        print(f"  {heading}: {listed(short[name] for name in names[:_MOST_UNPAIRED])}{more}")
