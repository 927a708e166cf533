import pytest

from rdmascope.capture import snapshot
from rdmascope.capture.stream import Stream
from rdmascope.cli import capture
from support import LAB


@pytest.fixture
def count(tmp_path, monkeypatch):
    """A host with one RoCE port at 192.0.2.1 and tools of our own. It sets that port's counters."""
    monkeypatch.setenv("SYSFS_PATH", str(tmp_path / "sys"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(snapshot, "host_name", lambda: "gpu1")

    def write(name, text):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
        return path

    port = "sys/class/infiniband/mlx5_0/ports/1"
    write(f"{port}/gids/0", "0000:0000:0000:0000:0000:ffff:c000:0201")
    write(f"{port}/gids/1", ":".join(["0000"] * 8))
    write(f"{port}/gid_attrs/ndevs/0", "eth2")
    write("bin/rdma", "#!/bin/sh\necho 'no permission' >&2; exit 1").chmod(0o755)

    def count(crc=0, **values):
        write("bin/ethtool", f"#!/bin/sh\necho 'NIC statistics:'; echo ' rx_crc_errors_phy: {crc}'").chmod(0o755)
        for name, value in values.items():
            write(f"{port}/hw_counters/{name}", value)

    return count


def moved(ran):
    return sorted((it["host"], it["device"], it["name"], it["change"]) for it in ran.json["counters"])


def test_two_snapshots_in_one_folder(cli, count, tmp_path):
    for crc, naks in ((5, 1), (105, 4)):
        count(crc, packet_seq_err=naks)
        assert cli("snapshot", tmp_path / "snaps").status == 0
    ran = cli("analyze", "--json", "--with", *sorted((tmp_path / "snaps").iterdir(), reverse=True))
    assert moved(ran) == [("gpu1", "eth2", "rx_crc_errors_phy", 100), ("gpu1", "mlx5_0", "packet_seq_err", 3)]
    assert {it["code"]: it["culprit"] for it in ran.json["findings"]} == {
        "port-errors": "192.0.2.1",
        "packet-loss": None,
    }


def test_a_host_without_rdma_says_so(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("SYSFS_PATH", str(tmp_path))
    ran = cli("snapshot", tmp_path / "snaps")
    assert ran.status == 2 and "no RDMA port" in ran.err and not (tmp_path / "snaps").exists()


def test_analyze_finds_the_snapshots_of_capture(cli, count, tmp_path, monkeypatch):
    def replay(*_):
        count(packet_seq_err=9, out_of_buffer=700)  # the sniffer's own drops
        return Stream(str(LAB / "write_loss.a.pcap"))

    monkeypatch.setattr(capture, "_open", replay)
    count(packet_seq_err=7, out_of_buffer=0)
    out = tmp_path / "run.pcap"
    assert cli("capture", "-i", "mlx5_0", "-w", out).status == 0
    ran = cli("analyze", out, "--json")
    assert moved(ran) == [("gpu1", "mlx5_0", "packet_seq_err", 2)]
    assert (
        "gpu1 (192.0.2.1)" in ran.json["findings"][0]["summary"] and "shows both" in ran.json["findings"][0]["summary"]
    )

    out.write_bytes((LAB / "write_bw.pcap").read_bytes())  # another capture takes the name
    assert moved(cli("analyze", out, "--json")) == []
    assert cli("capture", "-i", "mlx5_0", "-w", tmp_path / "bare.pcap", "--no-snapshots").status == 0
    assert not (tmp_path / "bare.pcap.snapshots").exists()
