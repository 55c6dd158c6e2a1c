"""`--strict-skips` fails a run that skips a test for want of something that `.ci/run` should have installed."""

import pytest

from tests.support.speech import DATA

# What a machine may lack, as the tests word it.
EXPECTED = (
    "needs a CUDA device",
    "only graphs promise this",
    "needs a processor with AMX",
    "the system does not allow the tiles",
    "needs x86 Linux",
    "needs the real weights",
    "only root can give a file away",
    "this file system ignores letter case",
)


def is_expected(reason):
    if "WHISPER_SPEC_DATA" in reason:
        return not DATA.is_dir()
    return reason.removeprefix("Skipped: ").startswith(EXPECTED)


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="Fail on a skip that is not expected.")


def pytest_sessionfinish(session):
    if not session.config.getoption("strict_skips"):
        return
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    for report in reporter.stats.get("skipped", []):
        *_, reason = report.longrepr
        if not is_expected(reason):
            reporter.write_line(f"\nUNEXPECTED SKIP {report.nodeid}: {reason}", red=True)
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
