"""`tflite2tf convert`."""

from argparse import Namespace
from pathlib import Path

from tflite2tf.api.converting import convert
from tflite2tf.api.results import ConversionResult
from tflite2tf.backends import FORMATS, backend_of
from tflite2tf.backends.protocol import Written
from tflite2tf.backends.tflite.formats import TFLITE
from tflite2tf.cli.arguments import conversion_options
from tflite2tf.cli.printing import print_json, print_signatures, warn
from tflite2tf.containers import open_contents
from tflite2tf.containers.kinds import PACKED_SUFFIXES
from tflite2tf.errors import UsageError
from tflite2tf.text.quoting import listed, printable
from tflite2tf.text.wildcards import expanded

_REQUEST = ("format", "force", "validate", "labels", "mean", "std", "sample_rate")


def run(arguments: Namespace) -> int:
    options = conversion_options(arguments) | {name: getattr(arguments, name) for name in _REQUEST}
    arguments.models = [path for text in arguments.models for path in expanded(text)]
    first = Path(arguments.models[0])
    is_folder = first.is_dir() and not (first / "saved_model.pb").exists()
    contents = None if len(arguments.models) > 1 or is_folder else open_contents(first)
    names = contents.named(arguments.member) if contents else []
    if contents and len(names) > 1 and arguments.format is None:
        raise UsageError(
            f"{contents.label} holds {len(names)} models; pick one with --member, or convert them all into the folder"
            f" OUT with --format: {listed(names)}"
        )
    if contents is None or len(names) > 1:
        from tflite2tf.cli.convert_many import convert_many  # it loads a process pool and rich

        return convert_many(arguments, options, contents)
    result = convert(contents.open(arguments.member), arguments.output, **options)
    warn(result.warnings)
    if arguments.json:
        print_json(result.to_dict())
    else:
        _print_result(result)
    return result.validation.exit_status if result.validation else 0


def _print_result(result: ConversionResult) -> None:
    format = FORMATS[result.format]
    print(f"Wrote the {format.title} {printable(str(result.destination))}")
    print_signatures(result.to_dict()["tensors"])
    for note in result.notes:
        print(note)
    if result.validation:
        from tflite2tf.cli.validate import print_validation

        print()
        print_validation(result.validation)
    if format is TFLITE and result.destination.suffix.lower() in PACKED_SUFFIXES:
        return  # it is used as its source was
    print("\nTo use it:\n")
    for line in backend_of(format).snippet(
        format, result.destination, Written(result.signatures, result.init_op, result.state)
    ):
        print(f"    {line}")
