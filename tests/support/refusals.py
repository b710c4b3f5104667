"""The refusals that the tests expect, which `tests/refusals` lists in one file for each runtime.

A file has each reason on a line, and below it the rows that are refused for it. A refusal that is not listed fails its
test, and so does a listed one that no longer happens. `pytest --record-refusals` lists anew what the chosen tests meet.
"""

import contextlib
import re
from collections import Counter, defaultdict
from pathlib import Path

FOLDER = Path(__file__).parent.parent / "refusals"
RUNTIMES = ("keras", "litert", "onnx", "tensorflow", "torch")
_INDENT = "    "
_SEPARATOR = " | "  # between a test and the variant of its model
_LONGEST_REASON = 160
# What differs between builds of a runtime, or between rows that are refused for the same reason.
_INCIDENTAL = re.compile(
    r'subgraph \d+, op \d+, |signature "serving_default": |\S+\.(cc|h):\d+ |Node number \d+ |(?<=ended with status).*'
)
_ADVICE = "If that is right, run this test with --record-refusals, and review the change in tests/refusals."


def reason_of(error):
    """Shortens an error to its first cause, in words that are the same on every run."""
    first = str(error).partition("\n")[0].partition("; ")[0]
    general = re.sub(r'"t\d+"', "a tensor", _INCIDENTAL.sub("", first))
    return " ".join(general.split())[:_LONGEST_REASON].strip()


def _test_of(row):
    return row.partition(_SEPARATOR)[0]


class Listing:
    """The expected refusals, and the test that is running."""

    def __init__(self, folder):
        self.folder = folder
        self.reasons = {runtime: self._read(runtime) for runtime in RUNTIMES}  # each by row
        self.is_recording = False
        self.test = ""
        self._attempts = Counter()

    def _read(self, runtime):
        reasons, reason = {}, ""
        for line in (self.folder / f"{runtime}.txt").read_text(encoding="utf-8").splitlines():
            if line.startswith(_INDENT):
                reasons[line.strip()] = reason
            elif line:
                reason = line
        return reasons

    def write(self):
        for runtime, reasons in self.reasons.items():
            rows_by_reason = defaultdict(str)
            for row in sorted(reasons):
                rows_by_reason[reasons[row]] += f"{_INDENT}{row}\n"
            paragraphs = [f"{reason}\n{rows}" for reason, rows in sorted(rows_by_reason.items())]
            (self.folder / f"{runtime}.txt").write_text("\n".join(paragraphs), encoding="utf-8")

    def tests(self):
        return {_test_of(row) for reasons in self.reasons.values() for row in reasons}

    def forget(self, test):
        for reasons in self.reasons.values():
            for row in [row for row in reasons if _test_of(row) == test]:
                del reasons[row]

    def start(self, test):
        self.test = test
        self._attempts.clear()
        if self.is_recording:
            self.forget(test)

    def compare(self, runtime, variant, reason):
        """Holds the outcome of an attempt against the listing. `reason` is None if it was not refused."""
        self._attempts[runtime, variant] += 1
        count = self._attempts[runtime, variant]
        parts = [self.test, variant, f"model {count}" if count > 1 else ""]
        row = _SEPARATOR.join(part for part in parts if part)
        if self.is_recording and reason is not None:
            self.reasons[runtime][row] = reason
        listed = self.reasons[runtime].get(row)
        if reason is None and listed is not None:
            raise AssertionError(f"{runtime} no longer refuses {row}, which is listed for: {listed}\n{_ADVICE}")
        if reason != listed:
            raise AssertionError(f"{runtime} refuses {row} for a reason that is not listed: {reason}\n{_ADVICE}")


LISTING = Listing(FOLDER)


@contextlib.contextmanager
def refused_if_listed(runtime, error_type, variant=""):
    """Requires that the block raises the error if the running test is listed for it, and only then."""
    try:
        yield
    except error_type as error:
        LISTING.compare(runtime, variant, reason_of(error))
    else:
        LISTING.compare(runtime, variant, None)
