"""SMB2 calls over SMB Direct."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import shared, tshark_fields
from upper import smb
from upper.smb import CLOSE, CREATE, QUERY_INFO, READ, WRITE, chain, reply, request, send, smb_link
from upper.traffic import Wire

MINUTE = 60 * 10**9
PENDING = 0x103


def calls(cli, path, *keys):
    return [tuple(call[key] for key in keys) for call in cli("calls", path, "--json").json["calls"]]


def findings(cli, path):
    report = cli("analyze", path, "--json").json
    return {found["code"]: found for found in report["findings"] if found["code"].startswith(("call-", "upper-"))}


def left_after_a_minute(link):
    link.wire.now += MINUTE
    link.disconnect()
    return link.wire


def test_calls_and_fields_are_as_tshark_reads_them(cli, tmp_path):
    link = smb_link(wire := Wire())
    for message in (smb.read(4, 8192, 512), smb.write(5, 1 << 40, b"data"), request(CREATE, 1 << 33)):
        send(link.client, message)
    for message in (reply(CREATE, 1 << 33, 0xC0000034), reply(READ, 4), reply(WRITE, 5)):
        send(link.server, message)
    path = wire.save(tmp_path)
    pairs = tshark_fields(path, ["smb2.response_to", "frame.number", "smb2.msg_id"], "-Y", "smb2.flags.response == 1")
    assert calls(cli, path, "request_frame", "response_frame", "id") == sorted(tuple(map(int, row)) for row in pairs)
    assert calls(cli, path, "operation", "bytes", "offset", "status") == [
        ("read", 512, 8192, "success"), ("write", 4, 1 << 40, "success"), ("create", 0, None, "object name not found"),
    ]  # fmt: skip
    names = "cmd msg_id nt_status flags credit.charge credits.requested credits.granted chain_offset tid sesid"
    fields = [f"smb2.{name}" for name in names.split()]
    ours = cli("dump", path, "-Y", "smb2", *(word for field in fields for word in ("-e", field))).lines
    theirs = tshark_fields(path, fields, "-Y", "smb2")
    assert ours == ["\t".join(cell and str(int(cell, 0)) for cell in row) for row in theirs]


def test_rdma_transfers_belong_to_the_call_that_offered_the_memory(cli, tmp_path):
    link = smb_link(wire := Wire())
    send(link.client, smb.write(1, 0, regions=[(0x1000, 7, 2048), (0x9000, 8, 1024)]))
    send(link.client, smb.read(2, 0, 4096, regions=[(0x5000, 9, 4096)]))
    link.server.read(7, 0x1000, bytes(2048))
    link.server.write(9, 0x5000, bytes(4096))
    link.server.read(8, 0x9000, bytes(1024))
    send(link.server, reply(READ, 2))
    send(link.server, reply(WRITE, 1))
    moved = calls(cli, wire.save(tmp_path), "bytes", "rdma_reads", "rdma_writes", "rdma_bytes")
    assert moved == [(3072, 2, 0, 3072), (4096, 0, 1, 4096)]


@settings(max_examples=25)
@given(st.lists(st.integers(0, 900), min_size=1, max_size=5), st.integers(1, 170), st.sampled_from([256, 1024]))
def test_a_chain_is_read_however_it_is_cut(cli, tmp_path, sizes, eighths, mtu):
    link = smb_link(wire := Wire(), mtu=mtu)
    requests = chain(*(smb.write(mid, 77 * mid, bytes(size)) for mid, size in enumerate(sizes)))
    for fragment in smb.fragments(requests, 8 * eighths):
        link.client.send(fragment)
        link.client.send(smb.CREDITS_ONLY)
    send(link.server, chain(*(reply(WRITE, mid, size=size) for mid, size in enumerate(sizes))), 8 * eighths)
    expected = [(mid, size, 77 * mid, "success") for mid, size in enumerate(sizes)]
    assert calls(cli, wire.save(tmp_path), "id", "bytes", "offset", "status") == expected


def test_one_packet_may_answer_more_calls_than_the_capture_has_packets(cli, tmp_path):
    link = smb_link(wire := Wire(), mtu=4096)
    send(link.client, chain(*(request(CLOSE, mid, 0) for mid in range(60))), 4000)
    send(link.server, chain(*(reply(CLOSE, mid, size=0) for mid in range(60))), 4000)
    assert calls(cli, wire.save(tmp_path), "state") == [("answered",)] * 60


def test_file_data_that_looks_like_smb_is_no_call(cli, tmp_path):
    link = smb_link(wire := Wire())
    send(link.client, smb.write(1, 0, bytes(16) + request(CREATE, 9, 64) * 3), 128)
    assert calls(cli, wire.save(tmp_path), "id") == [(1,)]


def test_a_retransmission_is_no_second_call(cli, tmp_path):
    link = smb_link(wire := Wire())
    wire.again(*send(link.client, request(CREATE, 1)))
    wire.again(*send(link.server, reply(CREATE, 1)))
    report = cli("calls", wire.save(tmp_path), "--json").json
    assert (len(report["calls"]), report["unmatched_replies"]) == (1, 0)


def test_a_reply_that_was_stored_before_its_call_is_matched(cli, tmp_path):
    link = smb_link(wire := Wire())
    send(link.server, chain(reply(CREATE, 1), reply(CLOSE, 2)))
    send(link.client, chain(request(CREATE, 1), request(CLOSE, 2)))
    assert calls(cli, wire.save(tmp_path), "state", "latency_ns") == [("answered", 0)] * 2


def test_an_interim_reply_does_not_end_a_slow_write(cli, tmp_path):
    link = smb_link(wire := Wire())
    send(link.client, smb.write(1, 0, b"data"))
    send(link.server, reply(WRITE, 1, PENDING, put_off=True))
    wire.now += 2 * 10**9
    (final,) = send(link.server, reply(WRITE, 1, put_off=True))
    assert calls(cli, wire.save(tmp_path), "response_frame", "status") == [(final, "success")]
    assert findings(cli, wire.save(tmp_path))["call-slow"]["severity"] == "warning"


def test_waits_cancels_notices_and_ends_of_listings_are_healthy(cli, tmp_path):
    link = smb_link(Wire())
    for mid, command in enumerate((smb.CHANGE_NOTIFY, smb.CHANGE_NOTIFY, CREATE)):
        send(link.client, request(command, mid))
        send(link.server, reply(command, mid, PENDING, put_off=True))
    send(link.client, request(smb.CANCEL, 1))
    send(link.server, reply(smb.CHANGE_NOTIFY, 1, 0xC0000120, put_off=True))
    send(link.server, reply(smb.OPLOCK_BREAK, 2**64 - 1))
    send(link.client, request(smb.QUERY_DIRECTORY, 3))
    send(link.server, reply(smb.QUERY_DIRECTORY, 3, 0x80000006))
    path = left_after_a_minute(link).save(tmp_path)
    report = cli("calls", path, "--json").json
    assert (len(report["calls"]), report["unmatched_replies"], findings(cli, path)) == (4, 0, {})


def test_a_write_that_the_server_never_fetches(cli, tmp_path):
    link = smb_link(Wire())
    (frame,) = send(link.client, smb.write(1, 0, regions=[(0x1000, 7, 65536)]))
    link.server.send(smb.CREDITS_ONLY)
    finding = findings(cli, left_after_a_minute(link).save(tmp_path))["call-unanswered"]
    assert (finding["severity"], finding["frames"], finding["culprit"]) == ("error", [frame], link.wire.hosts[1])
    assert "never fetched its data" in finding["summary"]


@pytest.mark.parametrize(("status", "severity"), [(0xC000007F, "error"), (0xC0000203, "warning"), (0xC0000034, "note")])
def test_a_status_has_its_severity(cli, tmp_path, status, severity):
    link = smb_link(wire := Wire())
    send(link.client, request(CREATE, 1))
    send(link.server, reply(CREATE, 1, status))
    assert findings(cli, wire.save(tmp_path))["call-failed"]["severity"] == severity


@pytest.mark.parametrize("snaplen", [70, 100, 128, 200])
def test_a_reply_beyond_the_snap_length_is_not_missing(cli, tmp_path, snaplen):
    link = smb_link(Wire())
    send(link.client, request(CREATE, 1))
    send(link.client, request(QUERY_INFO, 2))
    send(link.server, chain(reply(CREATE, 1, size=88), reply(QUERY_INFO, 2)))
    path = left_after_a_minute(link).save(tmp_path, snaplen=snaplen)
    assert ("unanswered",) not in calls(cli, path, "state")
    assert {finding["severity"] for finding in findings(cli, path).values()} <= {"note"}


@pytest.mark.parametrize("form", [b"\xfd", b"\xfc"])
def test_encrypted_and_compressed_messages_are_told_and_not_paired(cli, tmp_path, form):
    link = smb_link(Wire())
    send(link.client, smb.read(1, 0, 4096))
    send(link.server, form + b"SMB" + bytes(3000))
    path = left_after_a_minute(link).save(tmp_path)
    assert calls(cli, path, "state") == [("reply-not-captured",)]
    assert "1 encrypted or compressed SMB2 message" in cli("calls", path).err
    assert "1 encrypted or compressed SMB2 message" in findings(cli, path)["upper-undecoded"]["summary"]


def test_a_capture_that_starts_in_mid_run(cli, tmp_path):
    link = smb_link(wire := Wire())
    opening = len(wire.packets)
    for mid in range(5):
        send(link.client, smb.read(mid, 0, 512))
        send(link.server, reply(READ, mid, size=528))
    assert calls(cli, wire.save(tmp_path, without=range(opening + 1)), "state") == [("answered",)] * 5


def test_a_real_session_over_iwarp(cli):
    """Its IDs run from 0 to 11. Frame 23 chains 4 to 6, and the third of their replies is in the second fragment."""
    path = shared("captures/iwarp-public/smbdirect-iwarp-wiki.pcap.gz")
    listed = calls(cli, path, "id", "request_frame", "response_frame")
    assert [mid for mid, _, answer in listed if answer] == list(range(12))
    assert listed[4:7] == [(4, 23, 24), (5, 23, 24), (6, 23, 25)]
    assert {finding["severity"] for finding in findings(cli, path).values()} == {"note"}
