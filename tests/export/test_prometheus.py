import http.client
import json
import socket
import subprocess
import time
from collections import Counter
from itertools import pairwise

import pytest
from prometheus_client.parser import text_string_to_metric_families

import packets as p
from rdmascope.analysis.figures import MOST_HOSTS
from rdmascope.analysis.monitor import Monitor
from rdmascope.facts.settings import Settings
from rdmascope.files.source import FileSource
from rdmascope.reading import Decoding
from support import COMMAND, LAB

LOSS = LAB / "write_loss.a.pcap"
DROPPED = len(json.loads((LAB / "write_loss.truth.json").read_text())["wire"]["injected"])


def samples(text):
    found = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    assert text.endswith("\n") and all(sample.timestamp is None for sample in found)  # node_exporter refuses those
    values = {(one.name.removeprefix("rdmascope_"), *sorted(one.labels.values())): one.value for one in found}
    assert len(values) == len(found)
    return values


@pytest.mark.parametrize(("words", "ending"), [(["analyze"], ""), (["top", "-r"], "_total")])
def test_the_file_has_the_findings_and_each_hosts_figures(cli, tmp_path, words, ending):
    assert cli(*words, LOSS, "--prometheus", tmp_path / "a.prom").status == 0
    values, report = samples((tmp_path / "a.prom").read_text()), cli("analyze", LOSS, "--json").json
    receiver, sender = (
        cli("dump", LOSS, "-Y", "aeth.syndrome.opcode == NAK", "-e", "ip.src", "-e", "ip.dst").lines[0].split()
    )
    assert values[f"findings{ending}", "packet-loss", "warning"] == values[f"sent_naks{ending}", receiver] == DROPPED
    assert values[f"findings{ending}", "error", "peer-silent"] == 0
    for name in ("payload_bytes", "retransmitted_packets"):
        assert values[f"sent_{name}{ending}", sender] == report["totals"][name]
    assert (f"capture_dropped_packets{ending}",) not in values  # pcap does not say


def test_job_counts_once_what_both_taps_saw(cli, tmp_path):
    assert cli("job", LOSS, LAB / "write_loss.b.pcap", "--prometheus", tmp_path / "a.prom").status == 0
    values, totals = samples((tmp_path / "a.prom").read_text()), cli("analyze", LOSS, "--json").json["totals"]
    assert (values["sent_payload_bytes", p.A], values["sent_naks", p.B]) == (totals["payload_bytes"], DROPPED)
    assert (values["findings", "packet-loss", "warning"], values["job_hosts",]) == (DROPPED, 2)


def test_the_series_are_bounded_and_the_sums_exact(cli, tmp_path):
    packets = [p.roce(p.bth(p.SEND_ONLY, 9 + n, 1, payload=bytes(8)), f"10.0.{n >> 8}.{n & 255}") for n in range(600)]
    (tmp_path / "in").write_bytes(p.pcap(packets))
    cli("analyze", tmp_path / "in", "--prometheus", tmp_path / "a.prom")
    sent = [n for key, n in samples((tmp_path / "a.prom").read_text()).items() if key[0] == "sent_payload_bytes"]
    assert (len(sent), sum(sent)) == (MOST_HOSTS + 1, 600 * 8)


def test_a_file_of_ours_is_replaced_whole_and_another_is_not(cli, tmp_path):
    out, other = tmp_path / "a.prom", tmp_path / "b.prom"
    cli("analyze", LOSS, "--prometheus", out)
    before = out.read_text()
    with out.open() as reader:
        assert cli("analyze", LAB / "write_bw.pcap", "--prometheus", out).status == 0
        assert reader.read() == before != out.read_text()
    other.write_text("node_mine 1\n")
    for name, message in (
        (other, "exists"),
        (LOSS, "is the input"),
        (tmp_path / "no/a", "cannot write"),
        ("-", "name"),
    ):
        ran = cli("analyze", LOSS, "--prometheus", name)
        assert (ran.status, ran.out) == (2, "") and message in ran.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.prom", "b.prom"]


def test_counters_only_rise_and_outlive_their_connections():
    watcher, looks = Monitor(Settings(), Decoding(), 10**9), []
    for turn in range(3):
        for batch in FileSource([LOSS], 16384).batches():
            batch.frames["number"] = range(watcher.packets + 1, watcher.packets + 1 + len(batch))
            batch.frames["time_ns"] += turn * 10**11
            watcher.feed(batch)
            looks.append(watcher.look(watcher.latest_ns))
        looks += [watcher.look(watcher.latest_ns + late * 10**10) for late in (1, 2)]
    findings = [Counter(look.figures.findings) for look in looks]
    assert all(not earlier - later for earlier, later in pairwise(findings))
    assert (findings[-1]["packet-loss", "warning"], looks[-1].connections) == (3 * DROPPED, 0)


def test_top_serves_on_loopback_while_it_reads():
    command = [*COMMAND, "top", "-r", "-", "--interval", "20ms", "--listen", "0"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as top:
        url = top.stderr.readline().decode().split()[-1]
        assert url.startswith("http://127.0.0.1:")
        top.stdin.write(LOSS.read_bytes())
        top.stdin.flush()
        for _ in range(500):
            server = http.client.HTTPConnection(url.split("/")[2], timeout=30)
            server.request("GET", "/metrics")
            text = server.getresponse().read().decode() or "\n"
            if (episodes := samples(text).get(("findings_total", "packet-loss", "warning"))) == DROPPED:
                break
            time.sleep(0.02)
        top.stdin.close()
        assert (episodes, top.wait(30), top.stderr.read()) == (DROPPED, 0, b"")


def test_a_port_that_is_taken_or_misspelt_gets_one_message(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = cli("top", "-r", LOSS, "--listen", taken.getsockname()[1])
    assert (ran.status, ran.err.count("\n")) == (2, 1) and "in use" in ran.err
    assert "brackets" in cli("top", "-r", LOSS, "--listen", "::1").err
    assert "over 65535" in cli("top", "-r", LOSS, "--listen", "70000").err
