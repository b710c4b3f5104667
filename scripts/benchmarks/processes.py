"""The time and memory of whole processes."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

import psutil

Command: TypeAlias = Sequence[str | Path]

COLUMNS = ("Wall s", "CPU s", "Peak MiB")
_TIMEOUT = 900  # seconds
_SAMPLING_SECONDS = 0.1
# A child's peak memory starts from its parent's, so a small process stands between this one and the command.
_LAUNCHER = f"""
import json, resource, subprocess, sys, threading, time
start = time.perf_counter()
process = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
timer = threading.Timer({_TIMEOUT}, process.kill)
timer.daemon = True
timer.start()
status = process.wait()
wall, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(json.dumps([wall, usage.ru_utime + usage.ru_stime, peak, status]))
"""


class Usage(NamedTuple):
    wall: float
    cpu: float
    peak: float  # MiB resident
    status: int = 0
    errors: str = ""

    def cells(self) -> tuple[str, str, str]:
        return f"{self.wall:.3f}", f"{self.cpu:.3f}", f"{self.peak:.0f}"


def tflite2tf(*arguments: str | Path) -> Command:
    return [Path(sys.executable).with_name("tflite2tf"), *arguments]


def run(command: Command, folder: Path | None = None) -> Usage:
    launcher = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    done = subprocess.run(launcher, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    wall, cpu, peak, status = json.loads(done.stdout)
    return Usage(wall, cpu, peak, status, done.stderr.decode(errors="replace"))


def run_to_success(command: Command) -> Usage:
    usage = run(command)
    if usage.status:
        raise SystemExit(f"{' '.join(map(str, command))} ended with status {usage.status}:\n{usage.errors}")
    return usage


def total_peak(command: Command) -> float:
    """The most MiB that a command and its child processes were seen to hold together."""
    process, peak = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        time.sleep(_SAMPLING_SECONDS)
    if process.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} ended with status {process.returncode}")
    return peak / 2**20


def interleaved(commands: Sequence[Command], runs: int) -> list[Usage]:
    """The medians of each command. They take turns, so that a change in the machine's load falls on all alike."""
    rounds = [[run_to_success(command) for command in commands] for _ in range(runs)]
    return [
        Usage(*(statistics.median(getattr(usage, field) for usage in usages) for field in ("wall", "cpu", "peak")))
        for usages in zip(*rounds)
    ]
