"""Values at the ends of their ranges, where C's integers and Python's part ways."""

import pytest

import packets as p
import stories
from analysed import report_of
from rdmascope.transports.bth import blocks, parking


def _ends(capture):
    (connection,) = report_of(capture).to_dict()["connections"]
    return [end["qpn"] for end in connection["ends"]]


@pytest.mark.parametrize("qpn", [0x1FFFF, 0x20000, 0xFFFFFE])
def test_a_qpn_keeps_all_24_bits(qpn):
    request, ack = p.bth(p.SEND_ONLY, qpn, 5, ack_request=True), p.bth(p.ACKNOWLEDGE, qpn - 1, 5, p.aeth())
    assert _ends(p.pcap([p.roce(request), p.roce(ack, p.B, p.A)])) == [qpn - 1, qpn]


def test_a_datagram_keeps_its_source_qpn():
    assert _ends(p.pcap([p.roce(p.bth(p.UD_SEND, 0xABCDEF, 5, p.deth(0xFEDCBA), bytes(8)))])) == [0xFEDCBA, 0xABCDEF]


def test_parking_changes_no_report(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_RECORDS", 8)
    captures = [stories.capture(plot) for plot in stories.plots()]
    plain = [report_of(capture).to_dict() for capture in captures]
    monkeypatch.setattr(parking, "FEWEST_LIVE", 0)
    assert [report_of(capture).to_dict() for capture in captures] == plain
