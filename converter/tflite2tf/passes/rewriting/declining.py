"""How a rule says no: it raises `Declined`, at any depth, and the graph stays as it is.

A question that any node may be asked, such as `made_by`, answers None instead. `present` turns that answer into a
refusal, and `attempt` turns a refusal into None, for a rule that has something else to try.
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")


class Declined(Exception):
    """The operators are not certain to be what the rule looks for."""


def require(condition: object) -> None:
    if not condition:
        raise Declined


def present(answer: _Result | None) -> _Result:
    """Returns the answer, or declines if it is None."""
    if answer is None:
        raise Declined
    return answer


def attempt(
    function: Callable[_Arguments, _Result], *arguments: _Arguments.args, **keywords: _Arguments.kwargs
) -> _Result | None:
    """Returns the function's result, or None if it declines."""
    try:
        return function(*arguments, **keywords)
    except Declined:
        return None
