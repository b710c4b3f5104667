"""Child processes for the runtimes, which can abort, hang and log. A worker lives on to serve later requests."""

from __future__ import annotations

import atexit
import gc
import importlib
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from tflite2tf.errors import not_installed
from tflite2tf.options import VERBOSE_VARIABLE

TIMEOUT_SECONDS = 600
TENSORFLOW_EXTRAS = ("jax", "pandas", "scipy")  # a third of the time that it takes to import TensorFlow
# Others send these. A runtime that crashes gets SIGSEGV, SIGABRT and the like.
_KILLING_SIGNALS = [getattr(signal, name, None) for name in ("SIGKILL", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGXCPU")]
_MISSING_MODULE = re.compile(r"ModuleNotFoundError: No module named '(\w+)[\w.]*'.*")


# A worker has one pipe and one set of loaded models, so whoever needs it for several calls holds this.
_turn = threading.RLock()
_inherited: list[object] = []  # a forked process must neither use nor close the workers of its parent


class RuntimeFailure(Exception):
    """The runtime raised an error or crashed, on the model that it was given."""


class RuntimeUnavailable(Exception):
    """The runtime is missing, was killed or ran out of time or memory, which says nothing about the model."""


@contextmanager
def exclusive_use() -> Iterator[None]:
    with _turn:
        yield


def _renew_lock() -> None:
    global _turn
    _turn = threading.RLock()  # the thread that held the old one is not in this process


class Worker:
    """Calls the functions of one module, which only the child imports."""

    def __init__(
        self, module: str, runtime: str = "the runtime", hidden: Sequence[str] = (), /, **environment: str
    ) -> None:
        """`hidden` are packages that the runtime would load only because they are installed. It loads without them."""
        self._hidden = hidden
        self._module = module
        self._runtime = runtime
        self._environment = environment
        self._process: subprocess.Popen[bytes] | None = None
        self._is_in_use = self._is_ready = False
        atexit.register(self.stop)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._disown)

    @cached_property
    def twin(self) -> Worker:
        """Another process of the same kind, for a second model."""
        return Worker(self._module, self._runtime, self._hidden, **self._environment)

    def _disown(self) -> None:
        _renew_lock()
        _inherited.append(self._process)
        self._process = None
        self._is_in_use = self._is_ready = False

    def start(self) -> subprocess.Popen[bytes]:
        """Starts the child unless it runs. It returns at once, so the runtime loads while the parent goes on."""
        if self._process is None or self._process.poll() is not None:
            self.stop()
            self._log = tempfile.TemporaryFile()  # noqa: SIM115
            search_path = os.pathsep.join(os.path.abspath(folder) for folder in sys.path if folder)
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, self._module, *self._hidden],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if os.environ.get(VERBOSE_VARIABLE) else self._log,
                cwd=sys.prefix,  # not the user's folder, whose files could shadow modules
                env={**os.environ, **self._environment, "PYTHONPATH": search_path},
            )
        return self._process

    def call(self, function: str, *arguments: Any, timeout: float = TIMEOUT_SECONDS) -> Any:
        # A child that died while it held models is not started again unnoticed.
        process = self._process if self._is_in_use and self._process else self.start()
        self._is_in_use = True
        assert process.stdin is not None and process.stdout is not None
        watchdog = threading.Timer(timeout, process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            self._is_ready = self._is_ready or pickle.load(process.stdout)
            pickle.dump((function, arguments), process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            outcome, result = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            failure = self._failure(process, timeout if watchdog.finished.is_set() else None)
            self.stop()
            raise failure from error
        except BaseException:  # an interrupted request would leave its answer in the pipe
            self.stop()
            raise
        finally:
            watchdog.cancel()
        if outcome == "unavailable":
            raise RuntimeUnavailable(f"{self._runtime} lacks memory or a module: {result}")
        if outcome == "failed":
            raise RuntimeFailure(result)
        return result

    def release(self) -> None:
        """Frees the models that the child holds, if it has been asked for any."""
        if self._process is not None and self._is_in_use:
            with suppress(RuntimeFailure, RuntimeUnavailable):
                self.call("unload")
            self._is_in_use = False

    def stop(self) -> None:
        if self._process is not None:
            process = self._process
            self._process = None
            self._is_in_use = self._is_ready = False
            process.kill()
            process.communicate()
            self._log.close()

    def _failure(self, process: subprocess.Popen[bytes], timeout: float | None) -> Exception:
        status = process.wait()
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        last_words = f" after: {lines[-1][:300]}" if lines else ""
        if timeout is not None:
            return RuntimeUnavailable(f"{self._runtime} did not finish in {timeout:.0f} s")
        if -status in _KILLING_SIGNALS:
            return RuntimeUnavailable(f"{self._runtime} was killed by signal {-status}, perhaps for want of memory")
        if not self._is_ready and lines and (missing := _MISSING_MODULE.fullmatch(lines[-1])):
            return RuntimeUnavailable(f"{self._runtime} cannot be loaded: {not_installed(missing[1])}")
        if not self._is_ready:
            return RuntimeUnavailable(f"{self._runtime} cannot be loaded: it ended with status {status}{last_words}")
        return RuntimeFailure(f"its process ended with status {status}{last_words}")


LITERT = Worker("tflite2tf.runtimes.litert_child", "LiteRT")


@contextmanager
def started(*workers: Worker) -> Iterator[Path]:
    """Starts the workers for the caller alone, and yields a folder that lasts as long as they hold its models."""
    with exclusive_use(), tempfile.TemporaryDirectory(prefix="tflite2tf-") as scratch:
        try:
            for worker in workers:
                worker.start()
            yield Path(scratch)
        finally:
            for worker in workers:
                worker.release()


def _import_without(module_name: str, hidden: Sequence[str]) -> ModuleType:
    """Imports a module as if these packages were not installed. A user's source can import them afterward."""
    absent: dict[str, Any] = dict.fromkeys(name for name in hidden if name not in sys.modules)
    sys.modules.update(absent)
    module = importlib.import_module(module_name)
    for name in absent:
        del sys.modules[name]
    return module


def _serve(module_name: str, *hidden: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the runtime prints must not mix with the answers
    gc.disable()  # what a runtime makes while it loads lives to the end, so collecting it is wasted
    module = _import_without(module_name, hidden)
    gc.freeze()
    gc.enable()
    pickle.dump(True, answers)
    answers.flush()
    requests = os.fdopen(0, "rb")
    while requests.peek(1):
        function, arguments = pickle.load(requests)
        try:
            answer = "done", getattr(module, function)(*arguments)
        except Exception as error:  # noqa: BLE001
            lacks_means = isinstance(error, MemoryError | ImportError) or "ResourceExhausted" in type(error).__name__
            message = " ".join(str(getattr(error, "message", error)).split())[:600] or type(error).__name__
            answer = "unavailable" if lacks_means else "failed", message
        pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
