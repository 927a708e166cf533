import json
import os
from collections import Counter
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from hypothesis.internal.constants_ast import Constants

from dumping import cells, dump  # noqa: F401
from rdmascope.cli import main

settings.register_profile(
    "quick", derandomize=True, max_examples=50, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
# Hypothesis also draws the numbers in whatever modules are loaded, so examples would depend on the order of the tests.
providers.HypothesisProvider._local_constants = Constants()
os.environ.pop("COLUMNS", None)  # readline exports it to pytest's workers, and it would wrap the output


def pytest_terminal_summary(terminalreporter):
    """A skipped test proves nothing, so say how many were skipped, and what each lacked."""
    skips = terminalreporter.stats.get("skipped", ())
    if reasons := Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skips):
        terminalreporter.section("skipped, and why", yellow=True)
        for reason, count in reasons.most_common():
            terminalreporter.line(f"{count:5}  {reason}")


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return self.out.splitlines()

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capfd):
    """Runs a command in this process."""

    def run(*args):
        try:
            status = main([str(arg) for arg in args])
        except SystemExit as stop:
            status = stop.code
        return Ran(status, *capfd.readouterr())

    return run
