import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import rdmascope
from evidence.test_logs import failed
from rdmascope.analysis import dns
from rdmascope.cluster import runners
from support import CAPTURES, LAB

ZONE = {"192.0.2.1": "one.example.org", "192.0.2.2": "two\x1b[2J.example.org", "2001:db8::1": "six.example.org"}


@pytest.fixture
def asked(monkeypatch):
    """The queries that a mock resolver got."""
    queries = []

    def answer(address):
        queries.append(address)
        if address not in ZONE:
            raise socket.herror(1, "Unknown host")
        return ZONE[address], [], [address]

    monkeypatch.setattr(socket, "gethostbyaddr", answer)
    monkeypatch.setattr(dns, "_answers", {})
    monkeypatch.setattr(runners, "ProcessPoolExecutor", ThreadPoolExecutor)  # another process would lack the mock
    return queries


def hosts(report):
    return {end["address"]: end["host"] for row in report["connections"] for end in row["ends"]}


def test_nothing_is_asked_without_the_option(cli, asked):
    found = cli("analyze", LAB / "write_loss.a.pcap", "--json", "--with", CAPTURES / "logs/slurm-42.out").json
    assert set(hosts(found).values()) == {None} and not asked


@pytest.mark.parametrize("capture", ["lab/write_loss.a.pcap", "iwarp/read_loss.a.pcap", "sflow/sflow_clean.pcap.gz"])
def test_the_ends_of_rdma_are_named(cli, asked, capture):
    ran = cli("analyze", CAPTURES / capture, "--dns", "--all")
    assert "one" in ran.out and "two\\x1b[2J" in ran.out and "\x1b" not in ran.out
    assert sorted(asked) == ["192.0.2.1", "192.0.2.2"]  # not the sFlow agent, and each once


def test_a_file_comes_first_and_an_address_may_have_no_name(cli, asked, tmp_path):
    (listed := tmp_path / "hosts").write_text("192.0.2.2 beta\n")
    found = cli("analyze", LAB / "write_loss.a.pcap", "--json", "--dns", "--with", listed).json
    assert hosts(found) == {"192.0.2.1": "one", "192.0.2.2": "beta"} and asked == ["192.0.2.1"]
    found = rdmascope.open(LAB / "rping_v6.pcap").analyze(evidence="dns:").to_dict()
    assert hosts(found) == {"2001:db8::1": "six", "2001:db8::2": None}


def test_the_peer_in_a_log_and_the_hosts_of_a_job_are_named(cli, asked, tmp_path):
    (log := tmp_path / "log").write_text(failed(3, 1) + failed(4, 1))
    assert "towards one (192.0.2.1)" in cli("analyze", "--json", "--dns", "--with", log).json["findings"][0]["summary"]
    assert "one (192.0.2.1)" in cli("job", LAB / "write_loss.a.pcap", "--json", "--dns").json["findings"][0]["summary"]


def test_a_resolver_that_never_answers_does_not_hold_up_the_report(cli, asked, monkeypatch):
    over = threading.Event()
    monkeypatch.setattr(socket, "gethostbyaddr", lambda address: over.wait() and ("late",))
    monkeypatch.setattr(dns, "PATIENCE_SECONDS", 0.05)
    found = cli("analyze", LAB / "write_loss.a.pcap", "--json", "--dns").json
    over.set()
    assert set(hosts(found).values()) == {None}
