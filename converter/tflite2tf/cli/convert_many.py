"""`tflite2tf convert` for several models, across the cores."""

import gc
import os
import time
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from importlib import import_module
from multiprocessing import active_children
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

from tflite2tf.api.converting import convert
from tflite2tf.backends import FORMATS, options_for
from tflite2tf.cli.interrupts import INTERRUPTED, end_on_signals, interruptible
from tflite2tf.cli.printing import complain, explain, print_json
from tflite2tf.errors import UsageError, printable
from tflite2tf.files.destination import resolved
from tflite2tf.names import unused_file_name
from tflite2tf.options import Options
from tflite2tf.sources import open_source

_RESULTS = {0: ("converted", "green"), 1: ("differs", "red"), 2: ("failed", "red"), 3: ("refused", "yellow")}


class _Outcome(NamedTuple):
    status: int
    seconds: float
    message: str
    report: dict[str, Any]


def convert_many(arguments: Namespace, options: dict[str, Any]) -> int:
    """The exit status is the lowest that is not 0."""
    models = _models(arguments.models)
    if arguments.format is None:
        raise UsageError("a folder or several models need --format; each goes into the folder OUT under its own name")
    options_for(FORMATS[arguments.format], {name: options[name] for name in Options._fields})
    jobs = _destinations(models, Path(arguments.output), FORMATS[arguments.format].suffix)
    outcomes = _convert_all(jobs, options, arguments.plugin, os.cpu_count() or 1)
    for model, outcome in outcomes.items():
        for line in outcome.message.splitlines() if outcome.status else ():
            label = printable(str(model))
            complain(line if label in line else f"{label}: {line}")
    if arguments.json:
        print_json(
            [{"model": str(m), "status": o.status, "error": o.message or None, **o.report} for m, o in outcomes.items()]
        )
    else:
        _print_table(outcomes, jobs)
    return min((outcome.status for outcome in outcomes.values() if outcome.status), default=0)


def _models(names: list[str]) -> list[Path]:
    models: list[Path] = []
    for path in map(Path, names):
        listed = path.iterdir() if path.is_dir() else ()
        found = sorted(p for p in listed if p.suffix.lower() == ".tflite" and not p.name.startswith("._"))
        if path.is_dir() and not found and len(names) == 1:
            open_source(path)  # raises, saying what the folder is
        models += found or [path]
    return models


def _destinations(models: list[Path], folder: Path, suffix: str) -> dict[Path, Path]:
    if resolved(folder).exists() and not resolved(folder).is_dir():
        raise UsageError(f"{printable(str(folder))} is not a folder")
    taken: set[str] = set()
    destinations = {}
    for model in dict.fromkeys(models):
        stem = model.stem if model.stem.strip(".") else "_" + model.stem  # `...tflite` would name the parent of OUT
        destinations[model] = folder / (unused_file_name(stem, taken) + suffix)
    holding_a_model = {path for model in map(resolved, models) for path in (model, *model.parents)}
    for destination in destinations.values():
        if resolved(destination) in holding_a_model:
            raise UsageError(f"{printable(str(destination))} is, or holds, one of the models; choose another folder")
    return destinations


def _convert_all(
    jobs: dict[Path, Path], options: dict[str, Any], plugins: list[str], workers: int
) -> dict[Path, _Outcome]:
    outcomes, console = {}, Console(stderr=True)
    pool = ProcessPoolExecutor(min(workers, len(jobs)), initializer=_start_worker, initargs=(plugins,))
    try:
        futures = {pool.submit(_convert_one, model, destination, options): model for model, destination in jobs.items()}
        for future in track(
            as_completed(futures),
            "Converting",
            len(jobs),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        ):
            if not isinstance(future.exception(), BrokenProcessPool):
                outcomes[futures[future]] = future.result()
    except KeyboardInterrupt:
        for worker in active_children():  # a signal for this process alone has not reached them
            worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
    for model in (
        jobs.keys() - outcomes.keys()
    ):  # one that kills its process takes the pool along, so each is tried alone
        alone = _convert_all({model: jobs[model]}, options, plugins, 1) if len(jobs) > 1 else {}
        outcomes[model] = alone.get(model, _Outcome(3, 0, "its process was killed, perhaps for want of memory", {}))
    return {model: outcomes[model] for model in jobs}


def _start_worker(plugins: list[str]) -> None:
    end_on_signals()
    for plugin in plugins:
        import_module("tflite2tf.api.custom_ops").load_plugin(plugin)
    gc.freeze()  # so that the collections between models pass over the modules


def _convert_one(model: Path, destination: Path, options: dict[str, Any]) -> _Outcome:
    start = time.perf_counter()
    try:
        with interruptible():
            gc.collect()  # the last model's graph is full of cycles, and holds its file open
            result = convert(model, destination, **options)
    except KeyboardInterrupt:
        os._exit(INTERRUPTED)  # the pool would catch it, and hand this process the next model
    except Exception as error:  # noqa: BLE001  One bad file does not stop the others.
        status, message = explain(error)
        return _Outcome(status, time.perf_counter() - start, message, {})
    status = result.validation.exit_status if result.validation else 0
    message = result.validation.reason if result.validation and status else ""
    return _Outcome(status, time.perf_counter() - start, message, result.to_dict())


def _print_table(outcomes: dict[Path, _Outcome], jobs: dict[Path, Path]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in ("Model", "Result", "Seconds", "Export"):
        table.add_column(heading, overflow="fold", justify="right" if heading == "Seconds" else "left")
    for model, outcome in outcomes.items():
        result, colour = _RESULTS[outcome.status]
        result = (outcome.report.get("validation") or {}).get("verdict", result)
        export = printable(str(jobs[model])) if outcome.report else ""
        table.add_row(Text(printable(model.name)), Text(result, colour), f"{outcome.seconds:.2f}", Text(export))
    console = Console()
    (console if console.is_terminal else Console(width=400)).print(table)
    print(f"{sum(bool(outcome.report) for outcome in outcomes.values())} of {len(outcomes)} converted")
