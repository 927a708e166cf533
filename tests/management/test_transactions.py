import json
import struct
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mad_packets as m
import packets
from mad_packets import MS, SECOND, US
from rdmascope.decode.decoded import Decoded
from rdmascope.facts.settings import Settings
from rdmascope.files.source import FileSource
from rdmascope.topics.management import counters, ledger, places, reassembly, tally
from rdmascope.topics.management.tracker import ManagementTracker, Scanned
from support import CONSTRUCTED, LAB, ROOT


@pytest.fixture
def listed(cli, tmp_path):
    def run(mads, *keys, options=()):
        rows = cli("mads", m.write(tmp_path, mads), "--json", *options).json["transactions"]
        return [tuple(row.get(key) for key in keys) for row in rows]

    return run


def ask(**options):
    return m.smp(m.GET, m.NODE_INFO, **options)


def answer(**options):
    return m.smp(0x81, m.NODE_INFO, **options)


LATER = (60 * SECOND, m.routed(0x09, m.SEND, 0x20))
FRAMES = ("request_frame", "response_frame", "outcome", "retries")


@pytest.mark.parametrize(
    "name", ["ibnetdiscover", "opensm_link_down", "opensm_sweep", "perfquery", "saquery", "smpquery"]
)
def test_every_request_of_the_lab_is_answered(cli, name):
    truth = json.loads((LAB / f"ib_{name}.truth.json").read_text())
    rows = cli("mads", LAB / f"ib_{name}.pcap", "--json").json["transactions"]
    assert [row["outcome"] for row in rows] == ["answered"] * truth["mads_sent"]
    assert set(m.findings(cli, LAB / f"ib_{name}.pcap")) - {"mad-error"} == ({"sm-trap"} if "down" in name else set())


def test_names_status_and_latency(listed):
    mads = [(0, m.sa(m.GET, m.PATH_RECORD)), (1234, m.sa(0x81, m.PATH_RECORD, status=0x300))]
    assert listed(mads, "class", "method", "attribute", "requester", "target", "status", "latency_ns") == [
        ("SubnAdm", "Get", "PathRecord", "LID 4", "LID 1", "no records", 1234)
    ]


def test_class_and_requester_tell_equal_ids_apart(listed):
    mads = [
        ask(requester=4),
        ask(requester=5),
        m.sa(m.GET, 0x11),
        answer(requester=4),
        m.sa(0x81, 0x11),
        answer(requester=5),
    ]
    assert listed(mads, "request_frame", "response_frame") == [(1, 4), (2, 6), (3, 5)]


def test_one_id_for_many_targets(listed):
    mads = [*(ask(target=lid) for lid in range(1, 201)), *(answer(target=lid) for lid in range(1, 201))]
    assert listed(mads, "response_frame") == [(frame,) for frame in range(201, 401)]


def test_a_response_may_have_another_attribute_and_source(listed):
    assert listed([m.sa(0x14, 0x3A), m.sa(0x94, m.PATH_RECORD, target=2)], *FRAMES) == [(1, 2, "answered", 0)]


def test_retries(listed):
    mads = [(0, ask()), (200 * MS, ask()), (201 * MS, answer()), (250 * MS, answer())]
    assert listed(mads, *FRAMES, "latency_ns") == [(1, 3, "answered", 1, 201 * MS)]


def test_a_retry_under_a_new_id(listed):
    mads = [(0, ask(tid=1)), (SECOND, ask(tid=2)), (2 * SECOND, ask(tid=3)), (2 * SECOND + US, answer(tid=3)), LATER]
    assert listed(mads, "outcome") == [("asked-again",), ("asked-again",), ("answered",), ("sent",)]


def test_the_ends_of_a_capture(listed):
    mads = [(0, answer(tid=1)), (1, ask(tid=2)), (2 * SECOND, ask(tid=3, target=9))]
    assert listed(mads, *FRAMES) == [
        (None, 1, "response-only", 0),
        (2, None, "unanswered", 0),
        (3, None, "capture-ended", 0),
    ]
    assert listed(mads, "outcome", options=["--timeout", "5s"])[1] == ("capture-ended",)


def test_a_response_captured_just_before_its_request(listed):
    assert listed([answer(), ask(), LATER], *FRAMES, "method")[0] == (2, 1, "answered", 0, "Get")


def test_traps_reports_and_baseboard_sends(listed):
    trap = m.smp(m.TRAP, m.NOTICE, m.notice(128, 4), tid=0)
    back = packets.infiniband(packets.mad(0x05, m.SEND, 0x20, modifier=1), 1, 4)
    mads = [
        trap,
        trap,
        m.smp(m.REPRESS, m.NOTICE, tid=0),
        m.sa(m.REPORT, 2),
        m.sa(0x86, 2),
        m.routed(5, m.SEND, 0x20),
        back,
    ]
    assert listed([(at * 5 * MS, mad) for at, mad in enumerate(mads)], *FRAMES) == [
        (1, 3, "answered", 1), (4, 5, "answered", 0), (6, 7, "answered", 0)
    ]  # fmt: skip


