"""`tflite2tf run`."""

from argparse import Namespace

from tflite2tf.api.running import run as run_model
from tflite2tf.cli.accuracy import print_accuracy
from tflite2tf.cli.arguments import FITTING_FLAGS
from tflite2tf.cli.printing import print_json
from tflite2tf.errors import NoPictureError
from tflite2tf.running.report import sample_lines
from tflite2tf.running.results import RunResult
from tflite2tf.text.quoting import printable

_REQUEST = ("member", "signature", "outputs", "output", "labels", "top", "threshold", "kernels", "backend")


def run(arguments: Namespace) -> int:
    keywords = {name: getattr(arguments, name) for name in (*_REQUEST, *FITTING_FLAGS)}
    try:
        result = run_model(arguments.model, arguments.data, **keywords)
    except NoPictureError as error:
        _print(error.result, arguments.json)
        raise
    _print(result, arguments.json)
    if arguments.output and not arguments.json:
        print(f"\nWrote {printable(_written(result, arguments.output))}")
    return 0


def _print(result: RunResult, as_json: bool) -> None:
    if as_json:
        print_json(result.to_dict())
        return
    lines = result.heading
    names_signature = result.has_several_signatures
    for sample in result.samples:
        lines += ["", *sample_lines(sample, names_signature)]
    print("\n".join(lines), flush=True)
    if result.accuracy:
        print_accuracy(result.accuracy, "Accuracy")


def _written(result: RunResult, output: str) -> str:
    if len(result.pictures) > 1:
        return f"{len(result.pictures)} pictures into {output}"
    return str(result.pictures[0]) if result.pictures else output
