"""Times at the ends of their range give a result or one message, whatever the command."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import packets as p
from builders import Pcapng
from support import LAB

NG = Pcapng()
START = NG.section() + NG.interface(1, {9: b"\x09"})
NAMES = ("write_tail_loss.a", "read_tail_loss.a", "rnr_retry_exceeded", "write_ack_delayed.b", "nvme_of")
ticks = st.sampled_from([0, 2**62 - 1, 2**63 - 1, 2**63, 2**64 - 1]) | st.integers(0, 2**64 - 1)


@pytest.mark.parametrize("command", ["analyze --html page.html", "calls", "correlate sound"])
@settings(max_examples=12)
@given(name=st.sampled_from(NAMES), wild=st.lists(st.none() | ticks, min_size=2, max_size=9))
def test_no_command_fails_on_them(cli, tmp_path, monkeypatch, command, name, wild):
    monkeypatch.chdir(tmp_path)
    _, records = p.read_pcap((LAB / f"{name}.pcap").read_bytes())
    (tmp_path / "sound").write_bytes(START + b"".join(NG.packet(raw, time) for time, raw, _ in records))
    blocks = (NG.packet(raw, wild[at % len(wild)] or time) for at, (time, raw, _) in enumerate(records))
    (tmp_path / "wild").write_bytes(START + b"".join(blocks))
    ran = cli(*command.split(), "wild")
    assert ran.status == 0 or (ran.status == 2 and "its times are damaged" in ran.err)


def test_a_time_out_of_range_is_moved_to_the_limit_with_a_warning(cells):
    frame = p.roce(p.bth(p.SEND_ONLY, 9, 1))
    raw = START + NG.packet(frame, 2**62 + 5) + NG.packet(frame, 2**62 - 2)
    assert cells(raw, "frame.time_epoch", warning="after 2116") == [["4611686018.427387903"], ["4611686018.427387902"]]
