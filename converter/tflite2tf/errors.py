"""The exception hierarchy."""

from collections.abc import Iterable
from typing import Any


class Tflite2tfError(Exception):
    """Base of everything that this package raises on purpose."""

    exit_status = 2


class UsageError(Tflite2tfError):
    """The request is wrong: an option, a name, a destination."""


class InvalidModelError(Tflite2tfError):
    """The file is not a TFLite model, or is a damaged one."""


class ShapeError(InvalidModelError):
    """An operator cannot take the shapes or types that reach it."""


class LimitError(InvalidModelError):
    """The model would cost far more time or memory than any real one of its size."""


class UnsupportedError(Tflite2tfError):
    """A sound model that cannot be converted faithfully. `problems` has one line for each cause."""

    exit_status = 3

    def __init__(self, problems: str | Iterable[str]) -> None:
        self.problems = [problems] if isinstance(problems, str) else list(problems)
        super().__init__("\n".join(self.problems))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problems,)


class NoPictureError(UnsupportedError):
    """A run has nothing to draw. If `run` raises this, `result` has the numbers."""

    result: Any = None


class ValidationError(Tflite2tfError):
    """A conversion was asked to validate itself, and the result differs from the original."""

    exit_status = 1

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


def not_installed(package: str) -> str:
    return f"the package {package} is not installed"
