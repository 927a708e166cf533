"""Requests and replies on constructed connections."""

import struct
import subprocess
import sys
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import packets as p
from rdmascope.batch import Batch
from rdmascope.reading import Decoding, decode
from rdmascope.topics.calls import calls as tables
from rdmascope.topics.calls.log import CallLog
from support import LAB, ROOT, run
from upper.traffic import (
    READ,
    WRITE,
    Link,
    Wire,
    nfs3_io,
    nvme_command,
    nvme_completion,
    nvme_link,
    opaque,
    rpc_call,
    rpc_reply,
    rpc_transport,
    tcp_port,
    words,
)


def calls_in(packets, cuts=()):
    """Through the product's own path, in batches that end at `cuts`."""
    times, raws = zip(*packets, strict=True)
    whole = Batch.of(raws, time_ns=times)
    bounds = [0, *sorted(cuts), len(raws)]
    batches = [Batch(whole.data, whole.frames[a:b]) for a, b in pairwise(bounds) if a < b]
    with CallLog() as log:
        log.read(decode(batches, Decoding()))
        return [call for page in log.pages() for call in tables.records(page)]


def pick(calls, *keys):
    return [tuple(call[key] for key in keys) for call in calls]


def nfs_link(wire, **options):
    return Link(wire, **options).connect(tcp_port(20049))


def test_completions_out_of_order_find_their_commands_and_data():
    link = nvme_link(wire := Wire())
    # One key for all memory, as SPDK has it: only the address tells the commands apart.
    first = link.client.send(nvme_command(READ, 7, lba=2**40, size=8192, address=0x10000))
    second = link.client.send(nvme_command(WRITE, 8, nsid=3, size=2048, address=0x12000))
    link.server.write(0x500, 0x11000, bytes(4096))
    link.server.read(0x500, 0x12000, bytes(2048))
    link.server.write(0x500, 0x10000, bytes(4096))
    link.server.write(0x501, 0x10000, bytes(4096))
    replies = [link.server.send(nvme_completion(8, 0x281)), link.server.send(nvme_completion(7))]
    keys = "request_frame", "response_frame", "namespace", "lba", "status", "rdma_reads", "rdma_writes", "rdma_bytes"
    assert pick(calls_in(wire.packets), *keys) == [
        (first, replies[1], 1, 2**40, "success", 0, 2, 8192),
        (second, replies[0], 3, 0, "unrecovered read error", 1, 0, 2048),
    ]


def test_the_same_opcode_differs_between_the_admin_queue_and_the_others():
    wire = Wire()
    for queue in (0, 1):
        nvme_link(wire, queue).client.send(nvme_command(0x02, 1))
    assert pick(calls_in(wire.packets), "operation") == [("get_log_page",), ("read",)]


def test_resent_packets_are_not_second_calls_or_second_transfers():
    link = nvme_link(wire := Wire(), psn=0xFFFFFF)
    command = link.client.send(nvme_command(WRITE, 1))
    fetch = link.server.read(0x500, 0, bytes(4096))
    wire.put(p.bth(p.READ_REQUEST, link.client.qpn, link.server.psn - 2, p.reth(2048, 2048, 0x500)), False)
    reply = link.server.send(nvme_completion(1))
    wire.again(command, fetch, reply)
    assert pick(calls_in(wire.packets), "request_frame", "response_frame", "rdma_bytes") == [(command, reply, 4096)]


def test_a_command_lost_before_the_tap_counts_when_it_comes():
    link = nvme_link(wire := Wire())
    frames = [link.client.send(nvme_command(READ, cid), acked=False) for cid in (1, 2, 3)]
    wire.again(*frames[1:])
    del wire.packets[frames[1] - 1]
    assert pick(calls_in(wire.packets), "id") == [(1,), (3,), (2,)]


def test_a_corrupt_command_gives_way_to_its_resend():
    link = nvme_link(wire := Wire())
    link.client.send(nvme_command(READ, 1))
    frame = link.client.send(nvme_command(READ, 2))
    wire.again(frame)
    time, raw = wire.packets[frame - 1]
    wire.packets[frame - 1] = time, raw[:56] + b"\x99" + raw[57:]
    assert pick(calls_in(wire.packets), "id", "damaged") == [(1, False), (2, False)]


