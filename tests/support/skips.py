"""With GEMMTUNE_TEST_SKIPS=fail, a test that skips fails instead, unless it needs a GPU."""

import os
from collections.abc import Generator

import pytest

NEEDS_A_GPU = "tests/card/"


def _forbid_skip(report: pytest.TestReport | pytest.CollectReport) -> None:
    if os.environ.get("GEMMTUNE_TEST_SKIPS") == "fail" and report.skipped and not report.nodeid.startswith(NEEDS_A_GPU):
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr
        report.outcome, report.longrepr = "failed", f"No skip was expected. {reason}"


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    _forbid_skip(report)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    _forbid_skip(report)
    return report
