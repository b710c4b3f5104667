"""`tflite2tf retrain`."""

from argparse import Namespace

from tflite2tf.api.retraining import retrain
from tflite2tf.cli.accuracy import print_accuracy
from tflite2tf.cli.arguments import FITTING_FLAGS
from tflite2tf.cli.printing import print_columns, print_json, warn
from tflite2tf.cli.progress import status_line
from tflite2tf.text.quoting import printable, quoted

_REQUEST = ("member", "signature", "features", "scores", "force", "seed", *FITTING_FLAGS)


def run(arguments: Namespace) -> int:
    request = {name: getattr(arguments, name) for name in _REQUEST}
    with status_line() as progress:
        result = retrain(arguments.model, arguments.data, arguments.output, progress=progress, **request)
    if arguments.json:
        print_json(result.to_dict())
        return 0
    print(f"Wrote {printable(str(result.destination))}, for {len(result.classes)} classes")
    print_columns(
        (
            number,
            each.label,
            f"trained on {each.trained_on} files",
            f"right on {each.answers[number]} of {len(each.held_back)} held back",
        )
        for number, each in enumerate(result.classes)
    )
    print(
        f"The new layer has {result.storage} weights for the {result.depth} features of {quoted(result.features)}."
        f" Cross-validation chose a penalty of {result.penalty:g}."
    )
    print_accuracy(result.accuracy, "Accuracy on the held-back files:")
    for note in result.notes:
        print(f"Note: {printable(note)}")
    warn(result.warnings)
    return 0