@pytest.mark.parametrize("wrap", [packets.roce, packets.roce_v1])
@pytest.mark.parametrize("hosts", [("192.0.2.1", "192.0.2.2"), ("fe80::1", "fe80::2")])
def test_on_ethernet(cli, tmp_path, wrap, hosts):
    hosts = hosts if wrap is packets.roce or ":" in hosts[0] else tuple(f"::ffff:{host}" for host in hosts)
    path = tmp_path / "roce.pcap"
    path.write_bytes(packets.pcap([wrap(packets.mad(4, 1, 1), *hosts), wrap(packets.mad(4, 0x81, 1), *hosts[::-1])]))
    (row,) = cli("mads", path, "--json").json["transactions"]
    assert [row["requester"], row["target"], row["response_frame"]] == [*(h.removeprefix("::ffff:") for h in hosts), 2]


def test_cm_messages_are_left_to_connections(cli):
    assert cli("mads", LAB / "rping_v4.pcap").lines == [
        "No management transactions.", "Not listed: 5 CM messages. See `rdmascope connections`."
    ]  # fmt: skip


@pytest.mark.parametrize("delay_ns", [0, 3 * US, 45 * US])
@pytest.mark.parametrize(
    "path",
    [LAB / "ib_opensm_link_down.pcap", LAB / "ib_perfquery.pcap", CONSTRUCTED / "directed_route_times_out.pcap"],
    ids=lambda path: path.stem,
)
def test_a_capture_that_doubles_every_packet(cli, tmp_path, path, delay_ns):
    _, records = packets.read_pcap(path.read_bytes())
    copies = [(at - records[0][0] + delay, raw[16:]) for at, raw, _ in records for delay in (0, delay_ns)]
    doubled = m.write(tmp_path, sorted(copies, key=lambda pair: pair[0]))

    def seen(capture):
        report = cli("mads", capture, "--json").json
        counts = {code: finding["count"] for code, finding in m.findings(cli, capture).items()}
        return [(row["outcome"], row["retries"]) for row in report["transactions"]], report["port_counters"], counts

    assert seen(doubled) == seen(path)


PATHS = [m.path_record(lid) for lid in range(1, 12)]  # four segments


def dlids(records):
    return [record.get("pathrecord.dlid") for record in records]


@settings(max_examples=20)
@given(order=st.lists(st.integers(0, 3), max_size=6), shuffled=st.permutations(range(4)))
def test_a_table_in_any_order_with_repeats(listed, order, shuffled):
    parts, ack = m.table(m.PATH_RECORD, PATHS, 64), m.sa(m.GET_TABLE, m.PATH_RECORD, header=m.rmpp(m.ACK, 0, 1, 9))
    mads = [m.sa(m.GET_TABLE, m.PATH_RECORD), *(mad for at in [*order, *shuffled] for mad in (parts[at], ack))]
    timed = [(at * 5 * MS, mad) for at, mad in enumerate(mads)]
    ((*ending, transfer, records),) = listed(timed, *FRAMES, "rmpp", "records", options=["--records"])
    assert ending == [1, 2, "answered", 0]
    assert transfer == {"segments": 4, "expected_segments": 4, "bytes": 11 * 64, "records": 11}
    assert dlids(records) == list(range(1, 12))


def test_a_transfer_that_ends_early_shows_what_it_has(cli, tmp_path, listed):
    request, parts = m.sa(m.GET_TABLE, m.PATH_RECORD), m.table(m.PATH_RECORD, PATHS, 64)
    ((outcome, records),) = listed([request, parts[0], parts[2]], "outcome", "records", options=["--records"])
    assert (outcome, dlids(records)) == ("incomplete", [1, 2, 3, None, 8, 9, None])
    path = m.write(tmp_path, [request, parts[0], m.sa(m.GET_TABLE, m.PATH_RECORD, header=m.rmpp(m.ABORT, status=118))])
    assert cli("mads", path).lines[1].endswith("RMPP ABORT: total time too long, incomplete: 1 of 4 segments")
    assert "total time too long" in m.findings(cli, path)["mad-error"]["summary"]


def test_a_vendors_transfer(listed):
    data = bytes(range(250)) * 2
    mads = [m.routed(0x33, m.SEND, 0x50, head + b"\0\0\x14\5" + piece) for head, piece in m.segments(data, 216, 4)]
    assert listed(mads, "outcome", "records", options=["--records"]) == [("sent", [{"mad.data": data.hex()}])]


def counters_at(symbol_errors, port=7, **options):
    return m.routed(m.PERF, 0x81, m.PORT_COUNTERS, bytes(40) + struct.pack(">xB2xH", port, symbol_errors), **options)


