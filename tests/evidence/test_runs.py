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


def test_lines_that_no_capture_shows_stay_one_finding(cli, tmp_path):
    (log := tmp_path / "log").write_text(failed(1, 2) + failed(3, 2))
    found = faults(cli("job", *(LAB / f"retry_exceeded.{side}.pcap" for side in "ab"), "--json", "--with", log).json)
    silent = {bool(it["connection"]): it for it in found if it["code"] == "peer-silent"}
    assert [[line["line"] for line in silent[is_captured]["evidence"]] for is_captured in (True, False)] == [
        [1],
        [1, 2],
    ]
    assert silent[True]["culprit"] == silent[False]["culprit"] == "192.0.2.2"