def test_a_reply_that_the_capture_missed_is_not_called_unanswered():
    link = nvme_link(wire := Wire())
    replies = []
    for cid in (1, 2, 3):
        link.client.send(nvme_command(READ, cid))
        replies.append(link.server.send(nvme_completion(cid)))
    link.client.send(nvme_command(READ, 4))
    del wire.packets[replies[1] - 1]
    assert [call["state"] for call in calls_in(wire.packets)] == [
        "answered", "reply-not-captured", "answered", "unanswered",
    ]  # fmt: skip


def test_the_ack_of_a_last_reply_shows_that_the_capture_missed_it():
    link = nvme_link(wire := Wire())
    for cid in (1, 2):
        link.client.send(nvme_command(READ, cid))
        reply = link.server.send(nvme_completion(cid))
    del wire.packets[reply - 1]
    assert pick(calls_in(wire.packets), "state") == [("answered",), ("reply-not-captured",)]


@pytest.mark.parametrize("make_link", [Link, nvme_link])
def test_one_direction_alone_lists_its_commands_without_judging_them(make_link):
    link = make_link(wire := Wire())
    for cid in range(4):
        link.client.send(nvme_command(READ, cid), acked=False)
    assert pick(calls_in(wire.packets), "state") == [("one-way",)] * 4


def test_past_4096_open_calls_the_oldest_says_that_it_was_dropped():
    link = nvme_link(wire := Wire())
    for cid in range(4097):
        link.client.send(nvme_command(READ, cid), acked=not cid)
    assert [call["state"] for call in calls_in(wire.packets)] == ["untracked"] + ["unanswered"] * 4096


def busy_queues(queues, psn=None):
    """Queues without a handshake that use the same command IDs in step. Returns the true pairs too."""
    wire = Wire()
    links, pairs = [Link(wire, number, psn=psn) for number in range(1, queues + 1)], []
    for _ in range(3):
        sent = [(link, cid, link.client.send(nvme_command(READ, cid))) for cid in (0, 1) for link in links]
        pairs += [(frame, link.server.send(nvme_completion(cid))) for link, cid, frame in reversed(sent)]
    return wire, sorted(pairs)


@given(st.integers(1, 6), st.sets(st.integers(1, 144)))
def test_queues_without_a_handshake_pair_wherever_batches_end(queues, cuts):
    wire, pairs = busy_queues(queues)
    calls = calls_in(wire.packets, {cut for cut in cuts if cut < len(wire.packets)})
    assert pick(calls, "request_frame", "response_frame") == pairs


@pytest.mark.parametrize(("between", "first_listed"), [(16_000, 0), (17_000, 1)])
def test_a_verdict_reaches_back_the_same_distance_wherever_batches_end(between, first_listed):
    link = Link(wire := Wire(step_ns=1))
    frames = [link.client.send(nvme_command(READ, 0))]
    wire.packets += [(wire.now, p.ethernet(0x88CC, b""))] * between
    frames += [link.client.send(nvme_command(READ, cid)) for cid in (1, 2)]
    for cuts in ((), range(100, between, 100)):
        assert [call["request_frame"] for call in calls_in(wire.packets, cuts)] == frames[first_listed:]


@given(st.sampled_from(["nvme_of.pcap", "nfs_rdma.pcap"]), st.randoms(use_true_random=True))
def test_a_tap_that_drops_and_doubles_packets_invents_nothing(name, chance):
    records = [(time, raw) for time, raw, _ in p.read_pcap((LAB / name).read_bytes())[1]]
    keys = "time_ns", "id", "latency_ns", "status_code", "rdma_bytes"
    truth = {time: rest for time, *rest in pick(calls_in(records), *keys)}
    kept = [record for record in records for _ in range(chance.choices((0, 1, 2), (1, 8, 1))[0])]
    seen = pick(calls_in(kept), *keys)
    assert len({call[0] for call in seen}) == len(seen) > 5
    for time, identifier, latency, status, moved in seen:
        assert identifier == truth[time][0]
        assert latency in (None, truth[time][1])
        assert status in (None, 0)
        assert moved <= truth[time][3]


