"""An edited report is compared, or refused in one line."""

import json
import os

import pytest

from rdmascope.runs import sides
from support import CAPTURES, LAB


def _compare(cli, tmp_path, edit):
    report = json.loads(cli("job", "--json", LAB / "write_loss.a.pcap", "--with", CAPTURES / "logs").out)
    (tmp_path / "good.json").write_text(json.dumps(report))
    edit(report)
    (tmp_path / "bad.json").write_text(json.dumps(report))
    return cli("compare", tmp_path / "good.json", tmp_path / "bad.json")


@pytest.mark.parametrize(
    ("table", "key", "value"),
    [
        ("pairs", "cnps", 10**400),
        ("pairs", "cnps", []),
        ("pairs", "packets", None),
        ("pairs", "goodput_bps", float("nan")),
        ("pairs", "source", 7),
        ("hosts", "delay_ns", "x"),
        ("findings", "caused_by", []),
        ("findings", "file", 7),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_value_of_the_wrong_kind_is_refused(cli, tmp_path, table, key, value):
    ran = _compare(cli, tmp_path, lambda report: report[table][0].update({key: value}))
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert "bad.json: the report holds a value of the wrong kind" in ran.err


def test_a_negative_rate_is_no_change(cli, tmp_path):
    """A capture whose clock was set back may give one."""
    ran = _compare(cli, tmp_path, lambda report: report["pairs"][0].update(goodput_bps=-1))
    assert ran.out.startswith("No difference found")


def test_a_report_past_the_limit_is_refused_unread(cli, tmp_path):
    (path := tmp_path / "huge.json").write_text('{"schema": 1, ')
    os.truncate(path, sides.MAX_REPORT_BYTES + 1)
    assert "a saved report may have 2 GiB" in cli("compare", path, path).err
