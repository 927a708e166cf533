"""The lab's timeouts, in a file that holds no times."""

import pytest

import packets as p
from analysed import report_of
from builders import Pcapng
from support import LAB


@pytest.mark.parametrize("name", ["write_tail_loss.a", "send_ack_loss.b", "write_ack_delayed.a", "read_tail_loss.a"])
def test_a_timeout_is_not_passed_off_as_another_fault(name):
    ng, (_, records) = Pcapng(), p.read_pcap((LAB / f"{name}.pcap").read_bytes())
    raw = ng.section() + ng.interface() + b"".join(ng.simple_packet(frame) for _, frame, _ in records)
    (warning,) = (found for found in report_of(raw).findings if found.severity == "warning")
    assert warning.confidence == "cannot-tell"
    assert "a timeout may be the cause" in warning.summary
