"""Captures with known answers: counts from tshark and the lab's ground truth, and model-labelled findings."""

import json
from collections import Counter

import pytest

from support import CAPTURES, shared

CASES = [json.loads(line) for line in (CAPTURES / "cases.jsonl").read_text().splitlines()]
ANALYSED = [case for case in CASES if case.keys() & {"capture", "totals", "findings", "pairs"}]


def holds(expected, actual):
    if isinstance(expected, dict):
        return {key: holds(value, actual[key]) for key, value in expected.items()}
    return actual


@pytest.mark.parametrize("case", ANALYSED, ids=lambda case: case["file"])
def test_analyze_gives_the_known_answer(cli, case):
    path = CAPTURES / case["file"] if (CAPTURES / case["file"]).exists() else shared(f"captures/{case['file']}")
    report = cli("analyze", path, "--json", *case.get("args", [])).json
    for key in ("capture", "totals"):
        assert holds(case.get(key, {}), report[key]) == case.get(key, {})
    listed = [Counter(end["qpn"] for end in row["ends"]) for row in report["connections"]]
    assert [pair for pair in case.get("pairs", []) if Counter(pair) not in listed] == []
    if "findings" not in case:
        return

    findings, counts = report["findings"], Counter()
    for finding in findings:
        counts[finding["code"]] += finding["count"]
        if finding["frames"]:
            shown = cli("dump", path, "-Y", finding["filter"], "-e", "frame.number").lines
            assert set(finding["frames"]) <= set(map(int, shown)), finding
    serious = {finding["code"] for finding in findings if finding["severity"] != "note"}
    assert serious <= {*case["findings"], *case.get("allow", [])}
    assert {code: counts[code] > 0 if n is True else counts[code] for code, n in case["findings"].items()} == case[
        "findings"
    ]
    for code, figures in case.get("details", {}).items():
        assert {key: sum(f["details"][key] for f in findings if f["code"] == code) for key in figures} == figures
    for text in case.get("says", []):
        assert any(text in finding["summary"] + finding["advice"] for finding in findings)
    for text in case.get("never", []):
        assert not any(text in finding["summary"] + finding["advice"] for finding in findings)