def test_queues_that_cannot_be_told_apart_are_never_paired_wrongly():
    wire, pairs = busy_queues(3, psn=0)
    answered = [pair for pair in pick(calls_in(wire.packets), "request_frame", "response_frame") if pair[1]]
    assert set(answered) <= set(pairs)


def test_a_lone_queue_pairs_by_its_ids_where_acks_were_not_captured():
    link = Link(wire := Wire())
    for cid in range(5):
        link.client.send(nvme_command(READ, cid), acked=False)
        link.server.send(nvme_completion(cid), acked=False)
    assert pick(calls_in(wire.packets), "response_frame") == [(2,), (4,), (6,), (8,), (10,)]


def test_a_reused_qp_starts_afresh():
    wire = Wire()
    for _ in range(2):
        link = nvme_link(wire)
        link.client.send(nvme_command(READ, 1))
        link.server.send(nvme_completion(1))
        link.disconnect()
    Link(wire).connect(tcp_port(18515)).client.send(nvme_command(READ, 2))
    assert pick(calls_in(wire.packets), "id", "state") == [(1, "answered")] * 2


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (rpc_transport(5) + rpc_reply(5), "success"),
        (rpc_transport(5) + rpc_reply(5, words(70)), "NFS3ERR_STALE"),
        (rpc_transport(5) + rpc_reply(5, b"", accept=4), "garbage arguments"),
        (rpc_transport(5) + words(5, 1, 1, 1, 5), "authentication error"),
        (words(5, 1, 32, 4, 2), "bad chunk list"),
    ],
)
def test_rpc_statuses_are_in_words(reply, status):
    link = nfs_link(wire := Wire())
    link.client.send(rpc_transport(5) + rpc_call(5, 6, nfs3_io(2**33, 512)))
    link.server.send(reply)
    keys = "operation", "offset", "bytes", "credits", "status"
    assert pick(calls_in(wire.packets), *keys) == [("read", 2**33, 512, 32, status)]


def test_an_rpc_call_whose_lists_span_packets_is_reassembled():
    link = nfs_link(wire := Wire(), mtu=256)
    segments = [(0x900 + index, 256, index << 12) for index in range(24)]
    frame = link.client.send(rpc_transport(5, writes=[segments]) + rpc_call(5, 6, nfs3_io(0, 6144)))
    for key, length, address in segments:
        link.server.write(key, address, bytes(length))
    reply = link.server.send(rpc_transport(5, writes=[segments]) + rpc_reply(5, words(5)))
    keys = "request_frame", "response_frame", "operation", "rdma_bytes", "status"
    assert pick(calls_in(wire.packets), *keys) == [(frame, reply, "read", 6144, "NFS3ERR_IO")]


def test_a_call_and_a_reply_that_travel_in_chunks_are_read_there():
    link = nfs_link(wire := Wire())
    call, reply = rpc_call(5, 10, opaque(bytes(3000))), rpc_reply(5, words(63))
    link.client.send(rpc_transport(5, kind=1, reads=[(0, 0x900, len(call), 0x4000)], reply=[(0x901, 4096, 0x8000)]))
    link.server.read(0x900, 0x4000, call)
    link.server.write(0x901, 0x8000, reply)
    link.server.send(rpc_transport(5, kind=1, reply=[(0x901, len(reply), 0x8000)]))
    assert pick(calls_in(wire.packets), "operation", "status") == [("symlink", "NFS3ERR_NAMETOOLONG")]


@pytest.mark.parametrize(
    ("protection", "expected"), [(1, (512, "NFS3ERR_IO")), (2, (512, "NFS3ERR_IO")), (3, (None,) * 2)]
)
def test_kerberos_hides_only_what_it_encrypts(protection, expected):
    link = nfs_link(wire := Wire())
    wrapped = words(99, 1) if protection == 2 else b""
    credential = words(6) + opaque(words(1, 0, 1, protection) + opaque(b"ctx"))
    link.client.send(rpc_transport(5) + rpc_call(5, 7, wrapped + nfs3_io(0, 512), credential=credential))
    link.server.send(rpc_transport(5) + rpc_reply(5, wrapped + words(5)))
    assert pick(calls_in(wire.packets), "operation", "bytes", "status") == [("write", *expected)]


