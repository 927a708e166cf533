import packets as p
import rdmascope
from evidence.test_logs import failed, start
from support import CAPTURES, LAB

LOGS = CAPTURES / "logs"
TAPS = LAB / "write_loss.a.pcap", LAB / "write_loss.b.pcap"


def faults(document):
    return [it for it in document["findings"] if it["severity"] != "note"]


def test_job_judges_the_files_once_and_names_the_hosts(cli):
    files = [LOGS / name for name in ("slurm-42.out", "hosts", "alpha.before", "alpha.after")]
    found = cli("job", *TAPS, "--json", "--with", *files).json
    silent, loss = faults(found)
    assert (silent["code"], silent["culprit"]) == ("peer-silent", "192.0.2.13") and "gpu13" in found["verdict"]
    assert "alpha (192.0.2.1)" in loss["summary"] and "counted 2 sequence NAKs" in loss["summary"]
    assert [it["change"] for it in found["counters"]] == [2]
    assert rdmascope.job(TAPS, evidence=files).to_dict() == found


def test_compare_takes_them_for_the_bad_run(cli, tmp_path):
    (saved := tmp_path / "run.json").write_text(cli("job", LAB / "write_bw.pcap", "--json").out)
    for run in (LAB / "write_bw.pcap", saved):
        found = cli("compare", run, run, "--json", "--with", LOGS / "gpu13.before", LOGS / "gpu13.after").json
        assert [it["code"] for it in found["findings"]] == ["port-errors"] and not found["gone"]
        assert rdmascope.compare(run, run, evidence=[LOGS / "gpu13.before", LOGS / "gpu13.after"]).to_dict() == found


def test_a_line_is_tied_to_its_connection_as_in_analyze(cli, tmp_path):
    (log := tmp_path / "log").write_text(start(1, 2) + failed(1, 2))
    taps, good = [LAB / f"retry_exceeded.{side}.pcap" for side in "ab"], LAB / "write_bw.pcap"
    alone = faults(cli("analyze", taps[0], "--json", "--with", log).json)[0]
    for command in (["job", *taps], ["compare", good, taps[0]]):
        (silent,) = (it for it in faults(cli(*command, "--json", "--with", log).json) if it["code"] == "peer-silent")
        assert (silent["file"], silent["connection"]) == (str(taps[0]), alone["connection"])
        assert silent["evidence"] == [{"file": str(log), "line": 5}] and silent["summary"] == alone["summary"]
    assert silent in rdmascope.compare(good, taps[0], evidence=log).findings


def test_one_silent_host_is_one_finding_however_many_captures_show_it(cli, tmp_path):
    for host in (1, 3):
        requests = [p.roce(p.bth(p.SEND_ONLY, 20, psn, payload=bytes(8)), f"192.0.2.{host}") for psn in (1, 2, 2, 2, 2)]
        ack = p.roce(p.bth(p.ACKNOWLEDGE, 30, 1, p.aeth(0x1F, 1)), p.B, f"192.0.2.{host}")
        timed = [(0, requests[0]), (5000, ack), *((at * 2**29, one) for at, one in enumerate(requests[1:], 1))]
        (tmp_path / f"gpu{host}.pcap").write_bytes(p.pcap(timed))
    (log := tmp_path / "log").write_text(start(1, 2, 3) + failed(1, 2) + failed(3, 2))
    found = cli("job", *tmp_path.glob("*.pcap"), "--json", "--html", page := tmp_path / "page", "--with", log).json
    assert found["verdict"] == "Error: a silent peer at gpu2 (192.0.2.2)."
    silent = [it for it in found["findings"] if it["code"] == "peer-silent"]
    assert [(it["caused_by"], it["evidence"][0]["line"]) for it in silent] == [(None, 7), ("peer-silent", 8)]
    assert all(words in page.read_text() for words in ("A silent peer at gpu2 (192.0.2.2)", f"Line {log}:7"))


def test_compare_names_the_hosts_that_a_saved_report_names(cli, tmp_path):
    saved = cli("analyze", LAB / "retry_exceeded.a.pcap", "--json", "--with", LOGS / "hosts").out
    (bad := tmp_path / "bad.json").write_text(saved)
    verdict = cli("compare", LAB / "write_bw.pcap", bad, "--json").json["verdict"]
    assert "a silent peer at beta (192.0.2.2)" in verdict and "from alpha (192.0.2.1) to beta" in verdict


def test_lines_that_no_capture_shows_stay_one_finding(cli, tmp_path):
    (log := tmp_path / "log").write_text(failed(1, 2) + failed(3, 2))
    found = faults(cli("job", *(LAB / f"retry_exceeded.{side}.pcap" for side in "ab"), "--json", "--with", log).json)
    silent = {bool(it["connection"]): it for it in found if it["code"] == "peer-silent"}
    assert [[line["line"] for line in silent[is_captured]["evidence"]] for is_captured in (True, False)] == [
        [1],
        [1, 2],
    ]
    assert silent[True]["culprit"] == silent[False]["culprit"] == "192.0.2.2"
