"""`tflite2tf convert` for several models, across the cores."""

import gc
import os
import time
from argparse import Namespace
from collections.abc import Iterable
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
from tflite2tf.cli.jobs import Job, destinations, find_jobs
from tflite2tf.cli.printing import complain, explain, print_json
from tflite2tf.containers import Contents
from tflite2tf.errors import UsageError
from tflite2tf.options import Options
from tflite2tf.text.quoting import printable

_RESULTS = {0: ("converted", "green"), 1: ("differs", "red"), 2: ("failed", "red"), 3: ("refused", "yellow")}


class _Outcome(NamedTuple):
    status: int
    seconds: float
    message: str
    report: dict[str, Any]


def convert_many(arguments: Namespace, options: dict[str, Any], container: Contents | None) -> int:
    """`container` is the only argument, if it is one. The exit status is the lowest that is not 0."""
    first = Path(arguments.models[0])
    if container is None:
        found = find_jobs(arguments.models, arguments.member)
    elif first.is_file():
        found = [Job(first, name, True) for name in container.named(arguments.member)]
    else:
        raise UsageError(f"{container.label} can be read only once; save it as a file, or pick a model with --member")
    if arguments.format is None:
        raise UsageError("a folder or several models need --format; each goes into the folder OUT under its own name")
    format = FORMATS[arguments.format]
    options_for(format, {name: options[name] for name in Options._fields})
    jobs = destinations(found, Path(arguments.output), format.suffix, has_subfolders=container is None)
    outcomes = _convert_all(jobs, options, arguments.plugin, os.cpu_count() or 1)
    for job, outcome in outcomes.items():
        for line in outcome.message.splitlines() if outcome.status else ():
            complain(line if printable(str(job.path)) in line else f"{job.label}: {line}")
    if arguments.json:
        print_json([_json_entry(job, outcome) for job, outcome in outcomes.items()])
    else:
        _print_table(outcomes, jobs)
    return min((outcome.status for outcome in outcomes.values() if outcome.status), default=0)


def _json_entry(job: Job, outcome: _Outcome) -> dict[str, Any]:
    source = {"model": str(job.path), "member": job.member}
    return {**source, "status": outcome.status, "error": outcome.message or None, **outcome.report}


def _convert_all(
    jobs: dict[Job, Path], options: dict[str, Any], plugins: list[str], workers: int
) -> dict[Job, _Outcome]:
    outcomes, console = {}, Console(stderr=True)
    pool = ProcessPoolExecutor(min(workers, len(jobs)), initializer=_start_worker, initargs=(plugins,))
    try:
        futures = {pool.submit(_convert_one, model, destination, options): model for model, destination in jobs.items()}
        finished: Iterable[Any] = as_completed(futures)
        if console.is_terminal:  # before rich 14.3, a disabled bar still prints a line
            finished = track(finished, "Converting", len(jobs), console=console, transient=True)
        for future in finished:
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


def _convert_one(model: Job, destination: Path, options: dict[str, Any]) -> _Outcome:
    start = time.perf_counter()
    try:
        with interruptible():
            gc.collect()  # the last model's graph is full of cycles, and holds its file open
            result = convert(model.open(), destination, **options)
    except KeyboardInterrupt:
        os._exit(INTERRUPTED)  # the pool would catch it, and hand this process the next model
    except Exception as error:  # noqa: BLE001  One bad file does not stop the others.
        status, message = explain(error)
        return _Outcome(status, time.perf_counter() - start, message, {})
    status = result.validation.exit_status if result.validation else 0
    message = result.validation.reason if result.validation and status else ""
    return _Outcome(status, time.perf_counter() - start, message, result.to_dict())


def _print_table(outcomes: dict[Job, _Outcome], jobs: dict[Job, Path]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in ("Model", "Result", "Seconds", "Export"):
        table.add_column(heading, overflow="fold", justify="right" if heading == "Seconds" else "left")
    for model, outcome in outcomes.items():
        result, colour = _RESULTS[outcome.status]
        result = (outcome.report.get("validation") or {}).get("verdict", result)
        export = printable(str(jobs[model])) if outcome.report else ""
        table.add_row(Text(model.title), Text(result, colour), f"{outcome.seconds:.2f}", Text(export))
    console = Console()
    (console if console.is_terminal else Console(width=400)).print(table)
    print(f"{sum(bool(outcome.report) for outcome in outcomes.values())} of {len(outcomes)} converted")
