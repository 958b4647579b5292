from pathlib import Path

import pytest

# The real bars belong to others and are not in the repository, so even --no-skips lets their tests skip.
HAS_REAL_BARS = (Path(__file__).parents[2] / "shared" / "data").is_dir()


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        reason = report.longrepr[2]
        if HAS_REAL_BARS or "real bars" not in reason:
            report.outcome, report.longrepr = "failed", reason
    return report
