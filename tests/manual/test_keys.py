"""The page on `analyze` names every key of its JSON report."""

import json
import re

from support import ROOT

DESCRIBED_ELSEWHERE = ("details", "series", "pauses")


def keys_of(value):
    if isinstance(value, list):
        return {key for element in value for key in keys_of(element)}
    if isinstance(value, dict):
        return {*value, *keys_of([inner for key, inner in value.items() if key not in DESCRIBED_ELSEWHERE])}
    return set()


def test_usage_names_every_key_of_the_report(cli):
    captures = ROOT / "tests/captures"
    logs = [captures / "logs" / name for name in ("alpha.before", "alpha.after", "hosts")]
    report = json.loads("\n".join(cli("analyze", captures / "lab/write_loss.a.pcap", "--json", "--with", *logs).lines))
    assert report["counters"] and report["findings"] and report["slowness"]
    section = (ROOT / "docs/usage.md").read_text(encoding="utf-8").partition("## JSON")[2]
    named = {word for quoted in re.findall(r"`([^`]+)`", section) for word in re.findall(r"\w+", quoted)}
    assert keys_of(report) - named == set()
