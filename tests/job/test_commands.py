import json
import shlex
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor

import pytest

import rdmascope
from rdmascope.cluster import runners
from support import LAB, ROOT


def test_the_evidence_command_shows_the_input_and_the_late_send(cli, modelled):
    model = modelled("a folder", fault="late")
    (shown,) = [line.partition("See:")[2] for line in cli("job", model.folder).lines if "See:" in line]
    rows = cli(*shlex.split(shown)[1:], "-e", "frame.time_relative", "-e", "ip.src", "-e", "ip.dst").lines
    (came, _, receiver), (left, sender, _) = (row.split("\t") for row in rows[:2])
    assert receiver == sender == model.late
    assert float(left) - float(came) == pytest.approx(600e-6, rel=0.15)


@pytest.mark.parametrize(
    ("fault", "part"),
    [
        ("late", "nvidia-smi"),
        ("hang", "rdma resource show qp"),
        ("slow-link", "ports/*/rate"),
        ("bad-cable", "ethtool -S"),
        ("bad-path", "traceroute"),
    ],
)
def test_advice_ends_with_a_command_to_paste(cli, modelled, fault, part):
    folder = modelled(hosts=5, iterations=9, lanes=4, fault=fault, runs_on=True).folder
    finding = cli("job", folder, "--json", "--threads", "1").json["findings"][0]
    command = finding["advice"].rpartition(": ")[2]
    assert part in command
    assert not {"DEVICE", "PID", "DESTINATION"} & {*command.split()}
    subprocess.run(["bash", "-n", "-c", command], check=True)
    assert any(line.endswith(command) for line in cli("job", folder, "--threads", "1").lines)


@pytest.mark.parametrize(("threads", "pools"), [(1, []), (3, [(3, 1)]), (9, [(4, 2)])])
def test_the_workers_share_the_threads(cli, modelled, monkeypatch, threads, pools):
    def pool(processes, **how):
        started.append((processes, *how["initargs"]))
        return ProcessPoolExecutor(processes, **how)

    model, started = modelled(hosts=4, fault="late"), []
    monkeypatch.setattr(runners, "_processes", len)
    monkeypatch.setattr(runners, "ProcessPoolExecutor", pool)
    assert cli("job", model.folder, "--threads", threads).lines[0].startswith(f"Warning: {model.late} sends")
    assert started == pools


def test_threads_do_not_go_with_a_cluster(cli):
    done = cli("compare", LAB / "write_bw.pcap", LAB / "write_bw.pcap", "--threads", "2", "--cluster", "local")
    assert (done.status, "--threads does not go with --cluster" in done.err) == (2, True)


def test_python_gives_the_json_in_any_order_of_files(cli, modelled):
    model = modelled(hosts=4, fault="late")
    printed = cli("job", *model.files, "--json").json
    assert json.loads(json.dumps(rdmascope.job(model.folder).to_dict())) == printed
    assert rdmascope.job([*model.files[::-1], model.folder]).findings == printed["findings"]
    assert cli("job", model.folder, "--fail-on", "warning").status == 1
    assert cli("job", model.folder, "--fail-on", "warning", "--set", "straggler.share=50%").status == 0


def test_an_unreadable_file_is_named_and_the_rest_are_judged(cli, modelled):
    model = modelled(hosts=4, fault="late")
    (model.folder / "broken.pcap").write_bytes(b"\x00\x01 not a capture" * 9)
    (model.folder / "slurm.out").write_text("step 1\n")
    done = cli("job", model.folder)
    assert done.status == 2
    assert done.lines[0].startswith(f"Warning in what could be read: {model.late} sends")
    assert "broken.pcap" in done.err
    assert "passed over 1 file" in done.err
    with pytest.raises(rdmascope.PartialReadError, match=r"broken\.pcap") as raised:
        rdmascope.job(model.folder)
    assert raised.value.partial.findings[0]["culprit"] == model.late


def test_unrelated_traffic_is_no_job(cli):
    report = cli("job", LAB / "nvme_of.pcap", LAB / "rping_v6.pcap", LAB / "ib_saquery.pcap", "--json").json
    assert report["verdict"].startswith("Cannot tell if a host is late")
    assert {job["pattern"] for job in report["jobs"]} == {"other"}