def test_a_callback_may_use_the_xid_of_an_open_call():
    link = nfs_link(wire := Wire())
    call = link.client.send(rpc_transport(5) + rpc_call(5, 0))
    callback = link.server.send(rpc_transport(5) + rpc_call(5, 1, program=0x40000000, version=1))
    answers = [end.send(rpc_transport(5) + rpc_reply(5, b"")) for end in (link.client, link.server)]
    assert pick(calls_in(wire.packets), "request_frame", "response_frame", "server") == [
        (call, answers[1], p.B),
        (callback, answers[0], p.A),
    ]


@given(st.sampled_from([4420, 20049]), st.lists(st.tuples(st.booleans(), st.integers(0, 150), st.binary(max_size=12))))
def test_damaged_messages_never_break_the_matcher(port, edits):
    link = Link(wire := Wire(), mtu=256).connect(tcp_port(port), struct.pack("<4H", 0, 1, 128, 127))
    chunks = rpc_transport(1, reads=[(0, 1, 8, 0)], writes=[[(2, 8, 0)] * 12], reply=[(3, 8, 0)])
    sound = nvme_command(READ, 1) if port == 4420 else chunks + rpc_call(1, 1, bytes(40), version=4)
    for from_client, at, junk in edits:
        (link.client if from_client else link.server).send(sound[:at] + junk + sound[at + len(junk) :] * (at % 3 > 0))
    frames = [call["request_frame"] for call in calls_in(wire.packets)]
    assert len(set(frames)) == len(frames) <= len(edits)


def test_slowest_first_and_percentiles(cli, tmp_path):
    link = nvme_link(wire := Wire(step_ns=0, hosts=("2001:db8::1", "2001:db8::2")))
    for cid in range(100):
        link.client.send(nvme_command(READ, cid))
        wire.now += (cid * 37 % 100 + 1) * 1000
        link.server.send(nvme_completion(cid, 6 * (cid == 3)))
    path = wire.save(tmp_path)
    report = cli("calls", path, "--json", "--slowest", "-c", 2).json
    assert pick(report["calls"], "latency_ns", "server") == [(100_000, "2001:db8::2"), (99_000, "2001:db8::2")]
    keys = "calls", "failed", "bytes", "p50_ns", "p90_ns", "p99_ns", "max_ns"
    assert pick(report["operations"], *keys) == [(100, 1, 409_600, 50_000, 90_000, 99_000, 100_000)]
    assert "12 us  internal error  cid=0x0003" in cli("calls", path, "--failed").lines[1]


def test_calls_before_a_damaged_record_are_reported(cli, tmp_path):
    link = Link(wire := Wire())
    for cid in range(3):
        link.client.send(nvme_command(READ, cid), acked=False)
    path = wire.save(tmp_path)
    path.write_bytes(path.read_bytes() + b"\xff" * 64)
    ran = cli("calls", path)
    assert (ran.status, ran.out.count("cid="), len(ran.err.splitlines())) == (2, 3, 1)


def test_a_capture_without_calls_says_what_to_try(cli):
    assert "--decode-as" in cli("calls", LAB / "send_bw.pcap").out
    assert cli("calls", LAB / "send_bw.pcap", "--json").json["calls"] == []


@pytest.mark.parametrize("name", ["nvme_of.pcap", "nfs_rdma.pcap", "no handshake"])
def test_uncompiled_kernels_give_the_same_calls(name, tmp_path):
    path = LAB / name if name.endswith("pcap") else busy_queues(2)[0].save(tmp_path)
    plain = subprocess.run([sys.executable, ROOT / "tests/uncompiled.py", "calls", path, "--json"], capture_output=True)
    assert (plain.stdout, plain.stderr) == (run("calls", path, "--json").stdout, b"")
