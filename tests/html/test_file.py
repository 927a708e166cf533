"""The command's file, and what thinning keeps."""

import json
import random
import re
import subprocess
import sys

import pytest

import known_pages as known
import marked
import packets as p
from rdmascope.present.html import page as pages
from rdmascope.present.html import ranking
from rdmascope.transports.bth import traces
from sflow.agent import Agent, frame, write
from support import LAB, ROOT, run

LOSSY = LAB / "write_loss.a.pcap"


def charts(page, kind):
    return list(map(json.loads, re.findall(f'data-chart="{kind}"><script[^>]*>(.*?)</script>', page.read_text())))


def test_a_bad_output_is_refused_before_any_reading(cli, tmp_path):
    (capture := tmp_path / "in.pcap").write_bytes(LOSSY.read_bytes())
    (link := tmp_path / "link.html").symlink_to(capture)
    for args, message in (
        (["absent.pcap", "--html", tmp_path / "no/report.html"], "cannot write"),
        ([capture, "--html", link], "is the input"),
        (["--html", capture, LOSSY], "in.pcap exists"),
        ([capture, "--html", "-"], "name of a file"),
        ([capture, "--each", "--html", tmp_path / "out.html"], "does not go with --each"),
    ):
        ran = cli("analyze", *args)
        assert (ran.status, ran.out) == (2, "")
        assert message in ran.err
    assert capture.read_bytes() == LOSSY.read_bytes()


def test_a_damaged_pipe_still_gets_its_page(tmp_path):
    assert run("analyze", "-", "--html", tmp_path / "out.html", stdin=LOSSY.read_bytes() + b"\xff" * 64).returncode == 2
    assert "Reading stopped early" in (tmp_path / "out.html").read_text()


def test_the_uncompiled_kernel_makes_the_same_page(cli, tmp_path):
    cli("demo", "--html", tmp_path / "compiled.html")
    subprocess.run(
        [sys.executable, ROOT / "tests/uncompiled.py", "demo", "--html", tmp_path / "plain.html"], check=True
    )
    assert (tmp_path / "plain.html").read_text() == (tmp_path / "compiled.html").read_text()


def test_a_plain_analysis_loads_none_of_this():
    code = "import sys, rdmascope.cli as c; c.main(['demo']); sys.exit(any(name in sys.modules for name in sys.argv))"
    assert subprocess.run([sys.executable, "-c", code, "jinja2", "rdmascope.transports.bth.traces"]).returncode == 0


@pytest.mark.parametrize(("first", "pool_points"), [(1, 500), (2**24 - 1000, traces.POOL_POINTS)])
def test_one_loss_among_many_packets_survives_thinning(cli, tmp_path, monkeypatch, first, pool_points):
    monkeypatch.setattr(traces, "POOL_POINTS", pool_points)
    psns = [(first + step) % 2**24 for step in range(5000)]
    lost = [marked.forth(marked.send(psn)) for psn in psns[3001:3003]]
    frames = [*marked.sends(psns[:3001]), *lost, marked.back(marked.ack(psns[3001], p.NAK)), *marked.sends(psns[3001:])]
    (tmp_path / "in.pcap").write_bytes(p.pcap(frames))
    cli("analyze", tmp_path / "in.pcap", "--html", out := tmp_path / "out.html")
    (chart,), (rates,) = charts(out, "sequence"), charts(out, "throughput")
    points = [(chart["names"][kind], psn - first) for kind, psn in zip(chart["kinds"], chart["psns"], strict=True)]
    assert len(points) < min(len(frames) / 4, 2 * pool_points)
    assert [one for one in points if one[0] in ("nak", "resent")] == [("nak", 3001), ("resent", 3001), ("resent", 3002)]
    assert (points[0], points[-1]) == (("request", 0), ("ack", 4999))
    assert (sum(rates["new"]), sum(rates["resent"])) == (5000 * 64, 2 * 64)


def rows_of(page, section):
    """Each row of the section's last table, by heading."""
    table = re.search(f'<section id="{section}">(.*?)</section>', page.read_text(), re.DOTALL)[1].rpartition("<table")[
        2
    ]
    rows = [re.findall("<t[hd][ >].*?</t[hd]>", row) for row in table.split("<tr")[1:]]
    headings, *rows = [[re.sub("<.*?>", "", cell) for cell in row] for row in rows]
    return [dict(zip(headings, row, strict=True)) for row in rows]


def test_a_long_table_keeps_the_top_of_each_column(cli, tmp_path, monkeypatch):
    for name, value in {"MAX_ROWS": 10, "WORST_LISTED": 3, "ROWS_A_COLUMN": 1}.items():
        monkeypatch.setattr(ranking, name, value)
    options = [(p.A, p.B, {"lost": number < 40}) for number in range(100)]
    options[76], options[88] = (p.A, p.B, {"delay_ns": 90_000}), (p.A, p.B, {"marks": 2})
    cli("analyze", known.of_connections(tmp_path / "in.pcap", options), "--html", out := tmp_path / "out.html")
    rows = {row["Id"]: row for row in rows_of(out, "connections")}
    assert len(rows) < 40 and f"This is a selection: {len(rows)} of 100 connections" in out.read_text()
    assert rows["77"]["Latency, 99% within"] == "90 us"
    assert rows["89"]["CE marks"] == "2"


