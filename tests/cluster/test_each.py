import json
import os
import shutil

import pytest

import packets as p
from rdmascope.cluster import runners
from rdmascope.runs.task import perform
from support import LAB

FILES = [LAB / f"{name}.pcap" for name in ("write_loss.a", "atomic_bw", "write_loss.b", "cm_reject")]
HOSTS = [f"10.0.0.{number}" for number in range(1, 13)]


def test_each_report_is_that_of_its_file_in_the_order_given(cli):
    reports = cli("analyze", "--each", *FILES, "--json").json["reports"]
    assert reports == [{"file": str(file), "error": None, **cli("analyze", file, "--json").json} for file in FILES]


def test_the_text_has_the_summary_above_the_reports(cli):
    ran = cli("analyze", "--each", *FILES, "--fail-on", "warning")
    assert (ran.status, ran.lines[0]) == (1, "Fleet: 4 files, 3 with faults.")
    assert all(f"== {file}\n{cli('analyze', file).out}" in ran.out for file in FILES)


def test_a_connection_seen_from_both_ends_counts_once(cli):
    totals = cli("analyze", "--each", FILES[0], FILES[2], "--json").json["fleet"]["totals"]
    assert (totals["connections"], totals["loss"]) == (1, 2)


def test_an_unreadable_file_does_not_stop_the_rest(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run").mkdir()
    (tmp_path / "run/a.pcap").write_bytes(b"")
    (tmp_path / "run/.hidden").write_bytes(b"")
    shutil.copy(FILES[0], tmp_path / "run/b.pcap")
    ran = cli("analyze", "--each", "run", "--json", "--fail-on", "note")
    bad, good = json.loads(ran.out)["reports"]
    assert (ran.status, ran.err) == (2, "rdmascope: run/a.pcap: the file is empty\n")
    assert bad == {"file": "run/a.pcap", "error": "run/a.pcap: the file is empty"}
    assert good["totals"]["naks"] == 2


def dying(task):
    return os._exit(1) if "atomic" in task.file else perform(task)


def test_a_file_that_kills_its_process_does_not_stop_the_rest(cli, monkeypatch):
    monkeypatch.setattr(runners, "perform", dying)
    ran = cli("analyze", "--each", *FILES, "--json")
    assert (ran.status, json.loads(ran.out)["fleet"]["unreadable"]) == (2, [str(FILES[1])])


def conversation(sender, receiver, qpn, syndrome):
    """Forty SENDs. With a syndrome, every fourth draws that NAK and is sent again."""
    for psn in range(qpn * 1000, qpn * 1000 + 40, 2):
        first, second = (p.roce(p.bth(p.SEND_ONLY, qpn, n, ack_request=True), sender, receiver) for n in (psn, psn + 1))
        if syndrome and psn % 4:
            yield from (first, second, p.roce(p.bth(p.ACKNOWLEDGE, qpn + 500, psn, p.aeth(syndrome)), receiver, sender))
        yield from (first, second, p.roce(p.bth(p.ACKNOWLEDGE, qpn + 500, psn + 1, p.aeth()), receiver, sender))


def ring(cli, folder, syndrome, extra=lambda host: []):
    """Each host sends to the next, and has a capture. `syndrome(sender, receiver)` says what goes wrong."""
    captures = {host: [] for host in HOSTS}
    for qpn, (sender, receiver) in enumerate(zip(HOSTS, HOSTS[1:] + HOSTS[:1], strict=True), 10):
        for host in (sender, receiver):
            captures[host] += conversation(sender, receiver, qpn, syndrome(sender, receiver))
    for host, frames in captures.items():
        (folder / f"{host}.pcap").write_bytes(p.pcap(frames + extra(host)))
    return cli("analyze", "--each", folder, "--json").json["fleet"]


def outliers(fleet):
    return [(row["host"], row["fault"], row["count"]) for row in fleet["outliers"]]


def test_the_host_that_loss_gathers_on_stands_out(cli, tmp_path):
    fleet = ring(cli, tmp_path, lambda *pair: p.NAK * (HOSTS[4] in pair))
    assert outliers(fleet) == [(HOSTS[4], "loss", 20)]
    assert (fleet["totals"]["connections"], fleet["totals"]["loss"]) == (12, 20)
    assert f"{HOSTS[4]} stands out" in cli("analyze", "--each", tmp_path).out


def test_loss_on_one_pair_names_the_pair_and_blames_neither_host(cli, tmp_path):
    fleet = ring(cli, tmp_path, lambda sender, _: p.NAK * (sender == HOSTS[4]))
    assert outliers(fleet) == []
    assert [(row["hosts"], row["loss"]) for row in fleet["pairs"] if row["loss"]] == [(HOSTS[4:6], 10)]


def test_even_loss_singles_nobody_out(cli, tmp_path):
    fleet = ring(cli, tmp_path, lambda *pair: p.NAK)
    assert (outliers(fleet), fleet["totals"]["loss"]) == ([], 120)


def test_rnr_waits_belong_to_the_receiver(cli, tmp_path):
    fleet = ring(cli, tmp_path, lambda _, receiver: (p.RNR_NAK | 1) * (receiver == HOSTS[7]))
    assert outliers(fleet) == [(HOSTS[7], "rnr_naks", 10)]


def test_pauses_belong_to_the_host_whose_capture_holds_them(cli, tmp_path):
    pause = bytes.fromhex("0180c2000001 020000000099 8808 0101 0008" + "0000" * 3 + "ffff").ljust(60, b"\0")
    fleet = ring(cli, tmp_path, lambda *pair: 0, lambda host: [pause] * 30 * (host == HOSTS[2]))
    assert outliers(fleet) == [(HOSTS[2], "pauses", 30)]


def test_priority_faults_are_counted(cli):
    file = LAB.parent / "constructed/iboe_rc_before.pcap"
    findings = cli("analyze", file, "--json").json["findings"]
    faults = sum(one["count"] for one in findings if one["code"].startswith("priority-") and one["severity"] != "note")
    assert cli("analyze", "--each", file, "--json").json["fleet"]["totals"]["priority_faults"] == faults > 0


@pytest.mark.parametrize("name", ["write_random_loss.a", "read_random_loss.b", "cm_rep_lost.a", "write_4qp_loss.b"])
@pytest.mark.parametrize("pieces", [2, 7])
def test_rotated_pieces_give_the_report_of_the_whole(cli, tmp_path, name, pieces):
    raw = (LAB / f"{name}.pcap").read_bytes()
    starts = [24]
    for _, captured, _ in p.read_pcap(raw)[1]:
        starts.append(starts[-1] + 16 + len(captured))
    cuts = [starts[(len(starts) - 1) * piece // pieces] for piece in range(pieces + 1)]
    paths = [tmp_path / f"piece-{piece}" for piece in range(pieces)]
    for path, start, end in zip(paths, cuts, cuts[1:], strict=False):
        path.write_bytes(raw[:24] + raw[start:end])
    assert cli("analyze", *paths, "--json").json == cli("analyze", LAB / f"{name}.pcap", "--json").json
