import gc
import os

import pytest

from tests.support.refusals import LISTING

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Each core has a process of tests, so the runtimes' own threads would only wait for each other.
for _variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"):
    os.environ.setdefault(_variable, "1")


def pytest_addoption(parser):
    parser.addoption("--record-refusals", action="store_true", help="list anew what these tests find refused")


def pytest_configure(config):
    LISTING.is_recording = config.getoption("--record-refusals")
    if LISTING.is_recording and config.getoption("numprocesses", None):
        raise pytest.UsageError("--record-refusals needs one process: leave out -n")


def _listed_name(node):
    return node.nodeid.removeprefix("tests/")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Fails a file if refusals are listed for tests that it no longer has."""
    report = yield
    if not isinstance(collector, pytest.Module) or not report.passed:
        return report
    listed = {test for test in LISTING.tests() if test.startswith(f"{_listed_name(collector)}::")}
    gone = sorted(listed - {_listed_name(item) for item in report.result})
    if LISTING.is_recording:
        for test in gone:
            LISTING.forget(test)
    elif gone:
        report.outcome = "failed"
        report.longrepr = f"tests/refusals lists tests that are gone; run this file with --record-refusals: {gone}"
    return report


def pytest_collection_finish():
    """Spares the collector the millions of objects of TensorFlow and of the tables of cases."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_runtest_setup(item):
    LISTING.start(_listed_name(item))


def pytest_sessionfinish():
    if LISTING.is_recording:
        LISTING.write()