def test_the_labs_counters_are_perfquerys(cli):
    rows = cli("mads", LAB / "ib_perfquery.pcap", "--json").json["port_counters"]
    assert [rows[0][key] for key in ("lid", "port", "counter", "first", "last")] == [2, 7, "SymbolErrorCounter", 42, 0]
    assert [row["first"] for row in rows if row["counter"] == "PortXmitData"] == [7272, 7416]


def test_counters_rise_across_a_clear_and_saturate(cli, tmp_path):
    mads = [counters_at(value, tid=tid) for tid, value in enumerate((10, 15, 2, 65535))]
    mads += [counters_at(0, port=8, tid=9), counters_at(5, port=9, tid=10, status=0x1C)]
    path = m.write(tmp_path, mads)
    (row,) = cli("mads", path, "--json").json["port_counters"]
    assert (row["readings"], row["rise"], row["saturated"]) == (4, 5 + 65535, True)
    assert cli("mads", path, "--summary").lines[-1].endswith("rising, saturated")


def test_limits_are_stated_when_they_are_passed(cli, tmp_path, monkeypatch, listed):
    monkeypatch.setattr(ledger, "WINDOW", 3)
    monkeypatch.setattr(counters, "MAX_PORTS", 2)
    monkeypatch.setattr(reassembly, "MAX_BYTES", 300)
    mads = [ask(tid=99, target=9), *(counters_at(1, port=tid, tid=tid) for tid in range(5)), LATER]
    assert listed(mads, "outcome")[0] == ("forgotten",)
    warnings = cli("mads", m.write(tmp_path, mads), "--records").err
    assert "too many ports" in warnings
    assert "some records are left out" in warnings
    assert m.findings(cli, m.write(tmp_path, mads))["mad-unanswered"]["confidence"] == "cannot-tell"


def test_counts_stay_exact_past_the_limits_on_names(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(places, "MAX_PLACES", 4)
    monkeypatch.setattr(tally, "MAX_KINDS", 2)
    monkeypatch.setattr(tally, "MAX_GROUPS", 3)
    pairs = [(lid, method) for lid in range(10, 20) for method in (m.GET, 0x81)]
    path = m.write(tmp_path, [m.smp(method, lid, target=lid, status=0x1C * (method > 1)) for lid, method in pairs])
    ran = cli("mads", path, "--json")
    assert [row["target"] for row in ran.json["transactions"]] == ["LID 10", "LID 11", "LID 12", *["unknown"] * 7]
    assert [(row["class"], row["errors"]) for row in ran.json["summary"]] == [("Subn", 1), ("Subn", 1), ("other", 8)]
    assert "shown as unknown" in ran.err
    assert m.findings(cli, path)["mad-error"]["count"] == 10


def test_more_transactions_than_the_ring_holds(cli, tmp_path):
    pair = packets.pcap([ask(), answer()], 247)
    count, size = 140_000, (len(pair) - 24) // 2
    raw = bytearray(pair + pair[24:] * (count - 1))
    for index in range(2 * count):
        struct.pack_into(">I", raw, 24 + index * size + 16 + 28 + 12, index // 2)
    (path := tmp_path / "many.pcap").write_bytes(raw)
    (row,) = cli("mads", path, "--failed", "--json").json["summary"]
    assert (row["transactions"], row["answered"], row["retries"], row["median_latency_ns"]) == (
        count,
        count,
        0,
        100 * US,
    )


@settings(max_examples=10)
@given(size=st.integers(1, 200), window=st.sampled_from([5, 1000]))
def test_results_do_not_depend_on_batches_or_on_looking_early(monkeypatch, size, window):
    monkeypatch.setattr(ledger, "WINDOW", window)
    monkeypatch.setattr(ledger, "STEP", 50)

    def results(rows):
        tracker = ManagementTracker(Settings())
        for batch in FileSource([LAB / "ib_opensm_link_down.pcap", LAB / "ib_perfquery.pcap"]).batches():
            for first in range(0, len(batch), rows):
                tracker.follow(Scanned(Decoded(batch.take(range(first, min(first + rows, len(batch)))))))
        early = tracker.summary(), tracker.topology()
        tracker.finish()
        assert early == (tracker.summary(), tracker.topology())
        return early, tracker.counters.to_list(), tracker.traps.groups

    assert results(size * 3) == results(10**6)


def test_damage_loses_nothing_before_it(cli, tmp_path):
    path = m.write(tmp_path, [ask(), answer()])
    path.write_bytes(path.read_bytes() + b"\xff" * 400)
    ran = cli("mads", path, "--json")
    assert (ran.status, len(json.loads(ran.out)["transactions"])) == (2, 1)
    assert (cli("mads", tmp_path / "absent").status, cli("topology", tmp_path / "absent").out) == (2, "")


def test_the_kernels_give_the_same_uncompiled(cli):
    words = ["mads", *(LAB / f"ib_{name}.pcap" for name in ("perfquery", "saquery", "smpquery")), "--json"]
    plain = subprocess.run([sys.executable, ROOT / "tests/uncompiled.py", *words], capture_output=True, check=True)
    assert json.loads(plain.stdout) == cli(*words).json
