"""The text report on a screen of 80 by 24."""

import re

import pytest

import packets as p
from paced import Sender, timed_frames
from support import LAB

CAPTURES = ["write_4qp_loss.a", "retry_exceeded.a", "rnr_nak", "rping_v6", "nvme_of", "ucmatose_vlan51_pcp_cm_wrong"]


@pytest.fixture(autouse=True)
def narrow(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


@pytest.mark.parametrize("command", ["analyze", "connections", "connections -V", "priorities"])
@pytest.mark.parametrize("name", CAPTURES)
def test_only_what_is_to_be_copied_runs_over(cli, name, command):
    lines = cli(*command.split(), LAB / f"{name}.pcap").lines
    assert lines
    assert [line for line in lines if len(line) > 80 and "Filter: " not in line and not line.startswith(" " * 10)] == []


def test_the_main_finding_is_on_the_first_screen(cli):
    lines = cli("analyze", LAB / "write_4qp_loss.a.pcap").lines
    end = lines.index("", lines.index("") + 1)
    assert sum(-(-len(line) // 80) or 1 for line in lines[:end]) < 24
    assert re.search(r"the first at \d\d:\d\d:\d\d\.\d{3}", " ".join(lines[:end]))


def test_long_addresses_give_way_and_the_sorted_column_stays(cli, tmp_path):
    sender = Sender(source="2001:db8:aaaa:bbbb:cccc:dddd:eeee:1", destination="2001:db8:aaaa:bbbb:cccc:dddd:eeee:2")
    sender.write(32)
    sender.ack(5000)
    (path := tmp_path / "long.pcap").write_bytes(p.pcap(timed_frames(sender)))
    heading, row = cli("connections", path, "--sort", "messages").lines
    assert len(row) <= len(heading) <= 80
    assert "Messages" in heading
    assert re.search(r"eeee:1/101 .*eeee:2/100", row)


def test_the_worst_connection_is_the_same_in_the_finding_and_the_table(cli, tmp_path):
    senders = [Sender(qp=100 + 2 * at, psn=1000 * at) for at in range(8)]
    for at, sender in enumerate(senders):
        sender.wait("sender", at)
        for _ in range(1 if at == 5 else 3):  # the sixth loses the fewest packets, and the most time
            sender.write(4)
            sender.ack(syndrome=p.NAK, back=4)
            sender.wait("recovery", 900_000 if at == 5 else 10_000)
            sender.psn -= 4
            sender.write(4)
            sender.ack()
            sender.wait("sender", 5_000)
    (path := tmp_path / "eight.pcap").write_bytes(p.pcap(timed_frames(*senders)))
    lines = cli("analyze", path).lines
    assert "the worst is connection 6" in " ".join(lines)
    assert lines[lines.index("Worst of 8 with findings") + 2].split()[0] == "6"


@pytest.mark.parametrize(
    "command",
    [
        ("correlate", LAB / "write_4qp_loss.a.pcap", LAB / "write_4qp_loss.b.pcap"),
        ("compare", LAB / "write_4qp_loss.a.pcap", LAB / "rping_v6.pcap"),
        ("analyze", "--each", LAB / "write_4qp_loss.a.pcap", LAB / "rping_v6.pcap"),
        ("demo", "job"),
    ],
    ids=["correlate", "compare", "each", "job"],
)
def test_the_tables_of_several_captures_fit_too(cli, command):
    lines = cli(*command).lines
    assert len(lines) > 5
    to_copy = re.compile(r"Filter: |rdmascope |^ {10}|^ *\S+$")
    assert [line for line in lines if len(line) > 80 and not to_copy.search(line)] == []
