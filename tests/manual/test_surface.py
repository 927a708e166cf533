import pytest

import surface


@pytest.fixture(scope="module")
def existing():
    return surface.current()


def test_what_the_docs_promised_is_still_there_or_has_an_upgrade_step(existing):
    assert surface.broken(existing, surface.stored(), surface.changelog()) == set()


def test_every_promise_is_recorded(existing):
    assert surface.promised(existing) - surface.stored() == set(), "run tests/surface.py"


def test_only_an_upgrade_step_of_the_coming_release_excuses_a_break():
    lines = {"command dump --old", "json analyze.totals.naks", "python open(path at 0)", "field bth.psn"}
    log = (
        "# Changelog\n## Unreleased\n### Upgrade steps\n| `dump --old` and `totals.naks` are gone | Give a path |\n"
        "### Added\n`bth.psn`\n## 0.1\n### Upgrade steps\n`path`"
    )
    assert surface.broken(set(), lines, log) == {"python open(path at 0)", "field bth.psn"}
    assert surface.broken(lines, lines, "") == set()
