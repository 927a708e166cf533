import rdmascope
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