def test_the_pages_hold_the_culprit_and_escape_names(cli, modelled, tmp_path):
    good, bad = modelled("good", hosts=4), modelled("<script>", hosts=4, fault="late")
    assert cli("job", bad.folder, "--html", tmp_path / "job.html").status == 0
    assert cli("compare", good.folder, bad.folder, "--html", tmp_path / "compare.html").status == 0
    pages = [(tmp_path / name).read_text() for name in ("job.html", "compare.html")]
    assert all(bad.late in page and "/<script>" not in page and "/&lt;script&gt;" in page for page in pages)
    assert pages[0].count('<rect class="late"') >= 3


def test_a_page_never_replaces_a_capture_in_the_folder(cli, modelled):
    model = modelled(hosts=4)
    before = model.files[0].read_bytes()
    assert cli("job", model.folder, "--html", model.files[0], "--force").status == 2
    assert model.files[0].read_bytes() == before


def test_two_healthy_runs_do_not_differ(cli, modelled):
    one, other = modelled("one", hosts=4), modelled("other", hosts=4, iterations=11, lanes=2, trimmed=True)
    report = cli("compare", one.folder, other.folder, "--json", "--fail-on", "warning").json
    assert (report["changes"], report["findings"], report["gone"]) == ([], [], [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_report_compares_like_its_captures(cli, modelled, tmp_path, encoding):
    good, bad = modelled("good", hosts=4), modelled("bad", hosts=4, fault="late")
    (tmp_path / "good.json").write_text(cli("job", good.folder, "--json").out, encoding)
    report = cli("compare", tmp_path / "good.json", bad.folder, "--json").json
    assert [(one["code"], one["culprit"]) for one in report["findings"]] == [("straggler", bad.late)]
    first, second = report["changes"][:2]
    assert (first["source"], first["figure"], second["figure"]) == (bad.late, "delay_ns", "iteration_ns")
    assert second["after"] - second["before"] == pytest.approx(600_000, rel=0.15)
    assert rdmascope.compare(bad.folder, tmp_path / "good.json").verdict.startswith("Better")


def test_runs_on_other_hosts_are_compared_by_their_iterations(cli, modelled):
    good, bad = modelled("good", hosts=4), modelled("bad", seed=1, hosts=4, compute_ns=3_000_000)
    done = cli("compare", good.folder, bad.folder, "--fail-on", "warning")
    assert (done.status, done.lines[0].partition(" went")[0]) == (1, "Worse, with no new finding: iteration")


def test_a_report_of_the_first_release_compares_with_captures(cli):
    saved = ROOT / "tests/job/write_loss.report-0.1.json"
    same = cli("compare", saved, LAB / "write_loss.a.pcap", "--json").json
    assert [one["code"] for one in same["findings"] + same["gone"] if one["severity"] != "note"] == []
    assert same["changes"] == []
    assert "packet-loss" in [one["code"] for one in cli("compare", saved, LAB / "write_bw.pcap", "--json").json["gone"]]
    assert "packet loss" in cli("compare", LAB / "write_bw.pcap", saved).lines[0]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text[:900], "cut short"),
        (lambda text: text.replace('"schema": 1', '"schema": 9'), "schema 9"),
        (lambda text: text.replace('"directions"', '"ways"'), "lacks the key 'directions'"),
        (lambda text: text.replace('"warning"', "[]"), "wrong kind"),
        (lambda text: '{"schema": 1}', "no report"),
    ],
)
def test_a_bad_report_gets_one_message(cli, tmp_path, edit, cause):
    path = shutil.copy(ROOT / "tests/job/write_loss.report-0.1.json", tmp_path / "bad.json")
    path.write_text(edit(path.read_text()))
    done = cli("compare", path, LAB / "write_bw.pcap")
    assert (done.status, done.out, len(done.err.splitlines())) == (2, "", 1)
    assert cause in done.err


def test_the_demo_shows_a_straggler(cli):
    report = cli("demo", "job", "--json").json
    assert (report["findings"][0]["code"], report["findings"][0]["culprit"]) == ("straggler", "10.0.1.22")
