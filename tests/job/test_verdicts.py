"""What `job` says of modelled runs, against what the model put in."""

import pytest

from job.judging import faults, judged
from rdmascope.files.destination import Destination, Existing
from rdmascope.files.source import FileSource
from rdmascope.files.writer import CaptureWriter
from rdmascope.formats.encoders import Style
from rdmascope.runs.job import bursts
from support import shared

PATTERNS = ["ring", "tree", "all-to-all", "pipeline"]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_healthy_run_that_finished_has_its_pattern_and_no_fault(modelled, pattern):
    report = judged(modelled(pattern=pattern, hosts=7, iterations=7, runs_on=True).folder)
    assert faults(report) == []
    assert [(job["pattern"], len(job["hosts"]), job["iterations"]) for job in report["jobs"]] == [(pattern, 7, 7)]
    assert report["verdict"].startswith("No fault found: ")


@pytest.mark.parametrize("clear_to_send", [False, True])
def test_a_ring_runs_in_the_direction_of_its_data(modelled, clear_to_send):
    model = modelled(clear_to_send=clear_to_send)
    ((ring,),) = [job["rings"] for job in judged(model.folder)["jobs"]]
    start = ring.index(model.address(0))
    assert ring[start:] + ring[:start] == [model.address(host) for host in range(8)]


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("delay_ns", [600_000, 2_000_000, 6_000_000])  # under, at and over the time for computing
def test_a_late_host_is_named_with_its_delay(modelled, pattern, delay_ns):
    model = modelled(seed=delay_ns, pattern=pattern, hosts=7, iterations=8, fault="late", delay_ns=delay_ns)
    report = judged(model.folder)
    assert faults(report) == [("straggler", model.late)]
    assert report["findings"][0]["details"]["delay_ns"] == pytest.approx(delay_ns, rel=0.15)


@pytest.mark.parametrize(
    "how",
    [{"mirror": True}, {"tapped": 0.4}, {"holes": 0.02, "iterations": 12}, {"clear_to_send": True}, {"trimmed": True}],
    ids=str,
)
def test_a_late_host_is_named_however_it_was_captured(modelled, how):
    model = modelled(**{"fault": "late", "iterations": 8} | how)
    assert faults(judged(model.folder)) == [("straggler", model.late)]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_another_late_host_each_time_is_noise(modelled, pattern):
    assert faults(judged(modelled(pattern=pattern, iterations=12, fault="noise").folder)) == []


def test_hosts_that_wait_say_where_to_capture_next(modelled):
    model = modelled(fault="late", tapped=0.9, culprit_tapped=False)
    report = judged(model.folder)
    assert faults(report) == [("straggler", None)]
    assert report["capture_next"] == [model.late]


@pytest.mark.parametrize("how", [*({"pattern": pattern} for pattern in PATTERNS), {"clear_to_send": True}], ids=str)
def test_a_hang_names_who_owed_the_next_message(modelled, how):
    model = modelled(fault="hang", iterations=9, runs_on=True, **how)
    assert faults(judged(model.folder)) == [("job-stalled", model.late)]


def test_a_stall_takes_a_sign_that_the_capture_ran_on(modelled, tmp_path):
    model = modelled(fault="hang", iterations=9)
    assert faults(judged(model.folder)) == []
    (tmp_path / "ng").mkdir()
    for file in model.files:
        destination = Destination(str(tmp_path / "ng" / f"{file.name}ng"), [], Existing.REFUSE)
        with CaptureWriter(destination, style=Style(pcapng=True)) as writer:
            for batch in FileSource([file]).batches():
                writer.write(batch)
            writer.close(None, int(batch.frames["time_ns"][-1]) + 10**9)
    assert faults(judged(tmp_path / "ng")) == [("job-stalled", model.late)]


def test_a_slow_link_is_named_with_its_rate(modelled):
    model = modelled(fault="slow-link")
    report = judged(model.folder)
    assert faults(report) == [("slow-link", model.late)]
    assert report["findings"][0]["details"]["rate_bps"] == pytest.approx(25e9, rel=0.02)


def test_loss_that_follows_a_host_counts_once(modelled):
    model = modelled(fault="bad-cable", lanes=4)
    report = judged(model.folder)
    assert faults(report) == [("host-loss", model.late)]
    assert report["findings"][0]["count"] == model.messages["lost"].sum()


def test_loss_that_follows_ports_blames_no_host(modelled):
    model = modelled(fault="bad-path", lanes=4)
    report = judged(model.folder)
    assert faults(report) == [("path-loss", None)]
    lossy = {model.address(host) for host in model.messages["source"][model.messages["lost"]]}
    assert sorted(path["source"] for path in report["findings"][0]["details"]["paths"]) == sorted(lossy)


def test_a_long_capture_is_timed_by_its_last_part(modelled, monkeypatch):
    monkeypatch.setattr(bursts, "MAX_BURSTS", 4096)
    model = modelled(hosts=4, iterations=500, packets=1, fault="late")
    report = judged(model.folder)
    assert faults(report) == [("straggler", model.late)]
    assert 100 < report["jobs"][0]["iterations"] < 400


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ecmp_collision", [("path-collision", None)]),
        ("fleet_slow_rx", [("slow-link", "10.1.1.1"), ("pause-spreading", "10.1.1.1")]),
        ("incast", [("incast", "10.1.1.1")]),
        ("ring_slow_host", [("straggler", "10.1.0.1")]),
    ],
)
def test_a_simulated_fabric(name, expected):
    assert faults(judged(*shared("captures/fabric").glob(f"{name}.*.pcap.gz"))) == expected