@pytest.mark.parametrize("seed", range(3))
def test_any_long_table_keeps_its_highest_figures(seed):
    numbers = random.Random(seed).sample(range(10**6), 3 * pages.MAX_ROWS)
    table = pages.grid({"Up": pages.figure, "Down": lambda number: pages.figure(-number)}, numbers)
    kept = {row.cells[0].value for row in table.rows}
    assert len(kept) <= pages.MAX_ROWS + 2 * pages.ROWS_A_COLUMN
    assert kept >= {*sorted(numbers)[: pages.ROWS_A_COLUMN], *sorted(numbers)[-pages.ROWS_A_COLUMN :]}


def test_signals_are_counted_by_priority(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(traces, "MAX_SIGNALS", 3)
    marks = [marked.mark(26, ecn=3)] * 3 + [marked.mark(26, pcp=5, ecn=3)] * 2
    frames = [frame for psn, mark in enumerate(marks) for frame in marked.sends([psn], mark)]
    (tmp_path / "in.pcap").write_bytes(p.pcap([*frames, marked.cnp()]))
    cli("analyze", tmp_path / "in.pcap", "--html", out := tmp_path / "out.html")
    rows = {(row["Signal"], row["Marked as"]): row for row in rows_of(out, "throughput")}
    assert {key: (row["Priority by default"], row["Packets"]) for key, row in rows.items()} == {
        ("CE", "DSCP 26"): ("3", "3"),
        ("CE", "PCP 5, DSCP 26"): ("5 or 3", "2"),
        ("CNP", "DSCP 48"): ("6", "1"),
    }
    assert "DSCP 26" in rows["CNP", "DSCP 48"]["Slows data marked as"]

    monkeypatch.setattr(traces, "MAX_SIGNALS", 1)
    cli("analyze", tmp_path / "in.pcap", "--html", out)
    assert [row["Packets"] for row in rows_of(out, "throughput") if row["Marked as"] == "other priorities"] == [
        "2",
        "1",
    ]


def test_the_page_splits_the_time_and_sums_each_host(cli, tmp_path):
    """Connection 2 waits 500 us of its 505 us for a retransmission."""
    cli("analyze", known.four_hosts(tmp_path / "in.pcap"), "--html", out := tmp_path / "out.html")
    row = re.search('<tr id="connection-2".*?</tr>', out.read_text())[0]
    shares = {part: float(share) for part, share in re.findall(r'<i class="(\w+)" style="flex:([\d.]+)', row)}
    assert shares["recovery"] > 0.98 and sum(shares.values()) == pytest.approx(1, abs=0.001)
    hosts = {row["Host"]: (row["Losses from it"], row["Losses to it"]) for row in rows_of(out, "hosts")}
    assert [hosts[host] for host in known.HOSTS] == [("2", "-"), ("-", "2"), ("1", "-"), ("-", "1")]


def test_counters_alone_get_a_page(cli, tmp_path):
    for name, errors in (("before", 5), ("after", 905)):
        (tmp_path / name).write_text(f"NIC statistics:\n     rx_crc_errors_phy: {errors}\n     rx_packets_phy: 7\n")
    cli("analyze", "--html", out := tmp_path / "out.html", "--with", tmp_path / "before", tmp_path / "after")
    assert [(row["Counter"], row["Rise"]) for row in rows_of(out, "counters")] == [("rx_crc_errors_phy", "900")]
    assert "after:2" in out.read_text() and 'id="capture"' not in out.read_text()


@pytest.mark.parametrize(("zone", "clock", "named"), [("UTC", "22:13", "UTC"), ("IST-5:30", "03:43", "IST (UTC+0530)")])
def test_times_are_those_of_the_terminal(tmp_path, monkeypatch, zone, clock, named):
    monkeypatch.setenv("TZ", zone)
    ran = run("analyze", known.four_hosts(tmp_path / "in.pcap"), "--html", out := tmp_path / "out.html")
    assert f"the first at {clock}:20.000".encode() in ran.stdout
    assert re.search(f'class="when">{clock}:20.000[0-9]+ {re.escape(named)}', out.read_text())


def test_the_figures_of_samples_are_scaled_as_in_the_terminal(cli, tmp_path):
    """Each sample of 1,000 bytes stands for 100 packets, and one datagram holds ten."""
    agent = Agent()
    datagrams = [frame(agent.datagram(*(agent.sample(write(psn, 1000)) for psn in range(10)))) for _ in range(3)]
    (tmp_path / "in.pcap").write_bytes(p.pcap([(at * 10**9, one) for at, one in enumerate(datagrams)]))
    ran = cli("analyze", tmp_path / "in.pcap", "--html", out := tmp_path / "out.html")
    (row,) = rows_of(out, "connections")
    assert (row["Payload, estimated"], row["Goodput, estimated"]) == ("3 MB", "12 Mb/s") and "12 Mb/s" in ran.out
    assert "<dt>Other packets</dt><dd>0</dd>" in out.read_text()
