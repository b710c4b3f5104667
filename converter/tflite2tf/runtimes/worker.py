"""Child processes for the runtimes, which can abort, hang and log. A worker lives on to serve later requests."""

from __future__ import annotations

import atexit
import importlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from typing import Any

from tflite2tf.options import VERBOSE_VARIABLE

TIMEOUT_SECONDS = 600


class RuntimeFailure(Exception):
    """The runtime raised an error, crashed or did not finish."""


class Worker:
    """Calls the functions of one module, which only the child imports."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._process: subprocess.Popen[bytes] | None = None
        self._is_in_use = False
        atexit.register(self.stop)

    def start(self) -> subprocess.Popen[bytes]:
        """Returns at once, so the child can load its runtime while the parent does something else."""
        if self._process is None or self._process.poll() is not None:
            self.stop()
            self._log = tempfile.TemporaryFile()  # noqa: SIM115
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, self._module],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if os.environ.get(VERBOSE_VARIABLE) else self._log,
                cwd=sys.prefix,  # not the user's folder, whose files could shadow modules
                env={**os.environ, "PYTHONPATH": os.pathsep.join(os.path.abspath(p) for p in sys.path if p)},
            )
        return self._process

    def call(self, function: str, *arguments: Any, timeout: float = TIMEOUT_SECONDS) -> Any:
        process, self._is_in_use = self.start(), True
        assert process.stdin is not None and process.stdout is not None
        watchdog = threading.Timer(timeout, process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            pickle.dump((function, arguments), process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            succeeded, result = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            cause = f"it did not finish in {timeout:.0f} s" if watchdog.finished.is_set() else self._last_words(process)
            self.stop()
            raise RuntimeFailure(cause) from error
        except BaseException:  # an interrupted request would leave its answer in the pipe
            self.stop()
            raise
        finally:
            watchdog.cancel()
        if not succeeded:
            raise RuntimeFailure(result)
        return result

    def release(self) -> None:
        """Frees the models that the child holds, if it has been asked for any."""
        if self._process is not None and self._is_in_use:
            with suppress(RuntimeFailure):
                self.call("unload")
            self._is_in_use = False

    def stop(self) -> None:
        if self._process is not None:
            process, self._process = self._process, None
            process.kill()
            process.communicate()
            self._log.close()

    def _last_words(self, process: subprocess.Popen[bytes]) -> str:
        status = process.wait()
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return f"its process ended with status {status}" + (f" after: {lines[-1][:300]}" if lines else "")


LITERT = Worker("tflite2tf.runtimes.litert_child")


def _serve(module_name: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the runtime prints must not mix with the answers
    module = importlib.import_module(module_name)
    requests = os.fdopen(0, "rb")
    while requests.peek(1):
        function, arguments = pickle.load(requests)
        try:
            answer = True, getattr(module, function)(*arguments)
        except Exception as error:  # noqa: BLE001
            answer = False, " ".join(str(getattr(error, "message", error)).split())[:600] or type(error).__name__
        pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()


if __name__ == "__main__":
    _serve(sys.argv[1])
