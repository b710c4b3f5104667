"""The `tflite2tf` command: runs a subcommand, and turns whatever goes wrong into a line and an exit status."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper

from tflite2tf.cli.interrupts import INTERRUPTED, interruptible


def main(argv: Sequence[str] | None = None) -> int:
    for stream in ("stdin", "stdout", "stderr"):
        if getattr(sys, stream) is None:  # closed by the caller; the next file to be opened would take its number
            setattr(sys, stream, open(os.devnull, "r+"))  # noqa: SIM115
    try:
        with interruptible():
            return _run(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        print("tflite2tf: interrupted", file=sys.stderr)
        return INTERRUPTED


def _run(argv: Sequence[str]) -> int:
    # Loading is most of a conversion's time, so it too must happen where Ctrl-C is handled.
    from tflite2tf.cli.arguments import parser
    from tflite2tf.cli.printing import complain, explain
    from tflite2tf.options import VERBOSE_VARIABLE

    arguments = parser(argv).parse_args(argv)
    if arguments.verbose:
        os.environ[VERBOSE_VARIABLE] = "1"
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    command = import_module(f"tflite2tf.cli.{arguments.command}")
    try:
        for plugin in arguments.plugin:
            import_module("tflite2tf.api.custom_ops").load_plugin(plugin)
        status: int = command.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        status = 128 + 13
    except Exception as error:  # noqa: BLE001
        status, message = explain(error)
        complain(message)
    _settle_stdout()
    return status


def _settle_stdout() -> None:
    """Drops what cannot be written, or Python would try again at exit, and print the error."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
