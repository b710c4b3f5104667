"""The command line."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from tflite2tf.backends import FORMATS
from tflite2tf.options import CHOICES, IO_TYPES, KERAS_BACKENDS, KERNELS, QUANTIZE_TARGETS, RESIZINGS, Options
from tflite2tf.text.quoting import printable

_EXIT_STATUS = """exit status: 0 done; 1 validation found a difference; 2 bad usage or a bad file;
3 a sound model that cannot be converted, or could not be validated"""
FITTING_FLAGS = ("mean", "std", "resize", "sample_rate")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)}; see {self.prog} --help\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version  # slow to load

        print(f"tflite2tf {version('tflite2tf')}")
        parser.exit()


def _batch(text: str) -> int | str:
    if text != "dynamic" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor 'dynamic'")
    return text if text == "dynamic" else int(text)


def _input_shape(text: str) -> tuple[str, list[int | None]]:
    name, separator, sizes = text.rpartition("=")
    listed = [size.strip() for size in sizes.strip("[]").split(",")] if sizes else []
    if not separator or not all(size in ("?", "-1") or size.isdecimal() for size in listed):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=1,?,?,3")
    return name, [int(size) if size.isdecimal() else None for size in listed]


def _add_conversion_options(group: Any) -> None:
    group.add_argument(
        "--quantization",
        choices=CHOICES["quantization"],
        help="exact integers, plain float32, float32 with fake-quant nodes, or ONNX's QDQ pairs;"
        " by default exact, but float for Keras and PyTorch, and qdq for ONNX",
    )
    group.add_argument(
        "--qdq-types",
        choices=CHOICES["qdq_types"],
        help="how QDQ holds int8 activations and weights: as uint8 (the default, right on every processor),"
        " as uint8 and int8, or as they are",
    )
    group.add_argument(
        "--state",
        choices=CHOICES["state"],
        help="carry state between calls, start each afresh, or make it inputs and outputs;"
        " by default keep, but explicit for Keras, PyTorch and ONNX",
    )
    group.add_argument("--signature", action="append", metavar="KEY", help="keep only this signature; repeatable")
    group.add_argument("--inputs", action="append", metavar="NAME", help="make this tensor an input; repeatable")
    group.add_argument("--outputs", action="append", metavar="NAME", help="end the model at this tensor; repeatable")
    group.add_argument("--batch", type=_batch, metavar="N|dynamic", help="give the model another batch size")
    group.add_argument(
        "--input-shape",
        type=_input_shape,
        action="append",
        metavar="NAME=1,?,?,3",
        help="fix or free an input's sizes; repeatable",
    )
    group.add_argument(
        "--channels-first",
        action=argparse.BooleanOptionalAction,
        help="give image inputs and outputs the NCHW layout; by default only for PyTorch",
    )
    group.add_argument(
        "--builtins-only", action="store_true", help="rewrite a .tflite's custom and Flex ops as builtin operators"
    )
    group.add_argument("--flat", action="store_true", help="write Keras without blocks, a line for each operator")
    group.add_argument(
        "--weights-dtype", choices=CHOICES["weights_dtype"], help="how float weights are stored (default float32)"
    )
    group.add_argument("--trainable", action="store_true", help="store the weights as variables, for fine-tuning")


def _numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.strip("[]").split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a number, or one for each channel as in 124,116,104"
        ) from None


def add_data_options(command: argparse.ArgumentParser, title: str) -> None:
    group = command.add_argument_group(title, "Images and sound are fitted as the model's metadata says, if it does.")
    group.add_argument(
        "--data",
        action="append",
        metavar="[NAME=]FILE",
        help="an image, a sound, a .npy, an .npz of inputs by name, or a folder of them; repeatable",
    )
    _add_fitting_options(group)


def _add_fitting_options(group: Any) -> None:
    group.add_argument("--mean", type=_numbers, metavar="M|R,G,B", help="feed (pixel - mean) / std, of pixels to 255")
    group.add_argument("--std", type=_numbers, metavar="S|R,G,B", help="without either, a float input gets pixel / 255")
    group.add_argument("--resize", choices=RESIZINGS, help="how a photo gets the input's size (default stretch)")
    group.add_argument("--sample-rate", type=int, metavar="HZ", help="that the model expects (default 16000)")


def conversion_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in Options._fields}


def _add_convert(convert: argparse.ArgumentParser) -> None:
    convert.add_argument(
        "models", nargs="+", metavar="MODEL", help=".tflite files, containers such as a .task, or folders of them"
    )
    convert.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="a SavedModel folder, or a .keras, .py, .onnx, .pb, .pbtxt, .tflite or .npz file",
    )
    convert.add_argument(
        "--format",
        choices=FORMATS,
        help="overrides the suffix; needed for several models, which go into the folder OUT",
    )
    convert.add_argument(
        "--validate", action="store_true", help="compare with LiteRT, and write nothing if the export differs"
    )
    convert.add_argument("--force", action="store_true", help="replace an earlier export")
    _add_conversion_options(convert.add_argument_group("what the export computes"))
    metadata = convert.add_argument_group("metadata of a .tflite, for MediaPipe and `run`")
    metadata.add_argument("--labels", metavar="FILE", help="the classes' names, one a line")
    metadata.add_argument("--mean", type=_numbers, metavar="M|R,G,B", help="an image is fed as (pixel - mean) / std")
    metadata.add_argument("--std", type=_numbers, metavar="S|R,G,B", help="the deviation, of pixels from 0 to 255")
    metadata.add_argument("--sample-rate", type=int, metavar="HZ", help="the input is sound at this rate")


def _add_validate(validate: argparse.ArgumentParser) -> None:
    validate.add_argument("model", metavar="MODEL")
    validate.add_argument(
        "converted", nargs="?", metavar="CONVERTED", help="an export; without it, a temporary one is made"
    )
    add_data_options(validate, "in place of random inputs")
    validate.add_argument("--seed", type=int, default=0, help="of the random inputs (default 0)")
    validate.add_argument(
        "--round-trip", action="store_true", help="also convert back with TFLiteConverter, and compare that"
    )
    validate.add_argument("--backend", choices=KERAS_BACKENDS, help="where a Keras export runs (default tensorflow)")
    validate.add_argument("--per-op", action="store_true", help="judge each operator from the reference's own inputs")
    validate.add_argument("--report", metavar="FILE.html", help="write a page with the error of every operator")
    temporary = validate.add_argument_group("for the temporary export; CONVERTED knows its own")
    temporary.add_argument("--format", choices=FORMATS, help="any that can be run (default savedmodel)")
    _add_conversion_options(temporary)


def _add_run(run: argparse.ArgumentParser) -> None:
    run.add_argument("model", metavar="MODEL", help="a .tflite, a container, or an export")
    add_data_options(run, "inputs")
    run.add_argument("-o", "--output", metavar="OUT", help="a .png of the result, a folder of them, or an .npz")
    run.add_argument("--outputs", action="append", metavar="NAME", help="give this inner tensor instead; repeatable")
    run.add_argument("--signature", action="append", metavar="KEY", help="by default, each that the data feeds")
    run.add_argument("--labels", metavar="FILE", help="one a line, in place of the model's own")
    run.add_argument("--top", type=int, default=5, metavar="N", help="labels to show (default 5)")
    run.add_argument(
        "--threshold",
        type=float,
        metavar="SCORE",
        help="the least to show (default the metadata's, or 0.5 for a detection)",
    )
    run.add_argument("--kernels", choices=KERNELS, help="of LiteRT; the default ones are those that an app gets")
    run.add_argument("--backend", choices=KERAS_BACKENDS, help="where a Keras export runs (default tensorflow)")


def _add_update(update: argparse.ArgumentParser) -> None:
    update.add_argument("model", metavar="ORIGINAL")
    update.add_argument(
        "tuned", metavar="TUNED", help="a Keras model, a state_dict, a float .tflite, a trainable SavedModel or an .npz"
    )
    update.add_argument("-o", "--output", required=True, metavar="OUT.tflite")
    update.add_argument("--force", action="store_true", help="replace an earlier result")
    update.add_argument("--seed", type=int, default=0, help="of the random inputs (default 0)")
    update.add_argument("--backend", choices=KERAS_BACKENDS, help="where a Keras export runs (default tensorflow)")
    update.add_argument("--labels", metavar="FILE", help="new names for the classes, one a line, for the metadata")
    add_data_options(update, "to calibrate and to compare on")
    _add_conversion_options(update.add_argument_group("that TUNED was converted with; an export knows its own"))


def _add_compare(compare: argparse.ArgumentParser) -> None:
    compare.add_argument("a", metavar="A", help="a .tflite, a container, or an export")
    compare.add_argument("b", metavar="B", help="another, whose errors are measured against A")
    add_data_options(compare, "in place of random inputs; class folders also give the accuracy")
    compare.add_argument("--seed", type=int, default=0, help="of the random inputs (default 0)")
    compare.add_argument("--report", metavar="FILE.html", help="write a page with the error of every layer")
    compare.add_argument("--signature", action="append", metavar="KEY", help="compare only this one; repeatable")
    compare.add_argument("--labels", metavar="FILE", help="one a line, in place of the models' own")
    compare.add_argument("--backend", choices=KERAS_BACKENDS, help="where a Keras export runs (default tensorflow)")
    compare.add_argument("--member-b", metavar="NAME", help="B's model, if it is not the one that --member names")


def _add_quantize(quantize: argparse.ArgumentParser) -> None:
    quantize.add_argument("model", metavar="MODEL")
    quantize.add_argument("-o", "--output", required=True, metavar="OUT.tflite")
    quantize.add_argument(
        "--to",
        choices=QUANTIZE_TARGETS,
        default=QUANTIZE_TARGETS[0],
        help="int8 (the default) and int16 activations need --data; the others change only the weights",
    )
    quantize.add_argument(
        "--io-type", choices=IO_TYPES, help="of the inputs and outputs; by default they stay as they are"
    )
    quantize.add_argument("--keep-float", action="append", metavar="TENSOR", help="leave its layer float; repeatable")
    quantize.add_argument("--labels", metavar="FILE", help="one a line, for the new file's metadata")
    quantize.add_argument("--force", action="store_true", help="replace an earlier result")
    add_data_options(quantize, "to calibrate on; a tenth is held back to check the result")


def _add_retrain(retrain: argparse.ArgumentParser) -> None:
    retrain.add_argument("model", metavar="MODEL", help="a classifier, or a model that ends in an embedding")
    retrain.add_argument(
        "--data", required=True, metavar="FOLDER", help="with a subfolder of photos, sounds or arrays for each class"
    )
    retrain.add_argument("-o", "--output", required=True, metavar="OUT", help="a .tflite, a bundle or C source")
    retrain.add_argument("--force", action="store_true", help="replace an earlier result")
    retrain.add_argument("--features", metavar="TENSOR", help="start the new layer from this tensor")
    retrain.add_argument("--scores", metavar="OUTPUT", help="the output to retrain, if several end in a layer")
    retrain.add_argument("--signature", metavar="KEY", help="the one to keep, if there are several")
    retrain.add_argument("--seed", type=int, default=0, help="chooses the files to hold back (default 0)")
    _add_fitting_options(retrain.add_argument_group("how the files are fed, which the new metadata records"))


def _add_inspect(inspect: argparse.ArgumentParser) -> None:
    inspect.add_argument("model", metavar="MODEL")
    inspect.add_argument("--graph", action="store_true", help="print the op graph as text")
    inspect.add_argument(
        "--layers", action="store_true", help="give each operator's shapes, parameters, multiply-adds and live memory"
    )


_COMMANDS = {
    "convert": ("write a model as TensorFlow, Keras, PyTorch, ONNX, a .tflite or its weights", _add_convert),
    "validate": ("compare an export with the original running in LiteRT", _add_validate),
    "run": ("run a model or an export on your own image, sound or arrays", _add_run),
    "update": ("write a copy of the original with the weights or layers that you have tuned", _add_update),
    "compare": ("measure how far two models are apart, in their outputs, layers and weights", _add_compare),
    "quantize": ("write a smaller .tflite, with integer or float16 weights", _add_quantize),
    "retrain": ("have a classifier tell your own classes apart, from a folder for each", _add_retrain),
    "inspect": ("show what is in a model, and whether it will convert", _add_inspect),
    "ops": ("list the operators that are supported", None),
}


def parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    """Only a command that is named in `argv` gets its options, as adding them all slows every start."""
    root = _Parser(
        prog="tflite2tf",
        description="Turn a .tflite file back into TensorFlow, Keras, PyTorch or ONNX.",
        epilog=_EXIT_STATUS,
    )
    root.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, add_own_options) in _COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=description, epilog=_EXIT_STATUS)
        if name not in argv:
            continue
        if add_own_options:
            add_own_options(command)
            command.add_argument("--member", metavar="NAME", help="one model of a container that holds several")
        command.add_argument("--json", action="store_true", help="print the result as JSON")
        command.add_argument(
            "--plugin",
            action="append",
            default=[],
            metavar="MODULE",
            help="a module or .py file that registers custom ops",
        )
        command.add_argument("--verbose", action="store_true", help="show the logs of TensorFlow and LiteRT")
    return root
