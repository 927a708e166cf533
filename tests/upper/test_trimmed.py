"""What `capture` keeps by default must leave the analysis as it was."""

import pytest

import packets as p
from support import LAB


def trimmed(cli, path, folder):
    assert cli("capture", "-r", path, "-s", "headers", "-w", folder / "trimmed.pcap").status == 0
    return folder / "trimmed.pcap"


@pytest.mark.parametrize("name", ["nfs_rdma", "nvme_of"])
def test_calls_are_unchanged(cli, tmp_path, name):
    whole = LAB / f"{name}.pcap"
    assert cli("calls", trimmed(cli, whole, tmp_path), "--json").json == cli("calls", whole, "--json").json


@pytest.mark.parametrize("name", ["write_bw_cm", "write_corrupt.b", "read_loss_response.a", "write_duplicate.b"])
def test_findings_and_totals_are_unchanged_in_a_smaller_file(cli, tmp_path, name):
    paths = LAB / f"{name}.pcap", trimmed(cli, LAB / f"{name}.pcap", tmp_path)
    before, after = (cli("analyze", path, "--json").json for path in paths)

    def found(report):
        return {(f["code"], f["severity"], f["count"]) for f in report["findings"] if f["code"] != "capture-truncated"}

    assert (found(after), after["totals"]) == (found(before), before["totals"])
    assert paths[1].stat().st_size < paths[0].stat().st_size / 2


def test_only_bulk_data_is_cut(cli, tmp_path):
    data = bytes(1024)
    packets = [
        p.roce(p.bth(p.WRITE_FIRST, 17, 1, p.reth(2148), data)),
        p.roce(p.bth(p.WRITE_MIDDLE, 17, 2, payload=data)),
        p.roce(p.bth(p.WRITE_LAST, 17, 3, payload=data[:100])),
        p.roce(p.bth(p.SEND_ONLY, 17, 4, payload=data)),
        p.roce(p.mad(7, 3, 0x10)),
        p.ethernet(0x0800, p.ip(6, data)),
    ]
    (tmp_path / "whole.pcap").write_bytes(p.pcap(packets))
    records = p.read_pcap(trimmed(cli, tmp_path / "whole.pcap", tmp_path).read_bytes())[1]
    assert [kept for _, kept, _ in records] == [packets[0][: 54 + 16 + 256], packets[1][:54], *packets[2:]]
    assert [wire for *_, wire in records] == list(map(len, packets))


def test_damage_to_every_packet_does_not_keep_them_all(cli, tmp_path):
    packets = [p.roce(p.bth(p.WRITE_MIDDLE, 17, psn, payload=bytes(1024)))[:-4] + b"\1\2\3\4" for psn in range(20)]
    (tmp_path / "whole.pcap").write_bytes(p.pcap(packets))
    records = p.read_pcap(trimmed(cli, tmp_path / "whole.pcap", tmp_path).read_bytes())[1]
    assert {len(kept) for _, kept, _ in records} == {54}
